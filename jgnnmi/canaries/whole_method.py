"""Canaries in whole trainings, run as `train` runs them, and seen in weights and predictions."""

import jax
import numpy as np

from jgnnmi.canaries.game import Game, PrivateMethod
from jgnnmi.data.graph import UNLABELLED, adjacency_matrix
from jgnnmi.methods.entry_points import Outcome
from jgnnmi.seeds import LONG_KEY, Randomness, Secret, seeded_rng
from jgnnmi.tasks.protocol import TrainingData
from jgnnmi.training.jobs import stream

CLASSES = 2

_TRAINED, _BYSTANDERS = 31, 40  # the other bystanders are for validation
_FEWEST_FEATURES, _MOST_FEATURES = 8, 256
_REACH = 9  # along the ring of linked bystanders, which makes it nearly a clique
_CHUNK = 250


def train_nodes(canaries: int) -> int:
    """How many training nodes a game has. A canary counts as one, whether blanked or not."""
    return _TRAINED + canaries


def training_game(private: PrivateMethod) -> Game | None:
    """Every run starts from the same weights, which need no secrecy, so only the noise varies."""

    def observe(rng: np.random.Generator, included: np.ndarray, runs: int) -> np.ndarray:
        data, secret = canary_data(private, included), Secret(rng, LONG_KEY)
        jobs = private.trainings(
            [data] * runs, lambda: Randomness(np.random.default_rng(0), secret), _CHUNK
        )
        return np.concatenate([visible(private, len(included), found) for _, found in stream(jobs)])

    return private.game(observe)


def canary_data(private: PrivateMethod, included: np.ndarray, probes: int = 0) -> TrainingData:
    """A star for each canary, beside bystanders whose class is whether they have neighbours.

    So a network learns to read the sums, where a canary shows. A canary node has features unlike
    any other's, which its probes share. Larger ones would saturate the loss, and give no gradient.
    """
    probes = probes or private.probes
    star, width = 1 + probes, np.clip(len(included), _FEWEST_FEATURES, _MOST_FEATURES)
    ring, centres = np.arange(_BYSTANDERS), _BYSTANDERS + np.arange(len(included)) * star
    nodes = _BYSTANDERS + len(included) * star
    features, labels = np.ones((nodes, width), np.float32), np.full(nodes, UNLABELLED)
    labels[ring] = ring % CLASSES
    if private.hides_nodes:
        signs = seeded_rng("canaries").choice([-1, 1], (len(included), width))
        features[_BYSTANDERS:] = np.repeat(signs, star, axis=0)
        features[centres[~included]] = 0
        labels[centres[included]] = 0

    linked, reach = ring[1::CLASSES], np.clip((private.degree or _BYSTANDERS) // 2, 1, _REACH)
    pairs = np.concatenate([np.c_[linked, np.roll(linked, -by)] for by in range(1, reach + 1)])
    stars = private.adjacency(private.stars(included, _BYSTANDERS, probes), nodes)
    adjacency = stars + adjacency_matrix(pairs, nodes)
    trained = np.isin(np.arange(nodes), np.r_[:_TRAINED, centres])
    validated = np.isin(np.arange(nodes), ring[_TRAINED:])
    return TrainingData(features, adjacency, labels, trained, validated)


def visible(private: PrivateMethod, canaries: int, outcome: Outcome) -> np.ndarray:
    """Each star's margins between the classes, and for a lone canary the weights too."""
    logits = outcome.logits[_BYSTANDERS : _BYSTANDERS + canaries * (1 + private.probes)]
    margins = (logits[:, 1] - logits[:, 0]).reshape(canaries, -1)
    # A canary node's own prediction is outside the guarantee.
    margins = margins[:, private.hides_nodes :]
    if canaries > 1:
        return margins
    parts = [margins, *jax.tree.leaves(outcome.weights)]
    return np.concatenate([part.ravel() for part in parts], dtype=np.float32)[None]
