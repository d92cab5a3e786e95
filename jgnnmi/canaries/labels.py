"""A canary that stays in the graph, and whose label is trained on or withheld.

It is the centre of a star, and its features suggest the class that it is not in. So a method that
sends a guess in a withheld label's place moves the leaves' sums as far as it ever can.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from jgnnmi.canaries.game import Game, PrivateMethod, draw_keys, shared_partial, vmapped
from jgnnmi.data.graph import UNLABELLED, adjacency_matrix
from jgnnmi.methods.training_jobs import largest_sizes
from jgnnmi.privacy.budget import Budget
from jgnnmi.seeds import Randomness
from jgnnmi.tasks.protocol import TrainingData

_CLIQUE = 40
_CANARY = 3 * _CLIQUE  # its row. Its leaves follow, and then the controls
_CONTROLS_PER_LEAF, _FEWEST_CONTROLS = 16, 128
_TELLING, _BLAND = 10 * np.eye(2, dtype=np.float32)  # rows of features


def label_game(private: PrivateMethod) -> Game | None:
    """Whole trainings, seen in the weights and in the other nodes' predictions."""
    if not (private.hides_nodes and private.method.reads_labels):
        return None
    # This graph has more training nodes than the other games', so its noise is chosen anew.
    sizes, given = largest_sizes([_data(private.probes, True)]), private.guarantee
    budget = Budget(given.budget, given.delta, accountant=given.accountant)
    guarantee = private.method.guarantee(budget, sizes)
    assert guarantee is not None
    resized = PrivateMethod(private.method, guarantee)

    def observe(rng: np.random.Generator, included: np.ndarray, runs: int) -> np.ndarray:
        data = _data(private.probes, included.item())
        (job,) = resized.trainings([data], lambda: Randomness.seeded("label"))
        run = shared_partial(_training, job.run, private.probes, len(data.labels))
        return vmapped(run, draw_keys(rng, runs), job.inputs, *job.shared)

    return resized.game(observe)


def _data(leaves: int, trained_on: bool) -> TrainingData:
    """Three cliques teach a model to guess from features, and to trust the neighbours.

    The first has class 1 and the canary's features. Only their neighbours tell the other two
    apart. The controls are like the leaves, but have no edge.
    """
    rows = np.arange(_CANARY + 1 + leaves + max(_FEWEST_CONTROLS, _CONTROLS_PER_LEAF * leaves))
    features = np.where(((rows < _CLIQUE) | (rows == _CANARY))[:, None], _TELLING, _BLAND)
    labels = np.full(len(rows), UNLABELLED)
    labels[:_CANARY] = np.repeat([1, 1, 0], _CLIQUE)
    if trained_on:
        labels[_CANARY] = 0
    cliques = np.argwhere(np.kron(np.eye(3), np.tri(_CLIQUE, k=-1)))
    star = np.c_[np.full(leaves, _CANARY), _CANARY + 1 + np.arange(leaves)]
    adjacency = adjacency_matrix(np.r_[cliques, star], len(rows))
    # With validation nodes a training also answers its first query.
    return TrainingData(
        features, adjacency, labels, train=rows <= _CANARY, validation=rows == rows[-1]
    )


def _training(fit: Any, leaves: int, nodes: int, key: Array, own: Any, common: Any) -> Array:
    """How far the leaves' margins are from the controls', in units of noise; then the weights."""
    outcome = fit(own | {"secret_key": key}, common)
    logits = outcome.logits[_CANARY + 1 : nodes]
    margins, controls = jnp.split(logits[:, 0] - logits[:, 1], [leaves])
    leaning = (margins.mean() - controls.mean()) / (controls.std() + 1e-9)
    return jnp.append(leaning, ravel_pytree(outcome.weights)[0])
