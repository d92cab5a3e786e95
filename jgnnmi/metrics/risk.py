"""Which members an attack exposes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.graph import Graph, node_ids
from jgnnmi.data.statistics import node_homophily
from jgnnmi.metrics.probability import BINS, calibration_sums, membership_chances
from jgnnmi.metrics.roc import LOW_FPRS

_COUNTS = ["degree", "size", "activity", "popularity"]
_HOMOPHILY_BINS = ["0 to 0.25", "0.25 to 0.5", "0.5 to 0.75", "0.75 to 1"]


class Risk:
    """Sums, for each node, how it scored against the non-members whenever it was a member."""

    def __init__(self, nodes: int) -> None:
        # Times scored, shares of non-members beaten, flags, and probabilities.
        self.sums, self.bins = np.zeros((4, nodes)), np.zeros((3, BINS))

    def add(
        self, scores: np.ndarray, is_member: np.ndarray, scored: np.ndarray, prior: np.ndarray
    ) -> None:
        members, others = scored[is_member[scored]], np.sort(scores[scored[~is_member[scored]]])
        below, up_to = (np.searchsorted(others, scores[members], s) for s in ("left", "right"))
        flagged = len(others) - below <= len(others) // LOW_FPRS["tpr_at_1pct"]
        chances = membership_chances(scores[scored], prior[scored], is_member[scored])
        beaten = (below + up_to) / (2 * len(others))
        self.sums[:, members] += np.ones(len(members)), beaten, flagged, chances[is_member[scored]]
        self.bins += calibration_sums(chances, is_member[scored])

    def by_bin(self) -> pd.DataFrame:
        """Members and non-members alike, by the probability that they were given."""
        times, chances, members = self.bins[:, self.bins[0] > 0]
        means = {"probability": chances / times, "member_share": members / times}
        return pd.DataFrame({**means, "times": times.astype(int)})

    def by_example(self, facts: pd.DataFrame) -> pd.DataFrame:
        """`facts` has a row for each. Those that were never scored as members are left out."""
        return _with_means(self._sums(facts))

    def by_group(self, facts: pd.DataFrame) -> pd.DataFrame:
        if not (names := [name for name, _ in _groupings(facts)]):
            return pd.DataFrame()
        sums = self._sums(facts[[]].assign(nodes=1))
        tables = [
            sums.groupby(groups, observed=True).sum().rename(index=str).rename_axis("group")
            for _, groups in _groupings(facts)
        ]
        table = pd.concat(tables, keys=names, names=["by"]).reset_index()
        return _with_means(table.astype({"group": str}))

    def by_owner(self, ids: np.ndarray, examples: Any) -> pd.DataFrame:
        """Means over each person's examples, which are a 0/1 row of `examples`."""
        owned = Risk(len(ids))
        owned.sums = (examples @ self.sums.T).T
        counts = (examples @ (self.sums[0] > 0)).astype(int)
        return owned.by_example(pd.DataFrame({"user": ids, "edges": counts}))

    def _sums(self, facts: pd.DataFrame) -> pd.DataFrame:
        times, beaten, flagged, chances = self.sums
        sums = {"risk": beaten, "exposed": flagged, "probability": chances}
        return facts.assign(times=times.astype(int), **sums)[times > 0]


def node_facts(graph: Graph) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "node": node_ids(graph),
            "degree": np.diff(graph.adjacency.indptr),
            "class": graph.labels,
            "homophily": node_homophily(graph),
        }
    )


def _with_means(sums: pd.DataFrame) -> pd.DataFrame:
    return sums.assign(**{k: sums[k] / sums["times"] for k in ("risk", "exposed", "probability")})


def _groupings(facts: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    for count in facts.columns.intersection(_COUNTS):
        starts = [0, *(2**power for power in range(max(1, int(facts[count].max()).bit_length())))]
        names = [f"{low} to {2 * low - 1}" if low > 1 else str(low) for low in starts]
        yield count, pd.cut(facts[count], [*starts, np.inf], right=False, labels=names)
    if "class" in facts:
        yield "class", facts["class"]
    if "homophily" in facts:
        ends = [0, 0.25, 0.5, 0.75, 2]
        bins = pd.cut(facts["homophily"], ends, right=False, labels=_HOMOPHILY_BINS)
        yield "homophily", bins.cat.add_categories("no neighbour").fillna("no neighbour")
