"""The samplers by name, and a user's function as one."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from jgnnmi.data.graph import Graph, canonical_edges
from jgnnmi.errors import InputError
from jgnnmi.registry import Registry
from jgnnmi.splits.samplers import PerClass, RandomNodes, Sampler, Snowball
from jgnnmi.splits.split import Split, induced_edges


@dataclasses.dataclass(frozen=True, eq=False)
class _Function(Sampler):
    """A user's function, which gives the members' rows or mask, and may give their edges too."""

    function: Callable[[np.random.Generator, Graph, int], Any]

    def __call__(self, rng: np.random.Generator, graph: Graph, budget: int) -> Split:
        drawn, nodes = self.function(rng, graph, budget), np.arange(graph.num_nodes)
        if isinstance(drawn, Split):
            return drawn
        with_edges = isinstance(drawn, tuple) and len(drawn) == 2 and np.ndim(drawn[0]) == 1
        rows = np.asarray(list(drawn[0] if with_edges else drawn))
        if rows.dtype == bool and rows.shape == nodes.shape:
            rows = nodes[rows]
        members = np.isin(nodes, rows)
        if rows.dtype.kind not in "iu" or rows.shape != (members.sum(),) or len(rows) > budget:
            raise InputError(
                f"a sampler must return at most {budget} distinct rows from 0 to {nodes[-1]}, or a "
                "Boolean mask of them"
            )
        return Split(members, drawn[1]) if with_edges else Split.induced(graph, members)


def checked_split(name: str, split: Split, graph: Graph, budget: int) -> Split:
    """Refuses a bad split from a sampler, and puts its edges in the order of `Graph.edges`."""
    masks = [split.members, split.compared] if isinstance(split, Split) else [np.array([])]
    forms = {(np.shape(mask), np.asarray(mask).dtype.kind) for mask in masks if mask is not None}
    if forms != {((graph.num_nodes,), "b")} or np.sum(split.members) > budget:
        raise InputError(
            f"sampler {name} must return a Split with a Boolean mask of at most {budget} members"
        )
    members, compared = (None if mask is None else np.asarray(mask) for mask in masks)
    assert members is not None
    edges, allowed = np.reshape(split.edges, (-1, 2)), induced_edges(graph, members)
    if np.array_equal(edges, allowed):
        return Split(members, allowed, compared)
    codes = (pairs @ np.array([graph.num_nodes, 1]) for pairs in (np.sort(edges), allowed))
    if not np.isin(*codes).all() or not np.isin(edges, np.flatnonzero(members)).all():
        raise InputError(f"sampler {name} returned an edge that no two members have")
    return Split(members, canonical_edges(edges.astype(np.int32), graph.num_nodes), compared)


def _as_sampler(name: str, given: Any) -> Sampler:
    if isinstance(given, type) or not callable(given):
        raise InputError(f"sampler {name} must be an instance of Sampler, or a function")
    return given if isinstance(given, Sampler) else _Function(given)


SAMPLERS = Registry[Sampler](
    "sampler",
    {"random": RandomNodes(), "snowball": Snowball(), "per_class": PerClass()},
    _as_sampler,
)
