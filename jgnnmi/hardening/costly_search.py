"""The search for a user's own training, which may be run only a few times.

Candidates are screened on a stand-in that resembles the user's model. The user's function trains
only the undefended model that candidates are weighed against, and the confirmation.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax

from jgnnmi.attacks.learned import LearnedAttack
from jgnnmi.engine.stand_ins import RECIPES
from jgnnmi.engine.targets import answer
from jgnnmi.errors import InputError
from jgnnmi.hardening.canary_nodes import Planted
from jgnnmi.hardening.candidates import Candidate
from jgnnmi.hardening.search import BASELINE, Measured, Record, Search

USUAL_TRAININGS, FEWEST_TRAININGS = 30, 16
_FEWEST_SHADOWS = LearnedAttack.fewest_shadows


def own_trainings(candidate: Candidate) -> int:
    """How often one model of a candidate runs the user's function."""
    if candidate.private or any(part.order < 0 for part in candidate.parts):
        return 0
    return math.prod(part.trainings for part in candidate.parts)


class CostlySearch(Search):
    """`budget` counts the user's trainings, and the allowance ours."""

    def __init__(self, budget: int, *others: Any) -> None:
        super().__init__(*others)
        self._budget, self._charged = budget, dict[Any, int]()
        self._weighed = min(4, budget // 7)
        splits, shadows = self.allowance.wanted
        splits = min(splits, (budget - self._weighed) // 2 - _FEWEST_SHADOWS)
        self.allowance.wanted = splits, shadows

    @property
    def spent(self) -> int:
        return sum(self._charged.values())

    def run(self, candidates: Sequence[Candidate]) -> Candidate | None:
        self._own = self._measure(BASELINE, self._weighed, splits=self._weighed, attacks="loss")
        if not self._own.is_sound:
            self.records[BASELINE] = Record(self._own, self._own)
            return None
        self.stand_in = self._pieces.remembered("stand-in", self._most_like)
        best = super().run(candidates)
        self.notes.tell(
            f"it ran your training {self.spent} times of the {self._budget} allowed; the search "
            f"was on a stand-in, {self.stand_in}, and may have missed a defence that suits only "
            "your model"
        )
        return best

    def reference(self, candidate: Candidate) -> Measured:
        """A model that replaces the user's is weighed against that, and not against a stand-in."""
        return super().reference(candidate) if own_trainings(candidate) else self._own

    def _most_like(self) -> str:
        plan: Any = self.first_plan()
        ((target, model),) = plan.trainer.trained(plan.targets[:1])  # which is kept
        (access,) = plan.measurement.edge_access
        outputs = answer(model, plan.trainer.task.query(target.split, access))
        stand_ins = plan.measurement.cases[target].stand_ins
        return str(stand_ins.most_like(outputs, access) if outputs else next(iter(RECIPES)))

    def _is_affordable(self, candidate: Candidate) -> bool:
        least = (1 + own_trainings(candidate)) * (self.allowance.wanted[0] + _FEWEST_SHADOWS)
        if self._weighed + least > self._budget:
            need = f"confirming it needs max_trainings={self._weighed + least}"
            self.notes.tell(f"{candidate.name} was left out: {need}")
        return self._weighed + least <= self._budget

    def _screen(self, candidate: Candidate) -> bool:
        try:
            return self._is_affordable(candidate) and super()._screen(candidate)
        except jax.errors.JAXTypeError as error:
            raise InputError(
                f"{candidate.name} is not pure JAX, so it cannot be screened on a stand-in; give a "
                "max_trainings of 250 or more, to screen it on your own training"
            ) from error

    def _stays_accurate(self, candidate: Candidate, planted: Planted, seed: int) -> bool:
        """The confirmation itself shows this for a candidate that costs the user's trainings."""
        if self._confirmation_size([BASELINE, candidate], seed) is None:
            return False
        return bool(own_trainings(candidate)) or super()._stays_accurate(candidate, planted, seed)

    def _confirmation_size(self, models: list[Candidate], seed: int) -> tuple[int, int] | None:
        left = self._budget - self.spent + self._charged.get((BASELINE, seed), 0)
        own = dataclasses.replace(self.allowance, trainings=left, spent_trainings=0, pace=0)
        fewest = self.allowance.wanted[0], _FEWEST_SHADOWS
        return own.confirmation(sum(map(own_trainings, models)), fewest)

    def _confirmation_of(self, candidate: Candidate, size: tuple[int, int]) -> tuple[int, int]:
        """A candidate that costs the user nothing gets the strongest attacks."""
        if own_trainings(candidate):
            return size
        return size[0], (self.allowance.confirmation(1) or self.allowance.least_confirmation())[1]

    def _note_cut(self, splits: int, shadows: int) -> None:
        self.notes.tell(
            f"the confirmation trained your model on {splits} fresh splits, with {shadows} "
            "shadows; a larger max_trainings gives narrower intervals and stronger attacks"
        )

    def _measure(
        self, candidate: Candidate, cost: int, fresh: Planted | None = None, **stage: Any
    ) -> Measured:
        if fresh or not self.stand_in:  # trainings that were kept are charged once
            key, own = (candidate, stage.get("seed")), own_trainings(candidate) * cost
            self._charged[key] = max(self._charged.get(key, 0), own)
        return super()._measure(candidate, cost, fresh, **stage)
