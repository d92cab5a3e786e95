"""How well scores tell members from non-members. A higher score says "member".

Every figure comes from thresholds between distinct scores, so tied nodes always go together.
"""

import functools

import numpy as np

# Column name, and the number of non-members that one false positive at that rate stands for.
LOW_FPRS = {"tpr_at_1pct": 100, "tpr_at_0_1pct": 1000}

CURVE_FPRS = np.outer([1e-4, 1e-3, 1e-2, 1e-1], [1, 1.5, 2, 3, 5, 7]).round(6).ravel()
CURVE_FPRS = np.append(CURVE_FPRS, 1.0)

_NULL_DRAWS, _RESAMPLES = 4000, 200


def roc_figures(scores: np.ndarray, is_member: np.ndarray) -> dict[str, float | bool]:
    """The study's advantage, the AUC, and the TPR at low FPRs.

    With too few non-members for a rate, its TPR is the one at no false positive, which may
    overstate it, and `_resolved` is false.
    """
    fpr, tpr, _ = _roc_curve(scores, is_member)
    non_members = int((~is_member).sum())
    figures: dict[str, float | bool] = {
        "advantage": float(np.max(tpr - fpr)),
        "auc": float(np.trapezoid(tpr, fpr)),
    }
    false_positives = np.rint(fpr * non_members)
    for name, one_in in LOW_FPRS.items():
        figures[name] = float(tpr[false_positives <= non_members // one_in].max())
        figures[f"{name}_resolved"] = non_members >= one_in
    return figures


def roc_auc(scores: np.ndarray, is_member: np.ndarray) -> float:
    fpr, tpr, _ = _roc_curve(scores, is_member)
    return float(np.trapezoid(tpr, fpr))


def roc_errors(scores: np.ndarray, is_member: np.ndarray) -> dict[str, float]:
    """Standard errors, by a seeded bootstrap of each side. None is less than one member's worth."""
    rng = np.random.default_rng(0)
    distinct, places = np.unique(-scores.astype(float), return_inverse=True)
    sides = places[~is_member], places[is_member]

    def resampled() -> list[float]:
        false, true = (
            np.bincount(1 + rng.choice(side, len(side)), minlength=1 + len(distinct)).cumsum()
            for side in sides
        )
        fpr, tpr = false / false[-1], true / true[-1]
        low = (tpr[false <= false[-1] // one_in].max() for one_in in LOW_FPRS.values())
        return [np.trapezoid(tpr, fpr), np.max(tpr - fpr), *low]

    errors = np.std([resampled() for _ in range(_RESAMPLES)], axis=0, ddof=1)
    return dict(zip(("auc", "advantage", *LOW_FPRS), errors.clip(1 / len(sides[1])), strict=True))


def tprs_along_curve(scores: np.ndarray, is_member: np.ndarray) -> np.ndarray:
    """The largest TPR at an FPR of at most each of `CURVE_FPRS`, without interpolation."""
    fpr, tpr, _ = _roc_curve(scores, is_member)
    return tpr[np.searchsorted(fpr, CURVE_FPRS + 1e-12) - 1]


def heldout_advantage(
    scores: np.ndarray, is_member: np.ndarray, known: np.ndarray, scored: np.ndarray
) -> float:
    """TPR - FPR on the `scored` nodes, at the threshold that is best on the `known` ones."""
    fpr, tpr, thresholds = _roc_curve(scores[known], is_member[known])
    flagged = scores[scored] >= thresholds[np.argmax(tpr - fpr)]
    return float(flagged[is_member[scored]].mean() - flagged[~is_member[scored]].mean())


def _roc_curve(scores: np.ndarray, is_member: np.ndarray) -> tuple[np.ndarray, ...]:
    """FPR, TPR and falling thresholds. scikit-learn's checks took a tenth of a small study."""
    thresholds, places = np.unique(np.append(scores, np.float64(np.inf)), return_inverse=True)
    fpr, tpr = (
        np.bincount(places[:-1][side], minlength=len(thresholds))[::-1].cumsum() / side.sum()
        for side in (~is_member, is_member)
    )
    return fpr, tpr, thresholds[::-1]


@functools.cache
def null_advantage(members: int, non_members: int) -> float:
    """The mean of max(TPR - FPR) under random scores: the upward bias of that maximum.

    Simulated with a fixed seed; the standard error is about 1% of the value.
    """
    few, many = sorted((members, non_members))  # the law is the same with the roles swapped
    rng = np.random.default_rng(0)
    found = np.arange(1, few + 1)

    def one_draw() -> float:
        ranks = np.sort(rng.choice(few + many, few, replace=False, shuffle=False)) + 1
        return np.max(found / few - (ranks - found) / many)

    return float(np.mean([one_draw() for _ in range(_NULL_DRAWS)]))
