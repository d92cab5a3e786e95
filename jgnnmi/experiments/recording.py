"""Ties an experiment to its results folder."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from jgnnmi.data.graph import Graph, fingerprint
from jgnnmi.nn.graphs import resolve_backend
from jgnnmi.options import Options
from jgnnmi.results.folder import claimed, save_results
from jgnnmi.results.tables import Results
from jgnnmi.training.hosts import check_hosts_agree, is_writer
from jgnnmi.version import __version__


def graph_flags(graph: Graph) -> Mapping[str, Any]:
    """No flag loads a graph built in Python. An empty name fails, where none would mean `demo`."""
    return graph._flags or {"dataset": ""}


@contextlib.contextmanager
def recorded(
    out: str | os.PathLike[str] | None,
    command: str,
    config: Options,
    graphs: Sequence[Graph],
    data_flags: Mapping[str, Any],
) -> Iterator[Callable[[Results], Results]]:
    """Claims `out`, on the one host that writes, and yields the function that saves there."""
    start, flags = time.monotonic(), {**config.given(), **data_flags}
    data = [{"name": g.name, "synthetic": g.synthetic, "sha256": fingerprint(g)} for g in graphs]
    settings = {name: value for name, value in config.given().items() if not name.endswith("_dir")}
    work = repr((__version__, command, settings, data))
    check_hosts_agree(work, "their flags, their data or their jgnnmi version")
    with claimed(out if is_writer() else None, flags) as folder:

        def record(results: Results) -> Results:
            if folder is not None:
                save_results(
                    folder,
                    results,
                    command,
                    data=data,
                    backend=resolve_backend(flags["backend"]),
                    seconds=round(time.monotonic() - start, 1),
                )
            return results

        yield record
