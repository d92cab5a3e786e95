"""What loading has changed or assumed. It stays with the graph, as `Graph.notes`."""

import warnings

from jgnnmi.data.graph import Graph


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

    def added_to(self, graph: Graph) -> Graph:
        return with_notes(graph, *self._texts, *graph.notes)


def with_notes(graph: Graph, *notes: str) -> Graph:
    object.__setattr__(graph, "notes", notes)
    return graph
