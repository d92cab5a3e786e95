"""A user's function `unlearn(model, kept, deleted)`, on the models of their training function."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jgnnmi.adapters.fresh_weights import is_module
from jgnnmi.adapters.holders import Holder
from jgnnmi.adapters.pyg_forward import Call
from jgnnmi.adapters.pyg_model import DataModel, as_function, takes_one_argument, taught_holder
from jgnnmi.adapters.user_functions import Origin, called, with_pairs
from jgnnmi.errors import InputError, TrainingError
from jgnnmi.methods.functions import UsersModel, arrays_of
from jgnnmi.methods.protocol import Training
from jgnnmi.tasks import Task


@dataclasses.dataclass(frozen=True, eq=False)
class OwnUnlearning:
    """`kept` and `deleted` are each what `train` would get: one `Data`, or a tuple of arrays."""

    unlearn: Callable[..., Any]
    train: Callable[..., Any]
    task: Task
    holder: Holder
    call: Call | None

    @property
    def code(self) -> tuple[Any, ...]:
        return (self.unlearn,)

    def __call__(self, weights: Any, kept: Training, deleted: Training) -> Any:
        model = weights["model"].answer
        model = (
            model.func
            if isinstance(model, functools.partial) and "pairs" in model.keywords
            else model
        )
        (holder, own), (_, others) = self._given(kept), self._given(deleted)
        try:
            # A copy, since the model from before the deletion is attacked too.
            new = self.unlearn(copy.deepcopy(getattr(model, "given", model)), own, others)
        except Exception as error:  # a user's function may raise anything
            raise TrainingError(f"the unlearning function failed with {error!r}") from error
        if new is None or not (callable(new) or self.call):
            raise InputError(
                f"the unlearning function must return a model, not {type(new).__name__}"
            )
        if isinstance(model, DataModel) or is_module(new):
            new = as_function(new, [self.task.width], holder, self.call)
        return {"model": UsersModel(with_pairs(new, self.task), self.task.graph)}

    def _given(self, run: Training) -> tuple[Holder, Any]:
        def gather(features: np.ndarray, edges: np.ndarray, *labels: Any, _origin: Origin) -> Any:
            if self.holder.data is None or not takes_one_argument(self.train):
                return self.holder, (features, edges, *labels)
            own = taught_holder(self.holder, _origin, *labels)
            return own, own.for_training(features, edges, _origin)

        return called(gather, self.task.graph, *arrays_of(run, self.task))
