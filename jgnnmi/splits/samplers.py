"""The ways to choose a training graph."""

import collections
import dataclasses
import math
from fractions import Fraction
from typing import ClassVar

import numpy as np

from jgnnmi.data.graph import UNLABELLED, Graph, canonical_edges
from jgnnmi.errors import InputError
from jgnnmi.options import whole
from jgnnmi.splits.split import Split, induced_edges


class Sampler:
    """A way to choose who is in the training graph. Subclass it, and define `__call__`.

    A subclass that draws in another way inherits none of these declarations.

    Attributes:
        uniform: Whether it draws every set of `budget` nodes equally often, with all their edges.
        ignores_edges: Whether it draws each node regardless of its neighbours.
        stratified: Whether each class gets a fixed number of members; None if that is not known.
        exchangeable: Whether members and non-members are alike before training, and why, as the
            bounds on an advantage need. Where it is None, a permutation test tries to refute it.
        when_short: If fewer members than the budget deserve a warning, its cause and remedy.
    """

    uniform: ClassVar[bool] = False
    ignores_edges: ClassVar[bool] = False
    stratified: ClassVar[bool | None] = None
    exchangeable: ClassVar[tuple[bool, str] | None] = None
    when_short: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        if "__call__" in vars(cls):
            for name in {"uniform", "ignores_edges", "stratified", "exchangeable"} - set(vars(cls)):
                setattr(cls, name, getattr(Sampler, name))
        cls.ignores_edges |= cls.uniform

    def __call__(self, rng: np.random.Generator, graph: Graph, budget: int) -> Split:
        """Draws at most `budget` members, with all randomness from `rng`."""
        raise NotImplementedError

    def chances(self, graph: Graph, budget: int) -> np.ndarray | None:
        """Each node's chance to be drawn, or None if that must be estimated by drawing."""
        return np.full(graph.num_nodes, budget / graph.num_nodes) if self.uniform else None

    def split_of(self, rng: np.random.Generator, graph: Graph, members: np.ndarray) -> Split:
        """These members, with edges as if it had drawn them. For shadows on chosen members.

        By default it keeps the share of their edges that one of its own draws keeps.
        """
        edges = induced_edges(graph, members)
        if self.uniform:
            return Split(members, edges)
        drawn = self(rng, graph, int(members.sum()))
        share = len(drawn.edges) / max(len(induced_edges(graph, np.asarray(drawn.members))), 1)
        return Split(members, edges[rng.random(len(edges)) < share])


def member_budget(fraction: float, num_nodes: int) -> int:
    """floor(fraction x n), for the fraction as typed: in floats, 0.29 x 100 falls short of 29."""
    budget = math.floor(Fraction(fraction).limit_denominator(10**12) * num_nodes)
    if not 0 < budget < num_nodes:
        missing = "members" if budget <= 0 else "non-members"
        raise InputError(f"a train fraction of {fraction} leaves no {missing} of {num_nodes} nodes")
    return budget


@dataclasses.dataclass(frozen=True)
class RandomNodes(Sampler):
    """`random`: uniform nodes, with the graph that they induce."""

    uniform, stratified = True, False
    exchangeable = True, "members are uniform, and no neighbourhood depends on the split"

    def __call__(self, rng: np.random.Generator, graph: Graph, budget: int) -> Split:
        members = rng.permutation(graph.num_nodes) < budget
        return Split.induced(graph, members)


@dataclasses.dataclass(frozen=True)
class RandomByLabelling(Sampler):
    """Uniform nodes, `labelled` of them with a label: a real model's members often all have one."""

    labelled: int

    ignores_edges = True

    def chances(self, graph: Graph, budget: int) -> np.ndarray:
        has_label = graph.labels != UNLABELLED
        others = (budget - self.labelled) / (~has_label).sum()
        return np.where(has_label, self.labelled / has_label.sum(), others)

    def __call__(self, rng: np.random.Generator, graph: Graph, budget: int) -> Split:
        members, has_label = np.zeros(graph.num_nodes, bool), graph.labels != UNLABELLED
        for kind, count in ((has_label, self.labelled), (~has_label, budget - self.labelled)):
            members[rng.choice(np.flatnonzero(kind), count, replace=False)] = True
        return Split.induced(graph, members)


@dataclasses.dataclass(frozen=True)
class PerClass(Sampler):
    """`per_class`, the GAP paper's: equally many members of each class, and as many non-members."""

    stratified = True
    exchangeable = (
        True,
        "within each class, and members and compared non-members have the same classes",
    )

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
class Snowball(Sampler):
    """`snowball`: a breadth-first crawl that keeps only the edges that it draws.

    Attributes:
        seeds: Starting nodes from each class; a smaller class gives all that it has.
        neighbours: How many of its neighbours each node draws, sampled ones included.
        restart: Whether an empty queue gets new seeds, rather than ending the crawl short.
    """

    seeds: int = 10
    neighbours: int = 3
    restart: bool = False

    stratified = False
    when_short = "snowball ran dry; snowball_restart goes on from new seeds"
    exchangeable = False, "snowball picks a node for its neighbours, and so favours hubs"

    def __post_init__(self) -> None:
        for name in ("seeds", "neighbours"):
            object.__setattr__(self, name, whole(1)(name, getattr(self, name)))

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
