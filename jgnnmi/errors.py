"""The errors that end a command without a traceback."""

import errno
from collections.abc import Collection, Sequence

_MACHINES_FAULT = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


class InputError(ValueError):
    """Bad data or settings. The message names the cause; the command line exits with status 2."""


class ResourceError(InputError):
    """A disk or a server failed, through no mistake of the user's. The exit status is 3."""


class TrainingError(InputError):
    """A user's own training raised an error, which is this one's cause."""


class HostError(RuntimeError):
    """Another host of a distributed run was lost. The command line exits with status 3."""


def error_for(cause: Exception) -> type[InputError]:
    """A full or failing disk is the machine's fault, and a wrong path the user's."""
    return ResourceError if getattr(cause, "errno", None) in _MACHINES_FAULT else InputError


def listed(names: Sequence[str], most: int) -> str:
    """For a message: the first few names, and how many more there are."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def known_name(kind: str, name: object, known: Collection[str]) -> str:
    """Returns the entry of `known` that `name` spells, in any letter case."""
    for candidate in known:
        if candidate.lower() == str(name).strip().lower():
            return candidate
    raise InputError(f"unknown {kind} {name!r}; the known ones are {', '.join(known)}")
