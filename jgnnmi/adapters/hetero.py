"""A `HeteroData` as one graph, whose examples are its nodes, or its edges, of one type."""

import copy
import dataclasses
import inspect
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import scipy.sparse

from jgnnmi.adapters.holders import EdgesHolder, Holder
from jgnnmi.adapters.pyg_data import MASKS, hide_labels, in_layout_of, with_training_nodes
from jgnnmi.adapters.pyg_forward import Call
from jgnnmi.adapters.user_functions import Origin
from jgnnmi.data.arrays import from_tensor
from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.data.interactions import interactions_of
from jgnnmi.data.libraries import from_pyg
from jgnnmi.data.notes import with_notes
from jgnnmi.errors import InputError

_SAY_HOW = (
    "say how you run it, as in call=lambda model, data: model(data.x_dict, data.edge_index_dict)"
)


def member_type(data: Any, asked: str | None, of_edges: bool) -> Any:
    """The type that is asked for, as in `paper` or `user,rates,movie`; or else the only fit one."""
    types = {name: name for name in data.node_types} | {",".join(t): t for t in data.edge_types}
    if asked is not None:
        if (found := types.get(",".join(map(str.strip, asked.split(","))))) is None:
            raise InputError(f"member_type is {asked}, and the data has {'; '.join(types)}")
        return found
    fitting = [name for name in data.node_types if "y" in data[name]]
    if of_edges:
        fitting = [",".join(each) for each in data.edge_types if not each[1].startswith("rev_")]
    if len(fitting) != 1:
        raise InputError(
            f"it is not clear which type the members are of; give member_type, as one of "
            f"{'; '.join(fitting or types)}"
        )
    return types[fitting[0]]


class _Hetero(Holder):
    def usual_call(self, module: Any, data: Any) -> Call:
        parameters = inspect.signature(module.forward).parameters.values()
        names = [p.name.removesuffix("_dict") for p in parameters if p.kind is not p.VAR_KEYWORD]
        if names == ["data"]:
            return lambda model, data: model(data)
        has_more = any(store.keys() - {"edge_index"} for store in self.data.edge_stores)
        required = [p for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
        if names[:2] != ["x", "edge_index"] or len(required) != 2 or (has_more and names[2:]):
            raise InputError(f"{type(module).__name__} may be run in several ways; {_SAY_HOW}")
        return lambda model, data: model(data.x_dict, data.edge_index_dict)

    def content(self) -> Any:
        return [
            (kind, {name: value for name, value in sorted(store.items()) if name not in MASKS})
            for kind, store in (*self.data.node_items(), *self.data.edge_items())
        ]


class HeteroNodes(_Hetero):
    """The graph has the nodes of type `kind` first, with their features, and then all others."""

    def __init__(self, data: Any, kind: str, labels: Any = None) -> None:
        super().__init__(data, labels)
        self.kind, self.count = kind, data[kind].num_nodes
        types = [kind, *(each for each in data.node_types if each != kind)]
        ends = np.cumsum([data[each].num_nodes for each in types]).tolist()
        self._firsts, self._total = dict(zip(types, [0, *ends], strict=False)), ends[-1]

    def graph(self) -> Graph:
        from torch_geometric.data import Data

        store, others = self.data[self.kind], self._total - self.count
        if "y" not in store or store.y.shape[1:] > (1,):
            raise InputError(f"the nodes of type {self.kind} need one class each, as their y")
        own = {name: store[name] for name in ("y", *MASKS) if name in store}
        features = store.x if "x" in store else np.ones((self.count, 1))
        graph = from_pyg(Data(x=features, edge_index=np.empty((2, 0), int), **own))
        blank = scipy.sparse.csr_array((others, graph.features.shape[1]))
        pairs = [np.empty((0, 2), int), *map(self._pairs, self.data.edge_types)]
        whole = dataclasses.replace(
            graph,
            features=scipy.sparse.vstack([scipy.sparse.csr_array(graph.features), blank]),
            labels=np.pad(graph.labels, (0, others), constant_values=UNLABELLED),
            edges=np.concatenate(pairs),
            parts=graph.parts and type(graph.parts)(*map(self.padded, graph.parts)),
            arcs=None,
        )
        return with_notes(whole, f"the members are nodes of type {self.kind}")

    def padded(self, mask: np.ndarray) -> np.ndarray:
        return np.pad(mask, (0, self._total - self.count))

    def asked(self, features: np.ndarray, edges: np.ndarray, origin: Origin) -> Any:
        import torch

        kept, own = origin.nodes[edges].T, origin.nodes[origin.nodes < self.count]
        masks = {t: _among(self._pairs(t), kept, self._total) for t in self.data.edge_types}
        data = self.data.edge_subgraph(masks).subgraph({self.kind: torch.as_tensor(own)}).clone()
        if "x" in (store := data[self.kind]):
            store.x = in_layout_of(
                store.x, torch.as_tensor(features[: len(own)], dtype=store.x.dtype)
            )
        return data

    def taught(self, nodes: np.ndarray, labels: Any, validation: Any) -> Holder:
        data, own = copy.copy(self.data), nodes < self.count
        store = with_training_nodes(data[self.kind], nodes[own], labels[own], validation[own])
        data[self.kind].update(store)
        return HeteroNodes(data, self.kind, labels)

    def for_training(self, features: np.ndarray, edges: np.ndarray, origin: Origin) -> Any:
        data = self.asked(features, edges, origin)
        hide_labels(data[self.kind], self._labels)
        return data

    def outputs(self, answer: Any, rows: int, widths: Collection[int]) -> Any:
        """The other types' rows, which are never scored, repeat the first."""
        own = answer[self.kind] if isinstance(answer, Mapping) and self.kind in answer else answer
        due = rows - self._total + self.count
        own = super().outputs(own, due, widths)
        if len(own) != due:
            raise InputError(f"the model must answer for each of {due:,} nodes of type {self.kind}")
        return own[np.pad(np.arange(due), (0, rows - due))]

    def is_part(self, rows: int) -> bool:
        return rows < self._total

    def _pairs(self, kind: tuple[str, str, str]) -> np.ndarray:
        firsts = [self._firsts[kind[0]], self._firsts[kind[2]]]
        return _edges_of(self.data, kind) + firsts


class HeteroEdges(_Hetero, EdgesHolder):
    """The graph has the edges of type `kind` alone. Every training gets all other types whole.

    A type that mostly holds the same edges reversed is cut with it.
    """

    def __init__(self, data: Any, kind: tuple[str, str, str], pairs: np.ndarray) -> None:
        self.kind = kind
        super().__init__(data, pairs)

    @staticmethod
    def graph_of(data: Any, kind: tuple[str, str, str]) -> Graph:
        sources, targets = (data[each].num_nodes for each in kind[::2])
        if kind[0] != kind[2]:
            return interactions_of(_edges_of(data, kind), range(sources), range(targets))
        blank = np.ones((sources, 1))
        return Graph(
            features=blank, labels=np.zeros(sources), edges=_edges_of(data, kind), directed=True
        )

    @property
    def offsets(self) -> np.ndarray:
        return np.array([0, self.data[self.kind[0]].num_nodes * (self.kind[0] != self.kind[2])])

    def outputs(self, answer: Any, rows: int, widths: Collection[int]) -> Any:
        if not isinstance(answer, Mapping):
            return answer
        if lacking := set(self.kind[::2]) - answer.keys():
            raise InputError(f"the model gives no embedding for the nodes of type {min(lacking)}")
        sources, targets = (answer[each] for each in self.kind[::2])
        return sources if self.kind[0] == self.kind[2] else (sources, targets)

    def _store(self, data: Any) -> Any:
        return data[self.kind]

    def _with_edges(self, features: np.ndarray, edges: np.ndarray, origin: Origin) -> Any:
        total, masks, own = len(features), {}, self.given_pairs()
        for kind in self.data.edge_types:
            if kind == self.kind:
                masks[kind] = _among(own, edges.T, total)
            elif kind[::-2] == self.kind[::2]:
                pairs = _edges_of(self.data, kind)[:, ::-1] + self.offsets
                mirrors = _among(pairs, own, total)
                if kind[1] == f"rev_{self.kind[1]}" or 2 * mirrors.sum() > len(mirrors):
                    masks[kind] = ~mirrors | _among(pairs, edges.T, total)
        return self.data.edge_subgraph(masks).clone()


def _edges_of(data: Any, kind: tuple[str, str, str]) -> np.ndarray:
    if "edge_index" not in data[kind]:
        raise InputError(f"the edges of type {','.join(kind)} need an edge_index")
    return np.asarray(from_tensor(data[kind].edge_index)).T


def _among(pairs: np.ndarray, others: np.ndarray, nodes: int) -> Any:
    """Which pairs are among the others, either way round. A loop always is."""
    import torch

    own, known = (np.sort(each, axis=1).astype(np.int64) @ [nodes, 1] for each in (pairs, others))
    return torch.as_tensor(np.isin(own, known) | np.equal(*pairs.T))
