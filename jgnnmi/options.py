"""Config fields that check themselves, and that the command line turns into flags.

A parser takes a field's name and a value, as given in Python or as typed in a flag, and returns
the value in its one canonical form. So both ways in share every check and every message.
"""

import dataclasses
import math
import numbers
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import jax

from jgnnmi.errors import InputError, known_name

Parser = Callable[[str, Any], Any]


def option(default: Any, parse: Parser, meaning: str) -> Any:
    return dataclasses.field(default=default, metadata={"parse": parse, "meaning": meaning})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Base of every config. A field whose default is None may be left None."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                object.__setattr__(self, field.name, field.metadata["parse"](field.name, value))

    def given(self) -> dict[str, Any]:
        """The fields that are not None."""
        return {name: value for name, value in vars(self).items() if value is not None}


def is_traced(value: Any) -> bool:
    """Such a value cannot be checked, or branched on."""
    return isinstance(value, jax.core.Tracer)


def whole(minimum: int, maximum: int = 2**31 - 1) -> Parser:
    def parse(name: str, value: Any) -> int:
        if isinstance(value, str) and value.strip().removeprefix("-").isdecimal():
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise InputError(f"{name} must be a whole number, not {value!r}")
        if not minimum <= int(value) <= maximum:
            raise InputError(f"{name} must be from {minimum} to {maximum:,}, not {value}")
        return int(value)

    return parse


def number(allowed: Callable[[float], bool], wording: str) -> Parser:
    def parse(name: str, value: Any) -> float:
        try:
            parsed = float(value)
        except (TypeError, ValueError):
            parsed = math.nan
        if isinstance(value, bool) or not allowed(parsed):
            raise InputError(f"{name} must be {wording}, not {value!r}")
        return parsed

    return parse


positive = number(lambda value: 0 < value < math.inf, "a finite number above 0")
non_negative = number(lambda value: 0 <= value < math.inf, "a finite number, 0 or more")


def switch(name: str, value: Any) -> bool:
    spellings = {"true": True, "1": True, "on": True, "false": False, "0": False, "off": False}
    return spellings[known_name(f"value of {name}", value, spellings)]


def path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise InputError(f"{name} must be a name or a path, not {value!r}")
    return os.fspath(value)


def one_of(kind: str, known: Collection[str]) -> Parser:
    return lambda _, value: known_name(kind, value, known)


class Own(str):
    """The name of a user's own model, sampler or attack, which carries it along."""

    thing: Any

    def __new__(cls, name: str, thing: Any = None) -> "Own":
        named = super().__new__(cls, name)
        named.thing = thing
        return named


def known_or_own(kind: str, known: Collection[str], free: Collection[str] = ()) -> Parser:
    """Several names, or callables. A mapping gives those the names that tables will show.

    A user's own may have a `free` name: one that was not yet ours in an earlier release.
    """

    def parse_one(_: str, value: Any) -> str:
        if callable(value):
            value = Own(getattr(value, "__name__", type(value).__name__), value)
        if not isinstance(value, Own):
            return known_name(kind, value, known)
        if not callable(value.thing):
            raise InputError(f"{kind} {value} must be callable, not {type(value.thing).__name__}")
        if value.lower() in known and value.lower() not in free:
            raise InputError(f"{value} is a built-in {kind}; name yours in a dict: {{'mine': ...}}")
        return value

    def parse(name: str, values: Any) -> tuple[str, ...]:
        if isinstance(values, Mapping):
            values = [Own(str(key), thing) for key, thing in values.items()]
        elif isinstance(values, Iterable) and not isinstance(values, str):
            values = [parse_one(name, value) for value in values]
            own = [value for value in values if isinstance(value, Own)]
            if len(set(own)) < len(own):
                raise InputError(f"two {name} of yours have one name; name them in a dict")
        return several(parse_one)(name, values)

    return parse


def several(parse_one: Parser) -> Parser:
    """A list, a comma-separated text or a single value, as a tuple without repeats."""

    def parse(name: str, values: Any) -> tuple[Any, ...]:
        if isinstance(values, str):
            values = [part for part in values.split(",") if part.strip()]
        elif not isinstance(values, Iterable):
            values = [values]
        parsed = tuple(dict.fromkeys(parse_one(name, value) for value in values))
        if not parsed:
            raise InputError(f"{name} needs at least one value")
        return parsed

    return parse
