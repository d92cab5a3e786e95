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
    """Claims `out`, if there is one, and yields the function that saves the results there."""
    start, flags = time.monotonic(), {**config.given(), **data_flags}
    with claimed(out, flags) as folder:

        def record(results: Results) -> Results:
            if folder is not None:
                save_results(
                    folder,
                    results,
                    command,
                    data=[
                        {"name": g.name, "synthetic": g.synthetic, "sha256": fingerprint(g)}
                        for g in graphs
                    ],
                    backend=resolve_backend(flags["backend"]),
                    seconds=round(time.monotonic() - start, 1),
                )
            return results

        yield record
