"""The forms in which models answer, each turned into a logit for every class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jgnnmi.errors import InputError

LOGITS, PROBABILITIES, LABELS, TOP_CLASS = "logits", "probabilities", "labels", "top_class"
MULTI_LABEL = "multi_label"
KINDS = (LOGITS, PROBABILITIES, LABELS, TOP_CLASS, MULTI_LABEL)

_ROUNDING = 0.006  # of each probability, as saved with two decimals
_SMALLEST = 1e-45  # the least probability that float32 holds


class Form(NamedTuple):
    """How a model answers.

    For probabilities, `told` is how many top classes it reveals and `places` how many decimals it
    keeps; 0 means all.
    """

    kind: str
    told: int = 0
    places: int = 0


def form_of(values: np.ndarray, names: Sequence[str], declared: str | None, what: str) -> Form:
    """Finds which kind of output `values` are, or checks them against the `declared` kind.

    `values` has a row a node. If its first column is a class, it must hold the class's number.
    """
    classes, width = len(names), values.shape[1]
    are_shares = bool(values.min() >= 0 and values[:, -1].max() <= 1)
    starts_with_class = bool(np.isin(values[:, 0], np.arange(classes)).all())
    # With two classes, (class, confidence) differs from two logits only by a confidence >= 0.5.
    sure = are_shares and values[:, -1].min() >= 0.5 and bool((values[:, -1] % 1).any())
    fits = {
        LABELS: width == 1 and starts_with_class,
        TOP_CLASS: width == 2 and starts_with_class and are_shares and (sure or classes > 2),
        PROBABILITIES: values.min() >= 0 and (width == classes or (classes == 2 and are_shares)),
        LOGITS: width == classes or (width, classes) == (1, 2),
    }
    if not (fits[declared] if declared else any(fits.values())):
        raise InputError(
            f"{what} has shape {values.shape}, and is no {declared or 'known form of output'}: "
            f"give each node {classes} logits or probabilities, its class, or its class and a "
            "confidence"
        )
    kind = declared or next(kind for kind, fit in fits.items() if fit)
    if kind != PROBABILITIES:
        return Form(kind, told=int(kind == TOP_CLASS))
    form = _of_probabilities(_shares(values), what)
    if declared and form.kind == LOGITS:
        raise InputError(f"the rows of {what} do not sum to 1; for several labels, see multi_label")
    return form


def _of_probabilities(shares: np.ndarray, what: str) -> Form:
    """Finds whether the rows are one-hot, the top few probabilities, all of them, or logits."""
    classes, sums, told = shares.shape[1], shares.sum(axis=1), (shares > 0).sum(axis=1)
    if np.isin(shares, (0, 1)).all() and (sums == 1).all():
        return Form(LABELS)
    places = next((at for at in (1, 2) if np.allclose(shares, shares.round(at), 0, 1e-6)), 0)
    slack = classes * 0.5 * 10.0**-places + 1e-6 if places else min(_ROUNDING * classes, 0.1)
    is_whole = np.abs(sums - 1) <= slack
    if shares.max() > 1 + 1e-6:
        is_whole &= shares.max(axis=1) <= 1 + slack
    possible = told.min() > 0 and sums.max() <= 1 + slack
    # Rounding leaves zeros too, but not while much of a row is missing.
    if possible and told.max() < classes and not (places and is_whole.all()):
        return Form(PROBABILITIES, int(told.max()), places)
    if is_whole.all():
        return Form(PROBABILITIES, places=places)
    if is_whole.mean() > 0.5:
        node = np.argmin(is_whole)
        raise InputError(f"{what} looks like probabilities, but row {node} sums to {sums[node]:g}")
    return Form(LOGITS)


def _shares(values: np.ndarray) -> np.ndarray:
    """Returns probabilities from 0 to 1: percentages are divided, and one column becomes two."""
    if values.shape[1] == 1:
        return np.c_[1 - values, values]
    return values / 100 if 50 < np.median(values.sum(axis=1)) < 110 else values


def decoded(values: np.ndarray, classes: int, form: Form) -> np.ndarray:
    """Returns a logit for every class. Any withheld probability is shared among the rest evenly."""
    if form.kind == LOGITS:
        return values * [-0.5, 0.5] if values.shape[1] == 1 else values
    if form.kind == PROBABILITIES or (form.kind == LABELS and values.shape[1] > 1):
        shares = _shares(values)
    else:
        confidence = values[:, 1:] if form.kind == TOP_CLASS else 1
        shares = (values[:, :1] == np.arange(classes)) * confidence
    if form.told:
        withheld = np.maximum((shares == 0).sum(axis=1, keepdims=True), 1)
        rest = (1 - shares.sum(axis=1, keepdims=True)) / withheld
        least = np.where(shares > 0, shares, 1).min(axis=1, keepdims=True)
        shares = np.where(shares > 0, shares, np.minimum(rest, 0.999 * least))
    return np.log(np.maximum(shares, _SMALLEST))
