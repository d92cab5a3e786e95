"""Whether shadows from a user's code were each trained afresh, on their own members.

Shadows that were not weaken every attack that learns from them, and a leaking model looks safe.
A model that hardly overfits does not visibly fit its members either, so that alone refuses nothing.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jgnnmi.attacks.protocol import Shadow
from jgnnmi.attacks.signals import log_odds, tamed
from jgnnmi.data.graph import UNLABELLED
from jgnnmi.data.label_sets import LabelSets
from jgnnmi.engine.draws import Sampling
from jgnnmi.engine.notes import Notes
from jgnnmi.errors import InputError
from jgnnmi.methods.calling import AFRESH
from jgnnmi.metrics.accuracy import accuracy, skill

_SOMEWHAT, _VISIBLY, _CLEARLY = 2, 3, 4  # standard errors
_LEAST_LEAD = 0.03  # in ranks from 0 to 1, where a lead is about the AUC less a half
_MOST_DECOYS = 6
_FEWEST_NODES = 10  # of fewer, the spread is not known
_USUAL_SPREAD = 0.1  # of accuracies

_IGNORES_LABELS = (
    "the shadows do not fit their own members: given other labels, train returned a model of the "
    "old ones; call must run the model that it is given, and train must learn from the labels and "
    "the train_mask that it is given"
)


class Lesson(NamedTuple):
    """What one training is given. Its `name` seeds it."""

    name: tuple[str, int]
    members: np.ndarray
    labels: np.ndarray
    label_sets: LabelSets | None


# The logits of a model that was trained on a lesson, or None if it diverged.
Teach = Callable[[Lesson], np.ndarray | None]


def check_trained(
    shadows: Sequence[Shadow],
    sampling: Sampling,
    members: np.ndarray | None,
    usual: Lesson,
    teach: Teach,
    notes: Notes,
) -> None:
    """Refuses a training function that ignores its argument, or goes on from an earlier model.

    Args:
        shadows: Two or more.
        sampling: How they were drawn. Its graph has labels for the scored nodes alone.
        members: The audited model's, if there is one.
        usual: The first shadow's lesson.
        teach: Calls the function once more.
        notes: They get a doubt where a mistake cannot be told from a model that learns nothing.
    """
    labels = sampling.graph.labels
    fits = _Fits(shadows, labels)
    fits_audited = members is not None and fits.favour(members)
    if fits_audited or fits.own_members() < _VISIBLY:
        renamed = _with_classes_renamed(usual, labels)
        if (logits := teach(renamed)) is not None:
            new = np.where(labels == UNLABELLED, UNLABELLED, renamed.labels)
            if _keeps_old_labels(shadows, labels, logits, new):
                if members is None or fits.favour(members, _SOMEWHAT):
                    raise InputError(_IGNORES_LABELS)
                notes.doubt(f"{_IGNORES_LABELS}, unless it only fine-tunes a public model a little")
            if members is not None and fits_audited:
                _check_lead_survives(
                    fits.leads(members), _lead(_ranks(logits, new), members[labels != UNLABELLED])
                )
    _check_forgets(shadows[0], sampling, usual, teach)


def _with_classes_renamed(usual: Lesson, scored: np.ndarray) -> Lesson:
    """Each class gets the next one's number. A sound function does as well under any names."""
    classes, labels = np.unique(scored[scored != UNLABELLED]), usual.labels.copy()
    for old, new in zip(classes, np.roll(classes, -1), strict=True):
        labels[usual.labels == old] = new
    sets = usual.label_sets and usual.label_sets.negated()
    return Lesson(("renamed", 0), usual.members, labels, sets)


def _keeps_old_labels(
    shadows: Sequence[Shadow], old: np.ndarray, logits: np.ndarray, new: np.ndarray
) -> bool:
    """Whether `logits`, of a model that was taught the `new` labels, show nothing of them.

    Refuses a training that has put them into the first shadow.
    """
    if any(skill(s.outputs.logits, old, s.members).target_at_chance for s in shadows):
        return False  # such a model may agree with any labels by luck
    least, first = min(accuracy(s.outputs.logits, old, s.members) for s in shadows), shadows[0]

    def follows(logits: np.ndarray, wanted: np.ndarray, other: np.ndarray) -> bool:
        right, wrong = (accuracy(logits, each, first.members) for each in (wanted, other))
        return right > max(least - _USUAL_SPREAD, wrong + _USUAL_SPREAD)

    def leaning(logits: np.ndarray) -> float:
        return float(np.mean((log_odds(logits, new) - log_odds(logits, old))[old != UNLABELLED]))

    # Gentle fine-tuning of a public model keeps the old labels too, but moves toward the new.
    usual = np.array([leaning(shadow.outputs.logits) for shadow in shadows])
    has_moved = leaning(logits) > usual.mean() + _CLEARLY * usual.std(ddof=1) + 1e-6
    if first.outputs.ask:
        (again,) = first.outputs.ask([first.outputs.graph])
        if follows(np.asarray(again), new, old):
            raise InputError(f"training one shadow changed an earlier one; {AFRESH}")
    return follows(logits, old, new) and not has_moved


def _check_lead_survives(leads: np.ndarray, renamed: float) -> None:
    """Members that are simply easier stay so under new names. What a model remembers does not."""
    if renamed < min(leads.mean() / 2, leads.mean() - _VISIBLY * leads.std(ddof=1)):
        raise InputError(
            f"the shadows fit the audited model's members, and not only their own; {AFRESH}"
        )


def _check_forgets(first: Shadow, sampling: Sampling, usual: Lesson, teach: Teach) -> None:
    """Trains a decoy on shuffled labels, and then the first shadow again, which cannot know them.

    That is repeated while the evidence is unclear.
    """
    labels, evidence = sampling.graph.labels, 0.0
    for index in range(_MOST_DECOYS):
        members = sampling.draw("decoy", index).members
        nodes = members & ~first.members & (labels != UNLABELLED)
        rows, sets = np.arange(len(labels)), usual.label_sets
        rows[nodes] = sampling.rng("decoy's labels", index).permutation(rows[nodes])
        sets = sets and LabelSets(sets.matrix[rows], sets.names)
        teach(Lesson(("decoy", index), members, usual.labels[rows], sets))
        logits = teach(usual._replace(name=("after decoy", index)))
        if logits is None or not nodes.any():
            return
        change = _standardised(logits)[nodes] - _standardised(first.outputs.logits)[nodes]
        taught = np.eye(logits.shape[1])[labels[rows][nodes]]
        terms = (change - change.mean(axis=0)) * (taught - taught.mean(axis=0))
        evidence += _in_errors(terms.sum(axis=1))
        errors = evidence / math.sqrt(index + 1)
        if errors > _CLEARLY:
            raise InputError(f"a model knows labels that only an earlier one was given; {AFRESH}")
        if errors < 1:
            return


def check_saved(
    shadows: Sequence[Shadow],
    labels: np.ndarray,
    members: np.ndarray,
    logits: np.ndarray,
    independent: bool,
) -> None:
    """The same checks, where no more can be trained.

    `logits` and `members` are the audited model's. `independent` says that each node's membership
    in a shadow was drawn regardless of its neighbours'.
    """
    fits = _Fits(shadows, labels)
    remedy = "train each shadow afresh, on the nodes that its row of shadow_members marks"
    if independent and fits.carry_over() > _CLEARLY:
        raise InputError(f"each shadow fits the members of those before it; {remedy}")
    if fits.own_members() > _VISIBLY:
        return
    if fits.favour(members):
        raise InputError(f"the shadows fit the audited model's members, not their own; {remedy}")
    beyond_shadows = _ranks(logits, labels) - fits.ranks.mean(axis=0)
    if _is_clear_lead(beyond_shadows, members[labels != UNLABELLED]):
        raise InputError(f"the model fits its members, and the shadows do not fit theirs; {remedy}")


class _Fits:
    """How well each shadow fits each labelled node: `ranks` has a row a shadow."""

    def __init__(self, shadows: Sequence[Shadow], labels: np.ndarray) -> None:
        self._labelled = labels != UNLABELLED
        self.ranks = np.array([_ranks(shadow.outputs.logits, labels) for shadow in shadows])
        self._masks = np.array([shadow.members[self._labelled] for shadow in shadows])

    def own_members(self) -> float:
        """In standard errors, how much better a node is fitted by the shadows that had it."""
        # Less each node's mean, so that it does not matter how hard a node is.
        fit, membership = (rows - rows.mean(axis=0) for rows in (self.ranks, self._masks))
        return _in_errors((fit * membership).sum(axis=0))

    def carry_over(self) -> float:
        """In standard errors, how much better a non-member is fitted once a shadow has had it."""
        before = self._masks.cumsum(axis=0) == 0
        after = ~(before | self._masks)
        both = before.any(axis=0) & after.any(axis=0)
        early, late = (self.ranks[:, both].mean(0, where=out[:, both]) for out in (before, after))
        return _in_errors(late - early)

    def leads(self, nodes: np.ndarray) -> np.ndarray:
        return np.array([_lead(ranks, nodes[self._labelled]) for ranks in self.ranks])

    def favour(self, nodes: np.ndarray, errors: float = _CLEARLY) -> bool:
        return _is_clear_lead(self.ranks.mean(axis=0), nodes[self._labelled], errors)


def _ranks(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of the labelled nodes' confidence, from 0 to 1 within each class."""
    labelled = labels != UNLABELLED
    confidence = pd.Series(log_odds(logits, labels)[labelled]).groupby(labels[labelled])
    return ((confidence.rank() - 0.5) / confidence.transform("size")).to_numpy()


def _standardised(logits: np.ndarray) -> np.ndarray:
    centred = tamed(logits - logits.mean(axis=1, keepdims=True))
    return centred / max(centred.std(), 1e-30)


def _lead(values: np.ndarray, nodes: np.ndarray) -> float:
    return float(values[nodes].mean() - values[~nodes].mean())


def _is_clear_lead(values: np.ndarray, nodes: np.ndarray, errors: float = _CLEARLY) -> bool:
    error = values.std() * math.sqrt(1 / nodes.sum() + 1 / (~nodes).sum())
    return _lead(values, nodes) > max(errors * error, _LEAST_LEAD)


def _in_errors(terms: np.ndarray) -> float:
    """How far their mean is above zero. Terms that are mere rounding count as zero."""
    if len(terms) < _FEWEST_NODES:
        return 0.0
    return float(terms.mean() * math.sqrt(len(terms)) / max(terms.std(), 1e-9))
