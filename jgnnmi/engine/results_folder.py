"""Ties an experiment to its results folder: claiming, resuming, saving and reporting."""

import functools
import hashlib
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from jgnnmi.data.graph import Graph, class_names, fingerprint, is_path, node_ids
from jgnnmi.data.schema import Schema
from jgnnmi.engine.progress import NewBar, progress_bars
from jgnnmi.errors import InputError
from jgnnmi.options import Options
from jgnnmi.registry import Named
from jgnnmi.report.page import PAGE, write_report
from jgnnmi.results.folder import MANIFEST, UNFINISHED, load_results, save_results
from jgnnmi.results.pieces import Piece, PieceFolder
from jgnnmi.results.run_lock import claimed, spelled
from jgnnmi.results.tables import Results
from jgnnmi.tasks import Task
from jgnnmi.tasks.registry import task_facts
from jgnnmi.training.hosts import check_hosts_agree, from_writer, is_writer
from jgnnmi.version import __version__

Item = TypeVar("Item")


class Pieces:
    """The finished parts of a run, saved one by one, so that a run that was cut off can resume."""

    def __init__(self, folder: Path | None = None, prefix: str = "") -> None:
        self._path, self._prefix = folder, prefix
        self._folder = folder and PieceFolder(folder)

    def under(self, prefix: str) -> "Pieces":
        """The pieces of one part of a run, kept apart from those of the other parts."""
        return Pieces(self._path, f"{self._prefix}{prefix}/")

    def remembered(self, name: str, compute: Callable[[], Any]) -> Any:
        """What `compute` gave in the run's first try. It may be anything that JSON holds."""
        ((_, piece),) = self.each({name: name}, lambda new: ((n, Piece(compute())) for n in new))
        return piece.facts

    def each(
        self,
        items: Mapping[str, Item],
        compute: Callable[[list[Item]], Iterable[tuple[Item, Piece]]],
    ) -> Iterator[tuple[Item, Piece]]:
        """Each item with its piece, saved by its name. `compute` gets the missing items."""
        # A byte for each item says whether it is saved. Only the writing host has the files.
        saved = from_writer(bytes(self._load(name) is not None for name in items))
        missing = {name: items[name] for name, done in zip(items, saved, strict=True) if not done}
        names, fresh = {id(item): name for name, item in missing.items()}, dict[str, bytes]()
        computed = iter(compute(list(missing.values())))
        for name, item in items.items():
            while name in missing and name not in fresh:
                made, piece = next(computed)
                fresh[names[id(made)]] = content = piece.to_bytes()
                if self._folder:
                    self._folder.save(self._prefix + names[id(made)], content)
            content = fresh.pop(name) if name in missing else from_writer(self._load(name) or b"")
            yield item, Piece.from_bytes(content)  # a new piece too, so that both are read alike

    def _load(self, name: str) -> bytes | None:
        return self._folder.load(self._prefix + name) if self._folder else None


def graph_flags(graph: Graph) -> Mapping[str, Any]:
    """The flags that load a graph again.

    One that was built in Python gets an empty name, which fails; no flag would load `demo`.
    """
    return graph._flags or {"dataset": ""}


def task_flags(task: Task) -> dict[str, Any]:
    """The flags that load a task's data again, and name the task unless it is the usual one."""
    return {**graph_flags(task.graph), **({"task": task.name} if task_facts(task) else {})}


def file_flags(given: Mapping[str, Any]) -> dict[str, Path]:
    """Those of some arguments that are files, as flags that hold in any working folder."""
    return {
        name: Path(file).expanduser().resolve() for name, file in given.items() if is_path(file)
    }


def digest_of(*arrays: Any) -> str:
    digest = hashlib.sha256()
    for array in map(np.asarray, arrays):
        digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()[:16]


def run_in_folder(
    out: str | os.PathLike[str] | None,
    command: str,
    config: Options,
    work: Callable[[Pieces, NewBar], Results],
    graphs: Sequence[Graph] = (),
    data_flags: Mapping[str, Any] | None = None,
    *,
    inputs: Mapping[str, str] | None = None,
    own_code: bool = False,
    resumable: bool = True,
    progress: bool = False,
) -> Results:
    """Does `work`, and saves its results in `out`, on the one host that writes.

    Args:
        out: Where the same run, if it is there, is resumed.
        command: Its name.
        config: Its settings.
        work: Gives the results.
        graphs: Those that the manifest may name and hash.
        data_flags: The flags that load them again.
        inputs: Hashes of whatever else decides the results.
        own_code: Whether a user's functions take part beside the config's. They may have changed
            between two tries, so such a run resumes only under the config's `same_code`.
        resumable: False where repeating a part would be a further release. The folder then
            records no hash or note of the graphs.
        progress: Whether the bars that `work` makes are shown.
    """
    start, flags = time.monotonic(), {**config.given(), **(data_flags or {})}
    chosen = (each for v in flags.values() for each in (v if isinstance(v, tuple) else [v]))
    own_code |= any(isinstance(each, Named) and not each.repeatable for each in chosen)
    data = [
        {"name": g.name, "synthetic": g.synthetic, "sha256": fingerprint(g), "notes": g.notes}
        for g in graphs
    ]
    hashes = dict(inputs or {})
    hashes["the data"] = ", ".join(f"{each['name']} ({str(each['sha256'])[:16]})" for each in data)
    hashes["the ids and class names"] = digest_of(*map(node_ids, graphs), *map(class_names, graphs))
    if declared := [(vars(g.schema or Schema()), g.inferred) for g in graphs]:
        hashes["the schema"] = digest_of(repr(declared))
    run = {"command": command, **_decisive(config)}
    run["jgnnmi"] = f"{__version__} (source {_source_digest()})"
    check_hosts_agree(repr(run | hashes), "their flags, their data or their jgnnmi version")
    if resumable:
        run |= hashes
    else:  # a hash of the graph would let anyone test a guess at an edge
        data = []

    def with_bars(pieces: Pieces) -> Results:
        with progress_bars(progress) as new_bar:
            return work(pieces, new_bar)

    if out is None or not is_writer():
        return with_bars(Pieces())

    folder = Path(out).expanduser()
    if (folder / MANIFEST).exists() and (own_code or jax.process_count() > 1):
        resumable = False
    with claimed(folder, run, flags, resumable):
        try:
            if (folder / MANIFEST).exists():
                warnings.warn(f"{folder} is finished, so nothing was run again", stacklevel=3)
                results = load_results(folder)
            else:
                begun = any(folder.glob(f"{UNFINISHED}/*.piece"))
                if begun and own_code and not flags.get("same_code"):
                    raise InputError(
                        f"{folder} was begun with code of your own, which may have changed since. "
                        "If it has not, give same_code to resume; or else give another out"
                    )
                results = with_bars(Pieces(folder / UNFINISHED))
                facts = {"data": data, "run": run, "seconds": round(time.monotonic() - start, 1)}
                save_results(folder, results, command, **facts)
            if flags["report"] and not (folder / PAGE).exists():
                write_report(folder, results)
        except KeyboardInterrupt as interrupt:
            if resumable:
                interrupt.add_note(f"to resume, run the same command with --out={folder}")
            raise
    return results


@functools.cache
def _source_digest() -> str:
    """Two copies of one version may differ, and neither may finish what the other began."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest_of(*(file.read_text(encoding="utf-8").encode() for file in files))


def _decisive(config: Options) -> dict[str, str]:
    return {
        name: spelled(value)
        for name, value in config.given().items()
        if not name.endswith("_dir") and name not in ("report", "same_code", "max_training_minutes")
    }
