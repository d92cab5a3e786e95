"""`harden`'s search: each candidate is screened, attacked, weighed, and at last confirmed."""

import dataclasses
import itertools
import math
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jgnnmi.attacks.protocol import QUERIES, WEIGHTS, Attack
from jgnnmi.attacks.registry import ATTACKS, STRONGEST
from jgnnmi.data.graph import title
from jgnnmi.engine.driver import Plan, run
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.progress import NewBar, lazy_bar
from jgnnmi.engine.results_folder import Pieces
from jgnnmi.errors import InputError
from jgnnmi.hardening.allowance import Allowance, confirmation_cost
from jgnnmi.hardening.canary_nodes import Planted, planted_in
from jgnnmi.hardening.candidates import Candidate, between, joined
from jgnnmi.metrics.differences import POOL_SHARE, Difference, paired
from jgnnmi.results.tables import Results
from jgnnmi.seeds import seeded_rng
from jgnnmi.tasks import Task

BASELINE = Candidate()

_SCREENED, _ATTACKED, _WEIGHED = 2, 4, 12  # splits
_ATTACKS = ("loss", "leave_one_out", "lira", "learned")
_CONFIRMING = (STRONGEST, WEIGHTS)
ACCURACIES = ("test_acc", "balanced_acc")
_SLACK = 0.02  # of accuracy, by which two splits may misjudge a candidate
_ROUNDS, _JOINED_A_ROUND, _LEAST_GAIN, _TRIES = 2, 3, 0.005, 2

# Plans a study of a candidate. It takes the candidate, the graph with its canaries, whether this is
# the confirmation, any stand-in's recipe, and further fields of the study's config.
PlanStudy = Callable[..., Plan]


class Terms(NamedTuple):
    """What a candidate is judged by.

    Attributes:
        max_loss: The most that it may lose in any of `figures`.
        validation: Nodes that every training holds out.
    """

    max_loss: float
    model_access: str = WEIGHTS
    figures: tuple[str, ...] = ACCURACIES
    validation: np.ndarray | None = None


@dataclasses.dataclass(eq=False)
class Measured:
    """What one small study found of a candidate."""

    results: Results
    terms: Terms

    @property
    def strongest(self) -> pd.Series:
        return self.strongest_with(self.terms.model_access)

    def attacks_with(self, model_access: str) -> pd.DataFrame:
        """The summary's rows that an attacker with that access could get."""
        cells = self.results.summary[~self.results.summary["control"]]
        used = cells["attack"] + " " + cells.get("chosen", "")
        return cells[~used.str.contains(WEIGHTS)] if model_access == QUERIES else cells

    def strongest_with(self, model_access: str) -> pd.Series:
        """The summary's row for the attack with the highest AUC, or the one `strongest` chose."""
        cells = self.attacks_with(model_access)
        if STRONGEST in list(cells["attack"]):
            return cells[cells["attack"] == STRONGEST].iloc[0]
        return cells.loc[cells["auc"].fillna(-1).idxmax()]

    @property
    def is_sound(self) -> bool:
        return not (self.strongest["diverged"] or self.strongest["target_at_chance"])

    def by_split(self, figure: str) -> pd.Series:
        runs = self.results.runs
        return runs[runs["attack"] == self.strongest["attack"]].groupby("split")[figure].mean()

    def change_from(self, baseline: "Measured", figure: str) -> Difference:
        both = pd.concat([baseline.by_split(figure), self.by_split(figure)], axis=1).dropna()
        if both.empty:
            return Difference(math.nan, math.nan, math.nan)
        before, after = both.to_numpy().T
        return paired(before, after, POOL_SHARE * (figure not in (*ACCURACIES, "utility")))

    def loss_from(self, baseline: "Measured", errors: float = 0) -> float:
        """The largest loss in a figure that is judged, plus so many standard errors."""
        losses = [baseline.change_from(self, figure) for figure in self.terms.figures]
        # The error of a single split is NaN, and must not spoil a loss that asks for none.
        return float(np.max([loss.mean + (errors and errors * loss.error) for loss in losses]))


@dataclasses.dataclass(eq=False)
class Record:
    """What is known of a candidate.

    Attributes:
        trained: Its accuracy on the most splits of the search.
        retrained: Its accuracy on fresh splits, and the baseline's there.
        confirmed: The strongest attacks on fresh splits, likewise.
    """

    trained: Measured
    attacked: Measured | None = None
    retrained: tuple[Measured, Measured] | None = None
    confirmed: tuple[Measured, Measured] | None = None


class Search:
    """The search. It decides from saved pieces alone, so a resumed one takes the same path.

    Attributes:
        stand_in: The recipe that is searched on in the model's place, if any.
    """

    stand_in: str | None = None

    def __init__(
        self,
        task: Task,
        plan: PlanStudy,
        seed: int,
        allowance: Allowance,
        terms: Terms,
        pieces: Pieces,
        new_bar: NewBar,
    ) -> None:
        self.records, self.notes = dict[Candidate, Record](), Notes()
        self.allowance, self.terms, self.max_loss = allowance, terms, terms.max_loss
        self._task, self._plan, self._seed = task, plan, seed
        self._pieces, self._new_bar = pieces, new_bar
        self._on_measured = lazy_bar(new_bar, f"{title(task.graph)}: steps of the search")
        self._planted = planted_in(seeded_rng(self._seed, "canaries"), task, terms.validation)
        self._untried: dict[str, None] = {}

    def run(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """The one to recommend; the baseline if nothing helps; None if that learns nothing."""
        self.records[BASELINE] = Record(self._train(BASELINE, _WEIGHED))
        self.records[BASELINE].attacked = self._attack(BASELINE)
        if not self.records[BASELINE].trained.is_sound:
            return None
        private = [each for each in candidates if each.private]
        heuristic = [each for each in candidates if not each.private]
        self._try(heuristic[:3])
        self._try_private(private)
        self._try(heuristic[3:])
        for _ in range(_ROUNDS):
            self._try(self._halfway())
        self._join()
        if self._untried:
            self.notes.warn(f"the budget left untried: {', '.join(self._untried)}")
        return self._confirm()

    def first_plan(self) -> Plan:
        """That of the search's first trainings, one of which a dry run times."""
        return self._plan(BASELINE, self._planted, False, None, splits=_SCREENED, attacks="loss")

    def accuracy_loss(self, candidate: Candidate, errors: float = 0) -> float:
        return self.records[candidate].trained.loss_from(self.reference(candidate), errors)

    def reference(self, candidate: Candidate) -> Measured:
        """What a candidate's accuracy in the search is weighed against."""
        return self.records[BASELINE].trained

    def _try(self, candidates: Iterable[Candidate]) -> None:
        for candidate in filter(self._screen, candidates):
            if self.accuracy_loss(candidate) <= self.max_loss + _SLACK:
                self._attack_if_allowed(candidate)

    def _try_private(self, candidates: Sequence[Candidate]) -> None:
        """At each epsilon the most accurate is attacked, whatever it costs."""
        screened = sorted(filter(self._screen, candidates), key=lambda each: -(each.epsilon or 0))
        for _, alike in itertools.groupby(screened, lambda each: each.epsilon):
            self._attack_if_allowed(min(alike, key=self.accuracy_loss))

    def _screen(self, candidate: Candidate) -> bool:
        if candidate in self.records or not self._affords(candidate, _SCREENED):
            return False
        try:
            self.records[candidate] = Record(self._train(candidate, _SCREENED))
        except InputError as error:
            self.notes.tell(f"{candidate.name} was left out: {error}")
            return False
        return self.records[candidate].trained.is_sound

    def _attack_if_allowed(self, candidate: Candidate) -> None:
        if self._affords(candidate, _ATTACKED + Attack.usual_shadows):
            record = self.records[candidate]
            record.trained = record.attacked = self._attack(candidate)

    def _affords(self, candidate: Candidate, trainings: int) -> bool:
        if not (allowed := self.allowance.allows_search(trainings)):
            self._untried[candidate.name] = None
        return allowed

    def _helpful(self) -> list[Candidate]:
        """Those that leak less than the baseline, the least first."""
        aucs = {
            candidate: record.attacked.strongest["auc"]
            for candidate, record in self.records.items()
            if record.attacked and record.attacked.is_sound
        }
        limit = aucs.get(BASELINE, 0) - _LEAST_GAIN
        return sorted((each for each in aucs if aucs[each] < limit), key=aucs.__getitem__)

    def _finalists(self) -> Iterator[Candidate]:
        """The helpful candidates that keep within the loss on more splits, by a standard error."""
        for candidate in self._helpful():
            record = self.records[candidate]
            may_keep = self.accuracy_loss(candidate, errors=-1) <= self.max_loss
            unweighed = record.trained is record.attacked
            if may_keep and unweighed and self.allowance.allows_search(_WEIGHED):
                record.trained = self._train(candidate, _WEIGHED)
            if record.trained.is_sound and self.accuracy_loss(candidate, errors=1) <= self.max_loss:
                yield candidate

    def _halfway(self) -> list[Candidate]:
        """For each helpful defence, a strength between its best and the next, too costly, one."""
        losses = {each: self.accuracy_loss(each) for each in self.records}
        costly = sorted((k for k in losses if losses[k] > self.max_loss), key=losses.__getitem__)
        found: dict[type, Candidate] = {}
        for cheap in (each for each in self._helpful() if losses[each] <= self.max_loss):
            for middle in filter(None, (between(cheap, other) for other in costly)):
                found.setdefault(type(middle.parts[0]), middle)
        return list(found.values())

    def _join(self) -> None:
        best = None
        for _ in range(_ROUNDS):
            last, best = best, next((each for each in self._finalists() if not each.private), None)
            if best in (None, last):
                return
            others = [each for each in self._helpful() if len(each.parts) == 1]
            cheap = [each for each in others if self.accuracy_loss(each) <= self.max_loss]
            new = (each for each in joined(best, cheap) if each not in self.records)
            self._try(list(itertools.islice(new, _JOINED_A_ROUND)))

    def _confirm(self) -> Candidate:
        """Each try has a seed, and so splits, shadows and canaries, that nothing else has seen."""
        finalists = iter(list(self._finalists()))
        for attempt in range(_TRIES):
            seed = int(seeded_rng(self._seed, "confirmation", attempt).integers(2**31))
            planted = planted_in(seeded_rng(seed, "canaries"), self._task, self.terms.validation)
            accurate = (each for each in finalists if self._stays_accurate(each, planted, seed))
            candidate = next(accurate, BASELINE)
            if attempt and candidate == BASELINE:
                break
            models = list(dict.fromkeys([BASELINE, candidate]))
            size = self._confirmation_size(models, seed)
            if size is None and attempt:
                break
            if (size := size or self.allowance.least_confirmation()) != self.allowance.wanted:
                self._note_cut(*size)
            found = [self._confirmed(each, planted, seed, size) for each in models]
            old, new = found[0], found[-1]
            self.records[BASELINE].confirmed = old, old
            self.records[candidate].confirmed = new, old
            kept = new.is_sound and new.loss_from(old) <= self.max_loss
            if kept and new.change_from(old, "auc").interval()[1] < 0:
                return candidate
        return BASELINE

    def _confirmation_size(self, models: list[Candidate], seed: int) -> tuple[int, int] | None:
        return self.allowance.confirmation(len(models))

    def _confirmation_of(self, candidate: Candidate, size: tuple[int, int]) -> tuple[int, int]:
        return size

    def _note_cut(self, splits: int, shadows: int) -> None:
        self.notes.warn(
            f"the budget cut the confirmation to {splits} splits and {shadows} shadows, "
            "which weakens its attacks"
        )

    def _confirmed(
        self, candidate: Candidate, planted: Planted, seed: int, size: tuple[int, int]
    ) -> Measured:
        """It reads the weights whatever the attacker gets, so that both figures can be given."""
        splits, shadows = self._confirmation_of(candidate, size)
        stage = {
            "seed": seed,
            "splits": splits,
            "shadows": shadows,
            "attacks": self._suited(_CONFIRMING),
        }
        return self._measure(candidate, confirmation_cost(splits, shadows), planted, **stage)

    def _stays_accurate(self, candidate: Candidate, planted: Planted, seed: int) -> bool:
        """Whether a candidate keeps within the loss on the confirmation's splits.

        This trains no shadows, so a candidate that fails here uses none of the costly tries.
        """
        splits = self.allowance.wanted[0]
        old, new = (
            self._measure(each, splits, planted, seed=seed, splits=splits, attacks="loss")
            for each in (BASELINE, candidate)
        )
        self.records[candidate].retrained = new, old
        return new.is_sound and new.loss_from(old) <= self.max_loss

    def _train(self, candidate: Candidate, splits: int) -> Measured:
        return self._measure(candidate, splits, splits=splits, attacks="loss")

    def _attack(self, candidate: Candidate) -> Measured:
        attacks = [*_ATTACKS, *(name for part in candidate.parts for name in part.attacks)]
        if self.terms.model_access == WEIGHTS:
            attacks.append(WEIGHTS)
        before, cost = self.allowance.spent_seconds, _ATTACKED + Attack.usual_shadows
        found = self._measure(candidate, cost, splits=_ATTACKED, attacks=self._suited(attacks))
        if candidate == BASELINE:
            self.allowance.pace = (self.allowance.spent_seconds - before) / cost
        return found

    def _suited(self, attacks: Iterable[str]) -> list[str]:
        needs = {name: attack.needs_task for name, attack in ATTACKS.items()}
        return [name for name in attacks if isinstance(self._task, needs.get(name, Task))]

    def _measure(
        self, candidate: Candidate, cost: int, fresh: Planted | None = None, **stage: Any
    ) -> Measured:
        start, planted = time.monotonic(), fresh or self._planted
        stand_in = None if fresh else self.stand_in
        pieces = self._pieces.under(repr((candidate.name, stage, stand_in)))
        # A poor candidate's warnings would drown those that matter.
        with warnings.catch_warnings(action=None if fresh else "ignore", category=UserWarning):
            bar: NewBar = self._new_bar if fresh else lambda *_: lambda: None
            results = run(
                self._plan(candidate, planted, bool(fresh), stand_in, **stage), pieces, bar
            )
        self.allowance.spent_trainings += cost
        self.allowance.spent_seconds += pieces.remembered("time", lambda: time.monotonic() - start)
        self._on_measured()
        return Measured(results, self.terms)
