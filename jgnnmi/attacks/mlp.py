"""The study's attacker: an MLP on a node's posterior and loss, trained on known membership."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.special
from jaxtyping import Array, Float, Int

from jgnnmi.attacks.protocol import Evidence
from jgnnmi.nn.layers import Linear
from jgnnmi.seeding import draw_key, seeded_rng
from jgnnmi.training.scan import Params, adam, descend
from jgnnmi.training.sweeping import Job, stream

_SMALLEST_PROBABILITY = 1e-12
_ATTACKERS_PER_CHUNK = 8


class _Network(nn.Module):
    hidden: int

    @nn.compact
    def __call__(self, rows: Float[Array, "rows inputs"]) -> Float[Array, "rows"]:
        return Linear(1, name="output")(nn.relu(Linear(self.hidden, name="hidden")(rows)))[:, 0]


@dataclasses.dataclass(frozen=True, kw_only=True)
class MlpAttack:
    """The defaults are those in the public code of the study's author."""

    hidden: int = 64
    epochs: int = 200
    batch_size: int = 32
    learning_rate: float = 0.001

    def score(self, cases: Iterable[Evidence]) -> Iterator[np.ndarray]:
        batches = functools.cache(lambda rows: jax.device_put(self.batches(rows)))

        def job(case: Evidence) -> Job[None]:
            rng = seeded_rng(*case.identity)
            # Attackers share one order of positions, so each puts its own nodes at those.
            order = rng.permutation(len(case.known))
            known, membership = case.known[order].astype(np.int32), case.known_membership[order]
            inputs = (draw_key(rng), attacker_inputs(case.logits, case.labels), known, membership)
            return Job(
                None, self.fit_and_score, inputs, (batches(len(known)),), _ATTACKERS_PER_CHUNK
            )

        return (scores for _, scores in stream(map(job, cases)))

    def batches(self, rows: int) -> np.ndarray:
        """Each step's positions, shuffled anew each epoch; -1 fills an epoch's last batch."""
        rng = seeded_rng("attacker batches")
        positions = np.full((self.epochs, rows + -rows % self.batch_size), -1, np.int32)
        for epoch in positions:
            epoch[:rows] = rng.permutation(rows)
        return positions.reshape(-1, self.batch_size)

    def fit_and_score(self, inputs: Any, batches: Int[Array, "steps batch"]) -> Array:
        key, rows, known, membership = inputs
        network = _Network(self.hidden)
        params = self.fit(network.init(key, rows[:1]), rows[known], membership, batches)
        # Logits, not probabilities: a saturated sigmoid would tie the surest nodes.
        return jnp.asarray(network.apply(params, rows))

    def fit(self, params: Params, rows: Array, membership: Array, batches: Array) -> Params:
        targets = membership.astype(rows.dtype)

        def loss(params: Params, batch: Int[Array, "batch"]) -> Array:
            logits = _Network(self.hidden).apply(params, rows[batch])
            losses = optax.sigmoid_binary_cross_entropy(logits, targets[batch])
            return jnp.sum(losses * (batch >= 0)) / jnp.sum(batch >= 0)

        def gradient(params: Params, _: None, batch: Array) -> tuple[Params, None, None]:
            return jax.grad(loss)(params, batch), None, None

        return descend(gradient, adam(self.learning_rate), params, batches)[0]


def attacker_inputs(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The unsorted posterior beside the cross-entropy, unscaled."""
    posterior = scipy.special.softmax(logits, axis=1)
    confidence = np.take_along_axis(posterior, labels[:, None], axis=1)
    loss = -np.log(np.maximum(confidence, _SMALLEST_PROBABILITY))
    return np.hstack([posterior, loss]).astype(np.float32)
