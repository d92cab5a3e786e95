"""G-BASE (Lassila et al., arXiv 2505.24089): how a node changes the loss of those around it.

For a mask M, S is a model's summed loss on the graph induced by M with the node, less that without
it. A node changes only the losses within the model's reach, so one query flips many distant nodes.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse
import scipy.special

from jgnnmi.attacks.calibrated import log_mean_exp
from jgnnmi.attacks.protocol import Attack, Knowledge, Outputs, Scorer
from jgnnmi.attacks.shadow_statistics import shadow_members
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.split import QueryGraph
from jgnnmi.tasks import NodeTask

_GRAPHS_AT_ONCE = 64


@dataclasses.dataclass(frozen=True, kw_only=True)
class GBASE(Attack):
    """`gbase` (Lassila et al., arXiv 2505.24089): how a node changes the losses around it.

    Attributes:
        masks: Guesses at the training graph. They are uniform, at the sampler's rate, so the
            shadows' part serves every target.
    """

    masks: int = 8

    needs_task = NodeTask
    fewest_shadows = 1
    needs_queries = True

    def draw_masks(self, knowledge: Knowledge) -> tuple[np.ndarray, float]:
        share = float(shadow_members(knowledge.shadows).mean())
        rng = seeded_rng(*knowledge.identity, "gbase")
        return rng.random((self.masks, len(knowledge.labels))) < share, share

    def prepare(self, knowledge: Knowledge) -> Scorer:
        masks, share = self.draw_masks(knowledge)
        calibrated = functools.lru_cache(1)(lambda graph: _calibrated(knowledge, graph, masks))
        return lambda outputs: _scores(knowledge, outputs, calibrated(outputs.graph), share)


class InformedGBASE(GBASE):
    """`gbase_informed`: each target gets masks of its own, by `base`'s chances without edges."""

    def prepare(self, knowledge: Knowledge) -> Scorer:
        share, labels = float(shadow_members(knowledge.shadows).mean()), knowledge.labels
        draws = seeded_rng(*knowledge.identity, "gbase").random((self.masks, len(labels)))

        def alone(model: Outputs) -> np.ndarray:
            assert model.ask is not None
            (logits,) = model.ask([model.graph.induced(np.zeros(len(labels), bool))])
            return -knowledge.task.loss(logits)

        usual = log_mean_exp([alone(shadow.outputs) for shadow in knowledge.shadows])

        def score(outputs: Outputs) -> np.ndarray:
            masks = draws < scipy.special.expit(alone(outputs) - usual + scipy.special.logit(share))
            return _scores(knowledge, outputs, _calibrated(knowledge, outputs.graph, masks), share)

        return score


def _calibrated(
    knowledge: Knowledge, graph: QueryGraph, masks: np.ndarray
) -> list[tuple["Flips", np.ndarray]]:
    shadows = [shadow.outputs for shadow in knowledge.shadows]
    plans = [Flips(graph, mask, knowledge.reach) for mask in masks]
    return [(p, log_mean_exp(list(-p.loss_changes(shadows, knowledge.task)))) for p in plans]


def _scores(
    knowledge: Knowledge,
    outputs: Outputs,
    calibrated: list[tuple["Flips", np.ndarray]],
    share: float,
) -> np.ndarray:
    odds = [
        scipy.special.logit(share) - plan.loss_changes([outputs], knowledge.task)[0] - usual
        for plan, usual in calibrated
    ]
    return scipy.special.expit(odds).mean(axis=0)


class Flips:
    """Groups of nodes that one query can move in or out of a mask, with no effect on each other."""

    def __init__(self, graph: QueryGraph, mask: np.ndarray, reach: int) -> None:
        self.graph, self.mask = graph, mask
        itself = scipy.sparse.eye_array(len(mask), dtype=bool, format="csr")
        into_mask = (graph.adjacency @ scipy.sparse.diags_array(mask, dtype=bool)).astype(bool)
        self.changed = itself  # row v: the nodes whose loss v can change
        for _ in range(reach):
            self.changed = self.changed + self.changed @ into_mask
        self.groups = _distant_groups(self.changed, graph.adjacency if reach else itself)

    def loss_changes(self, models: Sequence[Outputs], task: NodeTask) -> np.ndarray:
        """The change in summed loss, S, with a row for each model and a column for each node."""

        def losses(masks: list[np.ndarray]) -> Iterator[np.ndarray]:
            graphs = [self.graph.induced(mask) for mask in masks]
            counted = np.stack(masks) & (task.examples.labels >= 0)
            for model in models:
                assert model.ask is not None
                yield np.stack([task.loss(logits) for logits in model.ask(graphs)]) * counted

        unflipped = list(losses([self.mask]))
        changes = np.empty((len(models), len(self.mask)))
        count = self.groups.max() + 1
        for first in range(0, count, _GRAPHS_AT_ONCE):
            groups = range(first, min(first + _GRAPHS_AT_ONCE, count))
            nodes = np.flatnonzero(np.isin(self.groups, groups))
            rows, columns = self.changed[nodes].nonzero()
            flipped = losses([self.mask ^ (self.groups == group) for group in groups])
            for model, after, before in zip(itertools.count(), flipped, unflipped):
                moved = (after - before)[self.groups[nodes][rows] - first, columns]
                changes[model, nodes] = np.bincount(rows, moved, len(nodes))
        return np.where(self.mask, -changes, changes)


def _distant_groups(
    changed: scipy.sparse.csr_array, adjacency: scipy.sparse.csr_array
) -> np.ndarray:
    """Greedy colours, largest first: a group has no two neighbours and changes no loss twice."""
    groups = np.zeros(changed.shape[0], int)
    taken = [0] * len(groups)  # for each node, a bit for each group that changes its loss
    for node in np.argsort(-np.diff(changed.indptr), kind="stable").tolist():
        around = changed.indices[changed.indptr[node] : changed.indptr[node + 1]].tolist()
        beside = adjacency.indices[adjacency.indptr[node] : adjacency.indptr[node + 1]].tolist()
        used = 0
        for other in around + beside:
            used |= taken[other]
        free = ~used & (used + 1)
        groups[node] = free.bit_length() - 1
        for other in around:
            taken[other] |= free
    return groups
