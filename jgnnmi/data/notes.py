"""What loading has changed or assumed. It stays with the graph, as `Graph.notes`."""

import warnings

from jgnnmi.data.graph import Graph


class LoadingWarning(UserWarning):
    """A note on something that was left out, or filled in. A doubt is an `InputError`."""


class LoadingNotes:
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
