"""Who may write a results folder: one process, and only the run that began it."""

import contextlib
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from jgnnmi.errors import InputError
from jgnnmi.results.files import OWNER_FILE, OWNER_FOLDER, check_version, write_atomically, writing
from jgnnmi.results.folder import FLAGS, MANIFEST, SHADOWS, UNFINISHED

UNFINISHED_VERSION = 1

_LOCK, _RUN = ".lock", f"{UNFINISHED}/run.json"


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """The system holds the lock, so a process that is killed gives it up."""
    lock = filelock.FileLock(folder / _LOCK, mode=OWNER_FILE, blocking=False)
    with writing(folder):
        folder.mkdir(OWNER_FOLDER, parents=True, exist_ok=True)
        with contextlib.suppress(filelock.Timeout):
            lock.acquire()
    if not lock.is_locked:
        raise InputError(f"another process is writing {folder}; wait for it, or give another --out")
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Windows refuses, and there the release deletes it
            (folder / _LOCK).unlink()
        lock.release()


@contextlib.contextmanager
def claimed(
    folder: Path, run: Mapping[str, str], flags: Mapping[str, Any], resumable: bool
) -> Iterator[None]:
    """Takes a new or empty folder, or that of the same `run`, and frees it if nothing is saved.

    `run` holds, by name, all that decides the results.
    """
    with sole_writer(folder):
        if _holds_work(folder):
            _check_same_run(folder, run, resumable)
        finished = (folder / MANIFEST).exists
        try:
            if not finished():
                description = {"format_version": UNFINISHED_VERSION, "run": run}
                write_atomically(folder / _RUN, json.dumps(description, indent=2).encode())
                write_atomically(folder / FLAGS, flag_lines(flags).encode())
            yield
        finally:
            if not _holds_work(folder):
                (folder / FLAGS).unlink(missing_ok=True)
            if finished() or not _holds_work(folder):
                shutil.rmtree(folder / UNFINISHED, ignore_errors=True)


def _holds_work(folder: Path) -> bool:
    """Whether the folder has any file beyond those that a run writes before it starts.

    Saved shadows do not count: any run can use them, and none overwrites another's.
    """
    preliminary = {_LOCK, SHADOWS, UNFINISHED, _RUN, f"{_RUN}.partial"}
    if (folder / _RUN).exists():
        preliminary |= {FLAGS, f"{FLAGS}.partial"}
    paths = (path for pattern in ("*", f"{UNFINISHED}/*") for path in folder.glob(pattern))
    return any(path.relative_to(folder).as_posix() not in preliminary for path in paths)


def _check_same_run(folder: Path, run: Mapping[str, str], resumable: bool) -> None:
    taken = f"{folder} is not empty, and is never overwritten; give another --out"
    try:
        file = folder / (MANIFEST if (folder / MANIFEST).exists() else _RUN)
        description = json.loads(file.read_text(encoding="utf-8"))
        if file.name != MANIFEST:
            check_version(description["format_version"], UNFINISHED_VERSION)
        earlier = dict(description["run"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(taken) from error
    differences = [
        f"{name} was {earlier.get(name, 'not given')}, and is now {run.get(name, 'not given')}"
        for name in {**run, **earlier}
        if earlier.get(name) != run.get(name)
    ]
    if differences:
        shown = differences[:1] if earlier.get("command") != run["command"] else differences
        raise InputError(
            f"{folder} holds another run, and is never overwritten: {'; '.join(shown)}. Repeat "
            f"its {FLAGS}, or give another --out"
        )
    if not resumable:
        raise InputError(taken)


def spelled(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def flag_lines(flags: Mapping[str, Any]) -> str:
    """A flag file from which `--flagfile` reads back exactly these values."""
    given = {name: spelled(value) for name, value in flags.items() if value is not None}
    return "".join(f"--{name}={_quoted(text)}\n" for name, text in given.items())


def _quoted(text: str) -> str:
    """The reader strips spaces and one pair of quotes, and takes $"..." for a JSON string."""
    if not text.isprintable():  # a line break must not start another flag
        return f"${json.dumps(text)}"
    if text != text.strip() or text.startswith(('"', "'", '$"')):
        return f'"{text}"'
    return text
