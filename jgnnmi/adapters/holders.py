"""A user's PyTorch Geometric data, cut to the nodes and edges of one training or query."""

import copy
import functools
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from jgnnmi.adapters.pyg_data import MASKS, data_like, hide_labels, with_training_nodes
from jgnnmi.adapters.pyg_forward import Call, class_scores, plain_call
from jgnnmi.adapters.user_functions import Origin
from jgnnmi.data.libraries import graph_list

_OF_A_SPLIT = re.compile("edge_label|(pos|neg)_edge")


class Holder:
    """Holds a `Data` whose nodes are the examples; or None, if the user has only arrays."""

    def __init__(self, data: Any, labels: Any = None) -> None:
        self.data, self._labels = data, labels

    def asked(self, features: np.ndarray, edges: np.ndarray, origin: Origin) -> Any:
        """What a model is called on."""
        return data_like(self.data, features, edges, origin)

    def taught(self, nodes: np.ndarray, labels: Any, validation: Any) -> "Holder":
        """With a shadow's masks and labels. Its queries carry those too, as the user's would."""
        return Holder(with_training_nodes(self.data, nodes, labels, validation), labels)

    def for_training(self, features: np.ndarray, edges: np.ndarray, origin: Origin) -> Any:
        """What `train` gets from a holder that was `taught`."""
        hide_labels(data := self.asked(features, edges, origin), self._labels)
        return data

    def usual_call(self, module: Any, data: Any) -> Call:
        return plain_call(module, data)

    def outputs(self, answer: Any, rows: int, widths: Collection[int]) -> Any:
        """The part of a model's answer that the task reads."""
        return class_scores(answer, rows, widths)

    def is_part(self, rows: int) -> bool:
        """Whether a training on so many nodes lacks some."""
        return rows < self.data.num_nodes

    def content(self) -> Any:
        """All that decides the trainings, for their hash."""
        attributes = {} if self.data is None else self.data.to_dict()
        return {name: value for name, value in sorted(attributes.items()) if name not in MASKS}


class GraphsHolder(Holder):
    """Holds graphs to classify. A query is one `Batch` of all, and `train` gets a list."""

    def __init__(self, data: Any, labels: Any = None) -> None:
        super().__init__(graph_list(data), labels)

    def asked(self, features: np.ndarray, edges: np.ndarray, origin: Origin) -> Any:
        return self._batch.clone()

    def taught(self, nodes: np.ndarray, labels: Any, validation: Any) -> Holder:
        taught = GraphsHolder(self.data, labels)
        taught._batch = self._batch
        return taught

    def for_training(self, features: np.ndarray, edges: np.ndarray, origin: Origin) -> Any:
        members = [self.data[at].clone() for at in np.flatnonzero(self._labels >= 0)]
        for graph, label in zip(members, self._labels[self._labels >= 0].tolist(), strict=True):
            graph.y = graph.y * 0 + label
        return members

    def is_part(self, rows: int) -> bool:
        return False

    def content(self) -> Any:
        return Holder(self._batch).content()

    @functools.cached_property
    def _batch(self) -> Any:
        from torch_geometric.data import Batch

        return Batch.from_data_list(self.data)


class EdgesHolder(Holder):
    """Holds a `Data` whose edges are the examples. `edge_label_index` has the pairs to score.

    In a training those are its own edges, each once, with an `edge_label` of 1.
    """

    def __init__(self, data: Any, pairs: np.ndarray) -> None:
        self.data, self._pairs = copy.copy(data), pairs
        # What holds the audited model's own split must not reach a shadow.
        store = self._store(self.data)
        self._removed = set(filter(_OF_A_SPLIT.search, store.keys()))
        for name in self._removed:
            del store[name]
        for name in set(MASKS) & set(store.keys()):
            if store[name].shape == store.edge_index.shape[1:]:
                store[name] = store[name].new_full(store[name].shape, name == MASKS[0])

    def asked(self, features: np.ndarray, edges: np.ndarray, origin: Origin) -> Any:
        return self._labelled(self._with_edges(features, edges, origin), self._pairs)

    def taught(self, nodes: np.ndarray, labels: Any, validation: Any) -> Holder:
        return self

    def for_training(self, features: np.ndarray, edges: np.ndarray, origin: Origin) -> Any:
        import torch

        pairs = edges.T[np.unique(np.sort(edges.T, axis=1), axis=0, return_index=True)[1]]
        data = self._labelled(self._with_edges(features, edges, origin), pairs)
        store = self._store(data)
        store.edge_label = torch.ones(len(pairs))
        for name in self._removed & {"pos_edge_label_index", "pos_edge_label"}:
            store[name] = store[name.removeprefix("pos_")]
        return data

    def outputs(self, answer: Any, rows: int, widths: Collection[int]) -> Any:
        return answer

    def is_part(self, rows: int) -> bool:
        return False

    def given_pairs(self) -> np.ndarray:
        """The edges in the user's own order, as pairs of the graph's nodes."""
        return np.asarray(self._store(self.data).edge_index.cpu()).T + self.offsets

    @property
    def offsets(self) -> np.ndarray:
        """What turns the user's numbers of an edge's two ends into the graph's."""
        return np.zeros(2, int)

    def _store(self, data: Any) -> Any:
        return data

    def _with_edges(self, features: np.ndarray, edges: np.ndarray, origin: Origin) -> Any:
        return data_like(self.data, features, edges, origin)

    def _labelled(self, data: Any, pairs: np.ndarray) -> Any:
        import torch

        store = self._store(data)
        store.edge_label_index = torch.as_tensor((pairs - self.offsets).T.copy()).to(
            store.edge_index
        )
        return data


def holder_of(like: Any) -> Holder:
    return like if isinstance(like, Holder) else Holder(like)
