"""The driver's measurement for `people`: each person's risk, training by training."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.engine.membership import Membership
from jgnnmi.engine.progress import NewBar
from jgnnmi.engine.targets import Target
from jgnnmi.metrics.intervals import student_estimate, wilson_interval
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import CELL, strongest_of
from jgnnmi.tasks import Owners

_FEWEST_WORST, _WORST_SHARE = 10, 0.01
_FACTS = ["test_acc", "utility", "majority_acc", "balanced_acc", "target_at_chance", "synthetic"]


@dataclasses.dataclass(frozen=True, eq=False)
class People:
    """A person's `auc` is the share of non-members that they outscore, when they are a member.

    Attributes:
        everyone: Each person's examples.
        asked: The places of those who were asked about.
        members: A mask of the people in the user's own model, if that is known.
    """

    membership: Membership
    everyone: Owners
    asked: np.ndarray
    members: np.ndarray | None

    def measure(
        self, models: Iterable[tuple[Target, Any]], new_bar: NewBar
    ) -> Iterator[tuple[Target, Piece]]:
        return self.membership.measure(models, new_bar)

    def tables(self, pieces: Iterable[tuple[Target, Piece]]) -> dict[str, pd.DataFrame]:
        by_attack: dict[str, list[np.ndarray]] = collections.defaultdict(list)

        def noted() -> Iterator[tuple[Target, Piece]]:
            for target, piece in pieces:
                for place, (_, attack) in enumerate(piece.facts["risks"]):
                    times, *sums = (self.everyone.examples @ piece.arrays[f"risk/{place}"][:3].T).T
                    by_attack[attack].append(
                        (sums / np.where(times > 0, times, np.nan)).astype("f4")
                    )
                yield target, piece

        tables = self.membership.tables(noted())
        best = strongest_of(tables["summary"])
        # By training, figure and person; NaN where the person was no member.
        found = np.reshape(by_attack[best["attack"]], (-1, 2, len(self.everyone.ids)))
        rows = [
            {
                **best[list(CELL[:-1])],
                "person": str(self.everyone.ids[at]),
                "attack": best["attack"],
            }
            | ({} if self.members is None else {"member": bool(self.members[at])})
            | _estimates(found[:, :, at], is_one_example=self.everyone.examples[[at]].nnz == 1)
            | {"tpr_at_1pct_resolved": best["tpr_at_1pct_resolved"], "diverged": best["diverged"]}
            | {**best[_FACTS], "control": False}
            for at in self.asked
        ]
        kept = {"attacks": tables["summary"], **{k: tables[k] for k in ("runs", "attacker")}}
        return {"summary": pd.DataFrame(rows), "worst_off": self._worst_off(found), **kept}

    def _worst_off(self, found: np.ndarray) -> pd.DataFrame:
        """Chosen on half of the trainings and scored on the others, or luck would count as risk."""
        among = np.arange(found.shape[2]) if self.members is None else np.flatnonzero(self.members)
        count = min(len(among), max(_FEWEST_WORST, math.ceil(_WORST_SHARE * len(among))))
        halves, worst = (found[0::2], found[1::2]), []
        for chosen_on, scored_on in (halves, halves[::-1]):
            risks = pd.DataFrame(chosen_on[:, 0, among]).mean().fillna(0).to_numpy()
            worst.append(_means(scored_on[:, :, among[np.argsort(-risks, kind="stable")[:count]]]))
        groups = {
            "all": (len(among), _means(found[:, :, among])),
            "worst off": (count, np.vstack(worst)),
        }
        return pd.DataFrame(
            {"group": name, "people": size} | _estimates(rows, is_one_example=False)
            for name, (size, rows) in groups.items()
        )


def _means(found: np.ndarray) -> np.ndarray:
    """Over the people who were members, for each training and figure."""
    counts = np.isfinite(found).sum(axis=2)
    return np.nansum(found, axis=2) / np.where(counts > 0, counts, np.nan)


def _estimates(rows: np.ndarray, is_one_example: bool) -> dict[str, Any]:
    risks, flags = rows[np.isfinite(rows[:, 0])].astype(float).T
    exposed = student_estimate(flags, (0, 1))
    if is_one_example or not flags.any():  # never being flagged in ten tries is no certainty
        exposed = wilson_interval(flags.sum(), len(flags))
    figures = student_estimate(risks, (0, 1)).columns("auc") | exposed.columns("tpr_at_1pct")
    return figures | {"splits": len(risks)}
