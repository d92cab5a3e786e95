"""The errors that end a command without a traceback."""

from collections.abc import Collection


class InputError(ValueError):
    """Bad data or settings. The message names the cause; the command line exits with status 2."""


class HostError(RuntimeError):
    """Another host of a distributed run was lost. The command line exits with status 1."""


def known_name(kind: str, name: object, known: Collection[str]) -> str:
    """Returns the entry of `known` that `name` spells, in any letter case."""
    for candidate in known:
        if candidate.lower() == str(name).strip().lower():
            return candidate
    raise InputError(f"unknown {kind} {name!r}; the known ones are {', '.join(known)}")
