"""An attack that never repeats the target's training: our own fast models stand in as shadows.

It picks the recipe whose models order the nodes most as the target does, and then guides shadows
of that recipe. A stand-in's logits have another scale, so each signal is replaced by its rank.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.special

from jgnnmi.attacks.guided import FEWEST_A_ROUND, Guide, Signals, round_sizes
from jgnnmi.attacks.leave_one_out import LeftOut
from jgnnmi.attacks.protocol import Attack, Knowledge, Outputs, Scorer, StandIns, without_edges
from jgnnmi.errors import InputError
from jgnnmi.options import whole
from jgnnmi.tasks import NodeClassification, Task

_USUAL, _PROBES, _LEFT_OUT_SHARE = 48, 4, 0.2
LARGE_GRAPH = 50_000  # nodes, past which a stand-in's training is no longer quick


@dataclasses.dataclass(frozen=True, kw_only=True)
class StandInAttack(Attack):
    """`stand_in`: ours, `guided` on shadows from a fast recipe that resembles the target.

    Attributes:
        stand_ins: How many of the chosen recipe attack one target. By default 48; or 8, in one
            round, on a graph of over 50,000 nodes.
        rounds: Among which they are divided; fewer if one would get under 8.
    """

    stand_ins: int | None = None
    rounds: int = 3

    needs_task = NodeClassification
    needs_stand_ins = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "rounds", whole(1)("rounds", self.rounds))
        if self.stand_ins is not None:
            count = whole(FEWEST_A_ROUND)("stand_ins", self.stand_ins)
            object.__setattr__(self, "stand_ins", count)

    def stand_in_trainings(self, nodes: int, recipes: int, targets: int) -> int:
        first, *later = self._sizes(nodes)
        return recipes * _probes(nodes) + min(targets, recipes) * first + targets * sum(later)

    def prepare(self, knowledge: Knowledge) -> Scorer:
        if not knowledge.stand_ins:
            raise InputError("stand_in needs stand_ins in its Knowledge, which the commands give")
        first, *later = self._sizes(len(knowledge.labels))
        choose = RecipeChoice(knowledge.task, knowledge.stand_ins)

        @functools.cache
        def guide(chosen: StandIns) -> Guide:
            shadows = chosen.shadows(first)
            own: Any = {"shadows": shadows, "train_shadows": chosen.train}
            return _RankGuide(dataclasses.replace(knowledge, **own), shadows, later)

        def score(outputs: Outputs) -> np.ndarray:
            return guide(choose(outputs))(outputs)

        return score

    def _sizes(self, nodes: int) -> list[int]:
        usual = FEWEST_A_ROUND if nodes > LARGE_GRAPH else _USUAL
        return round_sizes(self.stand_ins or usual, self.rounds)


def _probes(nodes: int) -> int:
    """How many of each recipe are compared with the target."""
    return _PROBES // 2 if nodes > LARGE_GRAPH else _PROBES


class RecipeChoice:
    """Gives the stand-ins whose mean ranking of the nodes correlates most with a model's."""

    def __init__(self, task: Task, offered: Sequence[StandIns]) -> None:
        self._task, self._usual = task, {}
        for each in offered:
            if shadows := each.shadows(_probes(task.graph.num_nodes)):  # or they all diverged
                self._usual[each] = np.mean(self._ranks([s.outputs for s in shadows]), axis=0)
        if not self._usual:
            raise InputError("every stand-in diverged; give feature_scaling=on, or true shadows")

    def __call__(self, model: Outputs) -> StandIns:
        (own,) = self._ranks([model])
        return max(self._usual, key=lambda s: own @ self._usual[s] / (self._usual[s].std() + 1e-9))

    def _ranks(self, models: Sequence[Outputs]) -> list[np.ndarray]:
        labelled, signal = self._task.examples.labels >= 0, self._task.signal
        return [
            np.concatenate([normal_scores(signal(z)[labelled]) for z in (model.logits, alone)])
            for model, alone in zip(models, without_edges(models), strict=True)
        ]


class _RankGuide(Guide):
    """`guided` on signals that do not depend on a model's scale."""

    def __init__(self, knowledge: Knowledge, *others: Any) -> None:
        self._left_out = LeftOut(knowledge)
        super().__init__(knowledge, *others)

    def __call__(self, target: Outputs) -> np.ndarray:
        """`leave_one_out` rests on no recipe, so a share of it guards against a poor one."""
        (alone,) = without_edges([target])
        parts = super().__call__(target), self._left_out(self._left_out.alone(target, alone))
        guided, left_out = (each / (each[self._labels >= 0].std() + 1e-30) for each in parts)
        return guided + _LEFT_OUT_SHARE * left_out

    def _signals_of(self, model: Outputs, answers: list[Any]) -> tuple[list[Any], np.ndarray]:
        alone = self._left_out.alone(model, answers[0])
        signals, _ = super()._signals_of(model, [alone, *answers[1:]])
        return list(map(normal_scores, [*signals, self._left_out(alone)])), alone

    def _signals(self, models: Sequence[Outputs], likely: np.ndarray | None) -> Signals:
        signals = super()._signals(models, likely)
        for rows in (rows for of_ridge in signals.residuals for rows in of_ridge):
            rows /= rows.std() + 1e-30
        return signals


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Each value's rank, as a quantile of the normal distribution. Equal values share theirs."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    quantiles = (counts.cumsum() - counts / 2) / len(values)
    return scipy.special.ndtri(quantiles).astype(np.float32)[places]
