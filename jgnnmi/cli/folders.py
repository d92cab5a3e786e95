"""The folder that a command writes where none is given."""

import contextlib
import datetime
import itertools
from collections.abc import Iterator
from pathlib import Path

from jgnnmi.results.files import OWNER_FOLDER, writing
from jgnnmi.training.hosts import is_writer


@contextlib.contextmanager
def results_folder(out: str | None, command: str) -> Iterator[Path]:
    """A default folder is claimed by making it, and is given up if it stays empty."""
    if out:
        yield Path(out).expanduser()
        return
    first = Path("results", f"{command}-{datetime.datetime.now():%Y%m%d-%H%M%S}")
    if not is_writer():
        yield first
        return
    later = (first.with_name(f"{first.name}-{count}") for count in itertools.count(2))
    parents = [] if first.parent.exists() else [first.parent]
    with writing(first):
        folder = next(filter(_made, itertools.chain([first], later)))
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            for made in (folder, *parents):
                made.rmdir()


def _made(folder: Path) -> bool:
    folder.parent.mkdir(exist_ok=True)
    try:
        folder.mkdir(OWNER_FOLDER, parents=True)
    except FileExistsError:
        return False
    return True
