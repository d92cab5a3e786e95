"""What loading has changed or assumed. It stays with the graph, as `Graph.notes`."""

import warnings
from typing import TypeVar

from jgnnmi.data.graph import Graph

AnyGraph = TypeVar("AnyGraph", bound=Graph)


class LoadingWarning(UserWarning):
    """Warns that data was left out or filled in. Ambiguous input raises `InputError` instead."""


class LoadingNotes:
    """Collects the notes of one load. `tell` only records one, and `warn` also warns of it."""

    def __init__(self) -> None:
        self._texts: list[str] = []

    def tell(self, text: str) -> None:
        self._texts.append(text)

    def warn(self, text: str) -> None:
        warnings.warn(text, LoadingWarning, stacklevel=2)
        self.tell(text)

    def added_to(self, graph: AnyGraph) -> AnyGraph:
        return with_notes(graph, *self._texts, *graph.notes)


def with_notes(graph: AnyGraph, *notes: str) -> AnyGraph:
    object.__setattr__(graph, "notes", notes)
    return graph
