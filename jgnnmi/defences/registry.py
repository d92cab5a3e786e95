"""The defences by name, and how one is written: `projection:64+early_stopping:60`."""

import dataclasses
import re
from typing import Any

from jgnnmi.defences.data import Distillation, DropEdges, Projection
from jgnnmi.defences.noisy import NoisyTraining
from jgnnmi.defences.outputs import LabelOnly, OutputNoise, Rounding, TopK
from jgnnmi.defences.protocol import Combined, Defence
from jgnnmi.defences.settings import Dropout, EarlyStopping, LabelSmoothing, Narrowing, WeightDecay
from jgnnmi.errors import InputError, known_name
from jgnnmi.registry import Choice, Named, Registry

NONE = "none"


class _Defences(Registry[Defence]):
    def resolve(self, choice: Choice) -> Named[Defence]:
        return choice if isinstance(choice, Named) else Named(choice, from_text(choice), True)

    def _choice(self, value: Any, name: str | None) -> Choice:
        if isinstance(value, Named):
            value, name = value.instance, name or value.name
        defence = from_text(value) if isinstance(value, str) else self._adopt("", value)
        text = as_text(defence)
        if name == NONE != text:
            raise InputError(f"{NONE} is the name of the undefended model; give {text} another")
        return (
            text
            if is_ours(defence) and name in (None, text)
            else Named(name or text, defence, False)
        )


def _as_defence(_: str, given: Any) -> Defence:
    if not isinstance(given, Defence):
        raise InputError(f"a defence must be a name or an instance of Defence, not {given!r}")
    for part in given.parts:
        if "__dataclass_fields__" not in vars(type(part)) and vars(part):
            raise InputError(f"defence {type(part).__name__} must be a frozen dataclass")
    return given


DEFENCES = _Defences(
    "defence",
    {
        NONE: Combined(),
        "early_stopping": EarlyStopping(),
        "weight_decay": WeightDecay(),
        "dropout": Dropout(),
        "label_smoothing": LabelSmoothing(),
        "narrowing": Narrowing(),
        "drop_edges": DropEdges(),
        "distillation": Distillation(),
        "projection": Projection(),
        "noisy_training": NoisyTraining(),
        "label_only": LabelOnly(),
        "top_k": TopK(),
        "rounding": Rounding(),
        "output_noise": OutputNoise(),
    },
    _as_defence,
)


def is_ours(defence: Defence) -> bool:
    return all(map(DEFENCES.name_of, defence.parts))


def from_text(text: str) -> Defence:
    """A defence as `--defences` spells it. Its numbers follow colons, and `+` joins several."""
    parts: list[Defence] = []
    for part in re.split(r"\+(?!\d)", text):
        name, *values = (word.strip() for word in re.split("[:=]", part))
        usual = DEFENCES[known_name("defence", name, DEFENCES)]
        names = [field.name for field in dataclasses.fields(usual) if usual.parts]
        if len(values) > len(names):
            raise InputError(f"{name} takes {':'.join(names) or 'no number'}, not {part.strip()!r}")
        try:
            parts += dataclasses.replace(usual, **dict(zip(names, values, strict=False))).parts
        except InputError as error:
            raise InputError(f"in {part.strip()}, {error}") from error
    return parts[0] if len(parts) == 1 else Combined(tuple(parts))


def as_text(defence: Defence) -> str:
    def one(part: Defence) -> str:
        fields = dataclasses.fields(part)
        values = [getattr(part, field.name) for field in fields]
        while len(values) > 1 and values[-1] == fields[len(values) - 1].default:
            values.pop()
        numbers = (str(v).removesuffix(".0") for v in values if isinstance(v, int | float | str))
        return ":".join([DEFENCES.name_of(part) or type(part).__name__, *numbers])

    return "+".join(map(one, defence.parts)) or NONE
