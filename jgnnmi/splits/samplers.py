"""The ways to choose a training graph."""

import collections
import dataclasses
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, Protocol

import numpy as np

from jgnnmi.data.graph import UNLABELLED, Graph, canonical_edges
from jgnnmi.errors import InputError
from jgnnmi.splits.split import Split, induced_edges


class Sampler(Protocol):
    def __call__(self, rng: np.random.Generator, graph: Graph, budget: int) -> Split:
        """Draws at most `budget` members."""


def member_budget(fraction: float, num_nodes: int) -> int:
    """floor(fraction x n), for the fraction as typed: in floats, 0.29 x 100 falls short of 29."""
    budget = math.floor(Fraction(fraction).limit_denominator(10**12) * num_nodes)
    if not 0 < budget < num_nodes:
        missing = "members" if budget <= 0 else "non-members"
        raise InputError(f"a train fraction of {fraction} leaves no {missing} of {num_nodes} nodes")
    return budget


@dataclasses.dataclass(frozen=True)
class RandomNodes:
    """Uniform nodes, with the graph that they induce."""

    def __call__(self, rng: np.random.Generator, graph: Graph, budget: int) -> Split:
        members = rng.permutation(graph.num_nodes) < budget
        return Split(members, induced_edges(graph, members))


@dataclasses.dataclass(frozen=True)
class RandomByLabelling:
    """Uniform nodes, `labelled` of them with a label: a real model's members often all have one."""

    labelled: int

    def __call__(self, rng: np.random.Generator, graph: Graph, budget: int) -> Split:
        members, has_label = np.zeros(graph.num_nodes, bool), graph.labels != UNLABELLED
        for kind, count in ((has_label, self.labelled), (~has_label, budget - self.labelled)):
            members[rng.choice(np.flatnonzero(kind), count, replace=False)] = True
        return Split(members, induced_edges(graph, members))


@dataclasses.dataclass(frozen=True)
class PerClass:
    """The GAP paper's draw: equally many members of each class, and as many non-members."""

    def __call__(self, rng: np.random.Generator, graph: Graph, budget: int) -> Split:
        classes = np.unique(graph.labels[graph.labels != UNLABELLED])
        each = budget // len(classes)
        members, compared = np.zeros((2, graph.num_nodes), bool)
        for label in classes:
            nodes = rng.permutation(np.flatnonzero(graph.labels == label))
            if len(nodes) < 2 * each:
                raise InputError(
                    f"per_class takes {each} members and as many non-members from each class, and "
                    f"class {label} has {len(nodes)} nodes; lower the train fraction"
                )
            members[nodes[:each]] = compared[nodes[: 2 * each]] = True
        return Split(members, induced_edges(graph, members), compared)


@dataclasses.dataclass(frozen=True)
class OwnSampler:
    """A user's function, which gives the members' rows or mask, and may give their edges too."""

    name: str
    function: Callable[[np.random.Generator, Graph, int], Any]

    def __call__(self, rng: np.random.Generator, graph: Graph, budget: int) -> Split:
        drawn, nodes = self.function(rng, graph, budget), np.arange(graph.num_nodes)
        with_edges = isinstance(drawn, tuple) and len(drawn) == 2 and np.ndim(drawn[0]) == 1
        rows = np.asarray(list(drawn[0] if with_edges else drawn))
        if rows.dtype == bool and rows.shape == nodes.shape:
            rows = nodes[rows]
        members = np.isin(nodes, rows)
        if rows.dtype.kind not in "iu" or rows.shape != (members.sum(),) or len(rows) > budget:
            raise InputError(
                f"sampler {self.name} must return at most {budget} distinct rows from 0 to "
                f"{nodes[-1]}, or a Boolean mask of them"
            )
        if not with_edges:
            return Split(members, induced_edges(graph, members))
        edges, allowed = np.sort(np.reshape(drawn[1], (-1, 2))), induced_edges(graph, members)
        codes = (pairs @ np.array([len(nodes), 1]) for pairs in (edges, allowed))
        if not np.isin(*codes).all() or not np.isin(edges, rows).all():
            raise InputError(f"sampler {self.name} returned an edge that no two members have")
        return Split(members, canonical_edges(edges.astype(np.int32), len(nodes)))


@dataclasses.dataclass(frozen=True)
class Snowball:
    """A breadth-first crawl that keeps only the edges that it draws.

    Attributes:
        seeds: Starting nodes from each class; a smaller class gives all that it has.
        neighbours: How many of its neighbours each node draws, sampled ones included.
        restart: Whether an empty queue gets new seeds, rather than ending the crawl short.
    """

    seeds: int = 10
    neighbours: int = 3
    restart: bool = False

    def __call__(self, rng: np.random.Generator, graph: Graph, budget: int) -> Split:
        members = np.zeros(graph.num_nodes, bool)
        edges: list[tuple[int, int]] = []
        seeds = self._draw_seeds(rng, graph.labels, ~members)
        if len(seeds) > budget:
            raise InputError(
                f"snowball starts from {len(seeds)} seeds, up to {self.seeds} a class, but the "
                f"train fraction allows only {budget} members; raise it or lower snowball_seeds"
            )
        room = self._crawl(rng, graph, seeds, members, edges, budget)
        while room and self.restart:
            seeds = rng.permutation(self._draw_seeds(rng, graph.labels, ~members))[:room]
            room = self._crawl(rng, graph, seeds, members, edges, room)
        pairs = np.array(edges, np.int32).reshape(-1, 2)
        return Split(members, canonical_edges(pairs, graph.num_nodes))

    def _draw_seeds(
        self, rng: np.random.Generator, labels: np.ndarray, free: np.ndarray
    ) -> np.ndarray:
        # Unlabelled nodes become seeds only once a restart has no others left.
        classes = np.unique(labels[free & (labels != UNLABELLED)]).tolist() or [UNLABELLED]
        pools = [np.flatnonzero(free & (labels == label)) for label in classes]
        return np.concatenate(
            [rng.choice(pool, min(self.seeds, len(pool)), replace=False) for pool in pools]
        )

    def _crawl(
        self,
        rng: np.random.Generator,
        graph: Graph,
        seeds: np.ndarray,
        members: np.ndarray,
        edges: list[tuple[int, int]],
        room: int,
    ) -> int:
        """Adds to `members` and `edges`, and returns the room that is left."""
        starts, targets = graph.adjacency.indptr, graph.adjacency.indices
        members[seeds] = True
        room -= len(seeds)
        queue = collections.deque(seeds.tolist())
        while queue and room:
            node = queue.popleft()
            around = targets[starts[node] : starts[node + 1]]
            for other in rng.permutation(around)[: self.neighbours].tolist():
                edges.append((node, other))
                if not members[other]:
                    members[other] = True
                    queue.append(other)
                    room -= 1
                    if not room:
                        break
        return room
