"""Link inference: a score for each pair of some nodes, where a higher one says "edge"."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import scipy
import scipy.sparse

from jgnnmi.data.graph import Features
from jgnnmi.errors import InputError
from jgnnmi.metrics.roc import roc_figures
from jgnnmi.registry import Registry

FEATURES = "features"

# The share of a node's features that is added to them, which flips their sign. LinkTeller's tiny
# step drowns in any noise, and a normalised row ignores a positive factor.
NUDGE = -2.0

_REPEATS = 8
_FEWEST_CORRELATED = 33  # features; a correlation across a few says little, and across one nothing


@dataclasses.dataclass(frozen=True, eq=False)
class LinkEvidence:
    """What a link attacker has about the nodes that it probes, a row a node.

    Attributes:
        features: Theirs.
        logits: The model's first answer, on the graph that it was trained on.
        probe: Queries the model, and each query is charged: once as it is, and once with the sign
            of each node's features flipped. Gives the former logits, and the latter stacked.
            It takes the number of a repeat, and each new number asks the model again.
    """

    features: Features
    logits: np.ndarray
    probe: Callable[..., tuple[np.ndarray, np.ndarray]]


class LinkAttack:
    """An attack on a model's edges. Define `__call__`, or give a function in its place.

    Attributes:
        is_control: Whether it never reads the model, and so shows what leaks without it.
    """

    is_control: ClassVar[bool] = False

    def __call__(self, evidence: LinkEvidence) -> np.ndarray:
        """A symmetric matrix with a score for each pair of nodes; a higher one says "edge"."""
        raise NotImplementedError


class _Posterior(LinkAttack):
    def __call__(self, evidence: LinkEvidence) -> np.ndarray:
        return posterior_similarity(evidence.logits)


class _Influence(LinkAttack):
    def __call__(self, evidence: LinkEvidence) -> np.ndarray:
        return influence(*evidence.probe())


class _Averaged(LinkAttack):
    def __call__(self, evidence: LinkEvidence) -> np.ndarray:
        answers = zip(*map(evidence.probe, range(_REPEATS)), strict=True)
        return influence(*(np.mean(each, axis=0) for each in answers))


class _Features(LinkAttack):
    is_control = True

    def __call__(self, evidence: LinkEvidence) -> np.ndarray:
        return feature_similarity(evidence.features)


@dataclasses.dataclass(frozen=True)
class _Function(LinkAttack):
    function: Callable[[LinkEvidence], np.ndarray]

    def __call__(self, evidence: LinkEvidence) -> np.ndarray:
        return self.function(evidence)


def _as_link_attack(name: str, given: Any) -> LinkAttack:
    if isinstance(given, type) or not callable(given):
        raise InputError(f"link attack {name} must be an instance of LinkAttack, or a function")
    return given if isinstance(given, LinkAttack) else _Function(given)


LINK_ATTACKS = Registry[LinkAttack](
    "link attack",
    {
        "posterior": _Posterior(),
        "influence": _Influence(),
        "averaged": _Averaged(),
        FEATURES: _Features(),
    },
    _as_link_attack,
)


def posterior_similarity(logits: np.ndarray) -> np.ndarray:
    """The correlation of two posteriors, the best distance of He et al. 2021's Attack-0.

    With two classes that is always 1 or -1, so their distance is taken instead.
    """
    posteriors = scipy.special.softmax(logits.astype(float), axis=1)
    if posteriors.shape[1] == 2:
        return -np.abs(posteriors[:, :1] - posteriors[:, 0])
    return _correlations(posteriors)


def feature_similarity(features: Features) -> np.ndarray:
    """The correlation of two wide rows, and the closeness of two narrow ones. It reads no model."""
    if features.shape[1] >= _FEWEST_CORRELATED:
        return _correlations(features)
    rows = scipy.sparse.csr_array(features, dtype=float).toarray()
    standard = rows / np.maximum(rows.std(axis=0), 1e-12)
    return -scipy.spatial.distance.cdist(standard, standard)


def _correlations(features: Features) -> np.ndarray:
    """The correlation of each two rows, or 0 where one of them is constant."""
    rows = scipy.sparse.csr_array(features, dtype=float)
    sums = rows.sum(axis=1)
    covariances = (rows @ rows.T).toarray() - np.outer(sums, sums) / rows.shape[1]
    spreads = np.sqrt(np.maximum(np.diag(covariances), 1e-30))
    varies = spreads > 1e-7
    return np.clip(covariances / np.outer(spreads, spreads), -1, 1) * np.outer(varies, varies)


def influence(logits: np.ndarray, nudged: np.ndarray) -> np.ndarray:
    """LinkTeller (Wu et al. 2022). `nudged[i]` are the logits once node i's features are nudged.

    Under noise each node's moves are measured from its typical answer, and against its typical
    move. Otherwise nodes of low degree, which noise moves most, would seem linked to everyone.
    Where most nudges leave a node alone, neither changes anything.
    """
    typical = np.median(np.concatenate([logits[None], nudged]), axis=0)
    moved = np.linalg.norm(nudged.astype(float) - typical, axis=-1)
    moved /= np.median(moved, axis=0) + (0.01 * moved.mean() or 1)
    return moved + moved.T


def link_figures(scores: np.ndarray, linked: np.ndarray) -> dict[str, float | bool]:
    """From each pair's score, and whether it is an edge.

    `precision` is the share of edges among as many best guesses as there are edges. Pairs that tie
    for the last guess share it equally.
    """
    edges = int(linked.sum())
    last = np.sort(scores)[-edges]
    above, tied = scores > last, scores == last
    found = linked[above].sum() + (edges - above.sum()) * linked[tied].mean()
    return roc_figures(scores, linked) | {"precision": float(found / edges)}
