"""Defences that change one of a method's settings."""

import dataclasses
from typing import ClassVar

from jgnnmi.defences.protocol import Defence
from jgnnmi.errors import InputError
from jgnnmi.methods import fields
from jgnnmi.methods.protocol import Method
from jgnnmi.tasks import Task


class _Setting(Defence):
    needs_task = Task
    _setting: ClassVar[str]

    def configure(self, method: Method) -> Method:
        if not method.takes(self._setting):
            raise InputError(
                f"{type(self).__name__} changes {self._setting}, a setting that this model lacks"
            )
        (value,) = dataclasses.astuple(self)
        return method.with_settings(**{self._setting: value})


@dataclasses.dataclass(frozen=True)
class EarlyStopping(_Setting):
    """`early_stopping`: stops after this many epochs."""

    epochs: int = fields.epochs(10)
    _setting = "epochs"


@dataclasses.dataclass(frozen=True)
class WeightDecay(_Setting):
    """`weight_decay`: pulls the weights toward zero."""

    decay: float = fields.weight_decay(0.02)
    _setting = "weight_decay"


@dataclasses.dataclass(frozen=True)
class Dropout(_Setting):
    """`dropout`: drops this share of the hidden units in each epoch."""

    share: float = fields.dropout(0.8)
    _setting = "dropout"


@dataclasses.dataclass(frozen=True)
class LabelSmoothing(_Setting):
    """`label_smoothing`: spreads this share of each label over all the classes."""

    share: float = fields.label_smoothing(0.2)
    _setting = "label_smoothing"


@dataclasses.dataclass(frozen=True)
class Narrowing(_Setting):
    """`narrowing`: gives the hidden layers this width."""

    width: int = fields.hidden(16)
    _setting = "hidden"
