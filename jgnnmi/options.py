"""Config fields that check themselves, and that the command line turns into flags.

A parser takes a field's name and a value, as given in Python or as typed in a flag, and returns
the value in its one canonical form. So both ways in share every check and every message.
"""

import dataclasses
import math
import numbers
import os
from collections.abc import Callable, Collection, Iterable
from typing import Any, dataclass_transform

import jax

from jgnnmi.errors import InputError, known_name

Parser = Callable[[str, Any], Any]


def option(default: Any, parse: Parser, meaning: str) -> Any:
    return dataclasses.field(default=default, metadata={"parse": parse, "meaning": meaning})


@dataclass_transform(kw_only_default=True, frozen_default=True)
@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Base of every config, which it makes a frozen dataclass of keyword-only fields.

    A field whose default is None may be left None.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, kw_only=True)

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


def text(_: str, value: Any) -> str:
    return str(value).strip()


def path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise InputError(f"{name} must be a name or a path, not {value!r}")
    return os.fspath(value)


def one_of(kind: str, known: Collection[str]) -> Parser:
    return lambda _, value: known_name(kind, value, known)


def several(parse_one: Parser) -> Parser:
    """A list, a comma-separated text or a single value, as a tuple without repeats."""

    def parse(name: str, values: Any) -> tuple[Any, ...]:
        if isinstance(values, str):
            values = [part for part in values.split(",") if part.strip()]
        elif not isinstance(values, Iterable) or getattr(values, "ndim", None) == 0:
            values = [values]
        parsed = tuple(dict.fromkeys(parse_one(name, value) for value in values))
        if not parsed:
            raise InputError(f"{name} needs at least one value")
        return parsed

    return parse


def one_or_several(parse_one: Parser) -> Parser:
    """As `several`, but a single value stays one."""

    def parse(name: str, values: Any) -> Any:
        parsed = several(parse_one)(name, values)
        return parsed if len(parsed) > 1 else parsed[0]

    return parse
