"""A method's settings: those of its fields that hold one number, switch or word."""

import contextlib
import dataclasses
import math
from typing import Any, NamedTuple

import flax.linen

from jgnnmi.errors import InputError
from jgnnmi.options import Parser, non_negative, number, option, positive, switch, text, whole

_BY_TYPE: dict[str, Parser] = {
    "bool": switch,
    "int": whole(-(2**63), 2**63 - 1),
    "float": number(lambda value: not math.isnan(value), "a number"),
    "str": text,
}
# These are the trainer's or the tables' own, even where a module has a field of that name.
_NEVER_A_MODULES = [
    "name",
    "classes",
    "model",
    "epochs",
    "learning_rate",
    "weight_decay",
    "label_smoothing",
]


class Setting(NamedTuple):
    parse: Parser
    meaning: str


def setting(parse: Parser, meaning: str, **more: Any) -> Any:
    """Gives a function from a default to a field: methods share a setting, but not its default."""
    metadata = {**option(None, parse, meaning).metadata, **more}
    return lambda default: dataclasses.field(default=default, metadata=metadata)


def _share(meaning: str) -> Any:
    parse = number(lambda share: 0 <= share < 1, "from 0 to below 1")
    return setting(parse, meaning, off_at_zero=True)


hidden = setting(whole(1, 65_536), "width of hidden layers; under attention, a head's")
layers = setting(whole(1, 256), "layers")
dropout = _share("share of units dropped")
input_dropout = _share("share of features dropped")
attention_dropout = _share("share of attention coefficients dropped")
label_smoothing = _share("share of each label that is spread over all the classes")
heads = setting(whole(1, 256), "attention heads")
batch_size = setting(whole(1), "examples in a batch; under DP-SGD, the expected number")
epochs = setting(whole(1, 1_000_000), "epochs of each training")
learning_rate = setting(positive, "the step size: Adam's, or under votes_ndp in units of the noise")
weight_decay = setting(non_negative, "decay, added to the gradient")


def type_name(field: dataclasses.Field[Any]) -> str:
    return str(getattr(field.type, "__name__", field.type))


def module_settings(module: Any) -> dict[str, Parser]:
    """The fields of a linen module that hold one number, switch or word, with their parsers."""
    found: dict[str, Parser] = {}
    for field in dataclasses.fields(module) if isinstance(module, flax.linen.Module) else ():
        value = getattr(module, field.name, None)
        if field.init and field.name not in _NEVER_A_MODULES and type(value).__name__ in _BY_TYPE:
            # Annotations are often loose, as in `rate: int = 0.5` or `rate: float = 0`.
            for parse in filter(None, map(_BY_TYPE.get, (type_name(field), type(value).__name__))):
                with contextlib.suppress(InputError):
                    parse(field.name, value)
                    found.setdefault(field.name, parse)
    return found


def declared(method: Any) -> dict[str, Setting]:
    """A method's settings by name. A field without a parser of its own gets that of its type."""
    found = {}
    for field in dataclasses.fields(method):
        parse = field.metadata.get("parse") or _BY_TYPE.get(type_name(field))
        if parse and field.init and field.name != "classes":
            found[field.name] = Setting(parse, field.metadata.get("meaning", "a setting"))
    return found
