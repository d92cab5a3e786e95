"""Whether shadows from a user's code were each trained afresh, on their own members.

Shadows that were not weaken every attack that learns from them, and a leaking model looks safe.
A model that hardly overfits does not visibly fit its members either, so that alone refuses nothing.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jgnnmi.adapters.user_functions import AFRESH
from jgnnmi.attacks.protocol import Shadow
from jgnnmi.data.graph import UNLABELLED
from jgnnmi.engine.draws import Sampling
from jgnnmi.engine.notes import Notes
from jgnnmi.errors import InputError
from jgnnmi.tasks import RowTask, Task
from jgnnmi.tasks.outliers import tamed

_SOMEWHAT, _VISIBLY, _CLEARLY = 2, 3, 4  # standard errors
_LEAST_LEAD = 0.03  # in ranks from 0 to 1, where a lead is about the AUC less a half
_MOST_DECOYS = 6
MOST_CHECKS = 1 + 2 * _MOST_DECOYS  # trainings
_FEWEST_NODES = 10  # of fewer, the spread is not known
_USUAL_SPREAD = 0.1  # of accuracies

_IGNORES_LABELS = (
    "the shadows do not fit their own members: given other labels, train returned a model of the "
    "old ones; call must run the model that it is given, and train must learn from the labels and "
    "the train_mask that it is given"
)


class Lesson(NamedTuple):
    """What one further training is given. Its `name` seeds it."""

    name: tuple[str, int]
    members: np.ndarray
    task: RowTask


# The outputs of a model that was trained on a lesson, or None if it diverged.
Teach = Callable[[Lesson], np.ndarray | None]


def check_from_answers(
    shadows: Sequence[Shadow],
    sampling: Sampling,
    members: np.ndarray | None,
    scored: Task,
    notes: Notes,
    may_train: bool,
) -> None:
    """What the shadows show by themselves, with no further training.

    Where that is unclear, `check_trained` decides if it `may_train`. Otherwise it is a doubt.
    """
    fits = _Fits(shadows, scored)
    carried = fits.carry_over() if sampling.sampler.ignores_edges else 0
    if max(carried, fits.recency()) > _CLEARLY:
        raise InputError(f"each shadow fits the members of those before it; {AFRESH}")
    if may_train:
        return
    find_out = f"check_training finds out, with up to {MOST_CHECKS} more trainings"
    if members is not None and fits.favour(members):
        notes.doubt(
            "the shadows fit the audited model's members: either those are simply easier, or "
            f"train starts from that model or ignores its argument; {find_out}"
        )
    elif fits.own_members() < _VISIBLY:
        notes.doubt(
            "the shadows do not visibly fit their own members: either train hardly overfits, or it "
            f"ignores the labels and the train_mask that it is given; {find_out}"
        )


def check_trained(
    shadows: Sequence[Shadow],
    sampling: Sampling,
    members: np.ndarray | None,
    task: RowTask,
    scored: RowTask,
    teach: Teach,
    notes: Notes,
) -> None:
    """Refuses a training function that ignores its argument, or goes on from an earlier model.

    Args:
        shadows: Two or more.
        sampling: How they were drawn.
        members: The audited model's, if there is one.
        task: What they were trained on.
        scored: The same, with labels for the scored nodes alone.
        teach: Calls the function once more.
        notes: They get a doubt where a mistake cannot be told from a model that learns nothing.
    """
    fits = _Fits(shadows, scored)
    fits_audited = members is not None and fits.favour(members)
    if fits_audited or fits.own_members() < _VISIBLY:
        renamed, new = (each.with_labels(scored.renamed(each.labels)) for each in (task, scored))
        if (logits := teach(Lesson(("renamed", 0), shadows[0].members, renamed))) is not None:
            if _keeps_old_labels(shadows, scored, logits, new):
                if members is None or fits.favour(members, _SOMEWHAT):
                    raise InputError(_IGNORES_LABELS)
                notes.doubt(f"{_IGNORES_LABELS}, unless it only fine-tunes a public model a little")
            if members is not None and fits_audited:
                lead = _lead(_ranks(logits, new), members[fits.labelled])
                _check_lead_survives(fits.leads(members), lead)
    _check_forgets(shadows[0], sampling, task, teach)


def _keeps_old_labels(
    shadows: Sequence[Shadow], old: RowTask, logits: np.ndarray, new: RowTask
) -> bool:
    """Whether `logits`, of a model that was taught the `new` labels, show nothing of them.

    Refuses a training that has put them into the first shadow.
    """
    if any(old.is_at_chance(s.outputs.logits, s.members) for s in shadows):
        return False  # such a model may agree with any labels by luck
    least, first = min(old.utility(s.outputs.logits, s.members) for s in shadows), shadows[0]

    def follows(logits: np.ndarray, wanted: RowTask, other: RowTask) -> bool:
        right, wrong = (each.utility(logits, first.members) for each in (wanted, other))
        return right > max(least - _USUAL_SPREAD, wrong + _USUAL_SPREAD)

    def leaning(logits: np.ndarray) -> float:
        labelled = old.examples.labels != UNLABELLED
        return float(np.mean((new.signal(logits) - old.signal(logits))[labelled]))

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


def _check_forgets(first: Shadow, sampling: Sampling, task: RowTask, teach: Teach) -> None:
    """Trains a decoy on shuffled labels, and then the first shadow again, which cannot know them.

    That is repeated while the evidence is unclear.
    """
    labels, evidence = sampling.graph.labels, 0.0
    for index in range(_MOST_DECOYS):
        members = sampling.draw("decoy", index).members
        nodes = members & ~first.members & (labels != UNLABELLED)
        rows = np.arange(len(labels))
        rows[nodes] = sampling.rng("decoy's labels", index).permutation(rows[nodes])
        teach(Lesson(("decoy", index), members, task.with_labels(task.labels[rows])))
        logits = teach(Lesson(("after decoy", index), first.members, task))
        if logits is None or not nodes.any():
            return
        after, before = (_standardised(task.centred(z)) for z in (logits, first.outputs.logits))
        change, taught = (after - before)[nodes], task.targets[rows][nodes]
        terms = (change - change.mean(axis=0)) * (taught - taught.mean(axis=0))
        evidence += _in_errors(terms.sum(axis=1))
        errors = evidence / math.sqrt(index + 1)
        if errors > _CLEARLY:
            raise InputError(f"a model knows labels that only an earlier one was given; {AFRESH}")
        if errors < 1:
            return


def check_saved(
    shadows: Sequence[Shadow],
    task: Task,
    members: np.ndarray,
    logits: np.ndarray,
    independent: bool,
) -> None:
    """The same checks, where no more can be trained.

    `logits` and `members` are the audited model's. `independent` says that each node's membership
    in a shadow was drawn regardless of its neighbours'.
    """
    fits = _Fits(shadows, task)
    remedy = "train each shadow afresh, on the nodes that its row of shadow_members marks"
    if independent and fits.carry_over() > _CLEARLY:
        raise InputError(f"each shadow fits the members of those before it; {remedy}")
    if fits.own_members() > _VISIBLY:
        return
    if fits.favour(members):
        raise InputError(f"the shadows fit the audited model's members, not their own; {remedy}")
    beyond_shadows = _ranks(logits, task) - fits.ranks.mean(axis=0)
    if _is_clear_lead(beyond_shadows, members[fits.labelled]):
        raise InputError(f"the model fits its members, and the shadows do not fit theirs; {remedy}")


class _Fits:
    """How well each shadow fits each labelled node: `ranks` has a row a shadow."""

    def __init__(self, shadows: Sequence[Shadow], task: Task) -> None:
        self.labelled = task.examples.labels != UNLABELLED
        self.ranks = np.array([_ranks(shadow.outputs.logits, task) for shadow in shadows])
        self._masks = np.array([shadow.members[self.labelled] for shadow in shadows])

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
        return _if_large(late - early)

    def recency(self) -> float:
        """In standard errors, how much better a shadow fits earlier members than later ones."""
        fit, membership = (rows - rows.mean(axis=0) for rows in (self.ranks, self._masks))
        terms = (fit[1:] * membership[:-1] - fit[:-1] * membership[1:]).mean(axis=0)
        return _if_large(terms / max(np.mean(membership**2), 1e-9))

    def leads(self, nodes: np.ndarray) -> np.ndarray:
        return np.array([_lead(ranks, nodes[self.labelled]) for ranks in self.ranks])

    def favour(self, nodes: np.ndarray, errors: float = _CLEARLY) -> bool:
        return _is_clear_lead(self.ranks.mean(axis=0), nodes[self.labelled], errors)


def _ranks(logits: np.ndarray, task: Task) -> np.ndarray:
    """Each labelled node's rank by its signal, from 0 to 1 within its class."""
    labels = task.examples.labels
    labelled = labels != UNLABELLED
    confidence = pd.Series(task.signal(logits)[labelled]).groupby(labels[labelled])
    return ((confidence.rank() - 0.5) / confidence.transform("size")).to_numpy()


def _standardised(centred: np.ndarray) -> np.ndarray:
    centred = tamed(centred)
    return centred / max(centred.std(), 1e-30)


def _lead(values: np.ndarray, nodes: np.ndarray) -> float:
    return float(values[nodes].mean() - values[~nodes].mean())


def _is_clear_lead(values: np.ndarray, nodes: np.ndarray, errors: float = _CLEARLY) -> bool:
    error = values.std() * math.sqrt(1 / nodes.sum() + 1 / (~nodes).sum())
    return _lead(values, nodes) > max(errors * error, _LEAST_LEAD)


def _if_large(leads: np.ndarray) -> float:
    """In standard errors, or 0 for a slight lead, which all of a shadow's nodes may share."""
    return _in_errors(leads) if len(leads) and leads.mean() > _LEAST_LEAD else 0.0


def _in_errors(terms: np.ndarray) -> float:
    """How far their mean is above zero. Terms that are mere rounding count as zero."""
    if len(terms) < _FEWEST_NODES:
        return 0.0
    return float(terms.mean() * math.sqrt(len(terms)) / max(terms.std(), 1e-9))
