"""A method's settings: those of its fields that hold one number, switch or word."""

import dataclasses
import math
from typing import Any, NamedTuple

from jgnnmi.options import Parser, non_negative, number, option, positive, switch, text, whole

_BY_TYPE: dict[str, Parser] = {
    "bool": switch,
    "int": whole(-(2**63), 2**63 - 1),
    "float": number(lambda value: not math.isnan(value), "a number"),
    "str": text,
}


class Setting(NamedTuple):
    parse: Parser
    meaning: str


def setting(parse: Parser, meaning: str) -> Any:
    """Gives a function from a default to a field, since methods share a setting but not that."""
    return lambda default: option(default, parse, meaning)


hidden = setting(whole(1, 65_536), "width of hidden layers; under attention, a head's")
layers = setting(whole(1, 256), "layers")
_share = number(lambda share: 0 <= share < 1, "from 0 to below 1")
dropout = setting(_share, "share of units dropped")
input_dropout = setting(_share, "share of features dropped")
attention_dropout = setting(_share, "share of attention coefficients dropped")
label_smoothing = setting(_share, "share of each label that is spread over all the classes")
epochs = setting(whole(1, 1_000_000), "epochs of each training")
learning_rate = setting(positive, "the step size: Adam's, or under votes_ndp in units of the noise")
weight_decay = setting(non_negative, "decay, added to the gradient")


def declared(method: Any) -> dict[str, Setting]:
    """A field without a check of its own gets that of its type."""
    found = {}
    for field in dataclasses.fields(method):
        kind = str(getattr(field.type, "__name__", field.type))
        parse = field.metadata.get("parse") or _BY_TYPE.get(kind)
        if parse and field.init and field.name != "classes":
            found[field.name] = Setting(parse, field.metadata.get("meaning", "a setting"))
    return found
