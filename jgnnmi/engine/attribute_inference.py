"""The driver's measurement for `attributes`."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.attacks.attributes import Attribute, AttributeAttack
from jgnnmi.attacks.protocol import Outputs
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.progress import NewBar
from jgnnmi.engine.targets import Target, answer
from jgnnmi.errors import InputError
from jgnnmi.metrics.accuracy import NO_ACCURACY
from jgnnmi.metrics.intervals import normal_interval, student_estimate
from jgnnmi.privacy.statement import headline
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import CELL, summarise_skill
from jgnnmi.seeds import seeded_rng
from jgnnmi.tasks import NodeTask

_LIMITS = dict.fromkeys(("auc", "imputation_auc", "non_member_auc"), (0, 1))
_LIMITS |= dict.fromkeys(("lead", "leak"), (-1, 1))
_RESAMPLES, _CERTAIN = 200, 0.99


@dataclasses.dataclass(frozen=True, eq=False)
class AttributeInference:
    """`lead` is the model's over imputation, on members. `leak` is that, less the non-members'."""

    task: NodeTask
    attribute: Attribute
    attack: AttributeAttack
    notes: Notes

    def measure(
        self, models: Iterable[tuple[Target, Any]], new_bar: NewBar
    ) -> Iterator[tuple[Target, Piece]]:
        if self.attribute.auc(self.attack.imputed, self.attribute.groups >= 0) > _CERTAIN:
            self.notes.doubt(
                "the other columns or the edges give the attribute away by themselves, so no leak "
                "could show; one-hot columns need feature_names such as town=a and town=b"
            )
        for target, model in models:
            outputs = target.supplied or answer(model, self.task.query(target.split, "all_edges"))
            row = {"dataset": self.task.graph.name, **target.names, "edge_access": "all_edges"}
            row |= {"attack": "attribute", "diverged": not outputs, **NO_ACCURACY}
            row |= dict.fromkeys(_LIMITS, math.nan) | headline(target.cell.guarantee)
            yield (
                target,
                Piece({"row": row | (self._figures(target, outputs) if outputs else {})}, {}),
            )

    def tables(self, pieces: Iterable[tuple[Target, Piece]]) -> dict[str, pd.DataFrame]:
        runs = pd.DataFrame(piece.facts["row"] for _, piece in pieces)
        cells = (_summarised(cell) for _, cell in runs.groupby(list(CELL), sort=False))
        facts = {
            "attribute": self.attribute.name,
            "control": False,
            "synthetic": self.task.graph.synthetic,
        }
        return {"summary": pd.DataFrame(cells).assign(**facts), "runs": runs}

    def _figures(self, target: Target, outputs: Outputs) -> dict[str, Any]:
        members, groups = target.split.members, self.attribute.groups
        inside, outside = (np.flatnonzero(side & (groups >= 0)) for side in (members, ~members))
        if min(len(np.unique(groups[side])) for side in (inside, outside)) < 2:
            raise InputError(
                f"members and non-members each need two values of {self.attribute.name}"
            )
        guesses, imputed, auc = (
            self.attack(outputs, members),
            self.attack.imputed,
            self.attribute.auc,
        )

        def on(inside: np.ndarray, outside: np.ndarray) -> dict[str, float]:
            own, others = (
                [auc(each, side) for each in (guesses, imputed)] for side in (inside, outside)
            )
            lead = own[0] - own[1]
            return dict(
                zip(_LIMITS, [*own, others[0], lead, lead - others[0] + others[1]], strict=True)
            )

        rng = seeded_rng(*target.identity, "resamples")
        again = pd.DataFrame(
            on(*(rng.choice(side, len(side)) for side in (inside, outside)))
            for _ in range(_RESAMPLES if target.names["split"] == 0 else 0)
        )
        errors = {f"{name}_error": error for name, error in again.std().items()}
        sizes = {"members": len(inside), "non_members": len(outside)}
        return self.task.figures(outputs.logits, members) | on(inside, outside) | errors | sizes


def _summarised(cell: pd.DataFrame) -> dict[str, Any]:
    """An interval is over the splits; or, for one model, over the nodes."""
    sound, row = cell[~cell["diverged"]], cell.iloc[0].filter([*CELL, "unit", "delta"]).to_dict()
    for figure, limits in _LIMITS.items():
        estimate = student_estimate(sound[figure].to_numpy(), limits)
        if len(sound) == 1 and f"{figure}_error" in sound:
            estimate = normal_interval(estimate.mean, sound[f"{figure}_error"].item(), limits)
        row |= estimate.columns(figure)
    row |= {name: sound[name].min() if name in sound else 0 for name in ("members", "non_members")}
    row |= {"test_acc": sound["test_acc"].mean(), **summarise_skill(sound)}
    return row | {"splits": len(sound), "diverged": len(cell) - len(sound)}
