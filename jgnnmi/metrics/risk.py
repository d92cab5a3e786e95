"""Which members an attack exposes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jgnnmi.data.graph import UNLABELLED, Graph, node_ids
from jgnnmi.metrics.roc import LOW_FPRS

_HOMOPHILY_BINS = ["0 to 0.25", "0.25 to 0.5", "0.5 to 0.75", "0.75 to 1"]


class Risk:
    """Sums, for each node, how it scored against the non-members whenever it was a member."""

    def __init__(self, nodes: int) -> None:
        self.times, self.beaten, self.flagged = np.zeros((3, nodes))

    def add(self, scores: np.ndarray, is_member: np.ndarray, scored: np.ndarray) -> None:
        members, others = scored[is_member[scored]], np.sort(scores[scored[~is_member[scored]]])
        below, up_to = (np.searchsorted(others, scores[members], s) for s in ("left", "right"))
        self.times[members] += 1
        self.beaten[members] += (below + up_to) / (2 * len(others))
        self.flagged[members] += len(others) - below <= len(others) // LOW_FPRS["tpr_at_1pct"]

    def by_node(self, facts: pd.DataFrame) -> pd.DataFrame:
        """`facts` is from `node_facts`. Nodes that were never scored as members are left out."""
        return _with_means(self._sums(facts)[self.times > 0])

    def by_group(self, facts: pd.DataFrame) -> pd.DataFrame:
        sums = self._sums(facts[[]].assign(nodes=1))[self.times > 0]
        tables = [
            sums.groupby(groups, observed=True).sum().rename(index=str).rename_axis("group")
            for _, groups in _groupings(facts)
        ]
        names = [name for name, _ in _groupings(facts)]
        return _with_means(pd.concat(tables, keys=names, names=["by"]).reset_index())

    def _sums(self, facts: pd.DataFrame) -> pd.DataFrame:
        return facts.assign(times=self.times.astype(int), risk=self.beaten, exposed=self.flagged)


def node_facts(graph: Graph) -> pd.DataFrame:
    """Homophily is the share of a node's labelled neighbours that are of its class."""
    ends = graph.edges[(graph.labels[graph.edges] != UNLABELLED).all(axis=1)]
    alike = ends[np.equal(*graph.labels[ends].T)]
    counts = [pd.Series(np.bincount(e.ravel(), minlength=graph.num_nodes)) for e in (alike, ends)]
    return pd.DataFrame(
        {
            "node": node_ids(graph),
            "degree": np.diff(graph.adjacency.indptr),
            "class": graph.labels,
            "homophily": counts[0] / counts[1],
        }
    )


def _with_means(sums: pd.DataFrame) -> pd.DataFrame:
    return sums.assign(risk=sums["risk"] / sums["times"], exposed=sums["exposed"] / sums["times"])


def _groupings(facts: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    starts = [0, *(2**power for power in range(max(1, int(facts["degree"].max()).bit_length())))]
    names = [f"{low} to {2 * low - 1}" if low > 1 else str(low) for low in starts]
    yield "degree", pd.cut(facts["degree"], [*starts, np.inf], right=False, labels=names)
    yield "class", facts["class"]
    bins = pd.cut(facts["homophily"], [0, 0.25, 0.5, 0.75, 2], right=False, labels=_HOMOPHILY_BINS)
    yield "homophily", bins.cat.add_categories("no neighbour").fillna("no neighbour")
