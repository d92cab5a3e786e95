"""The GAP paper's attacker: three layers on a node's posterior and one-hot label."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array

from jgnnmi.attacks.protocol import CompiledAttack, Evidence
from jgnnmi.keys import as_key
from jgnnmi.nn.perceptron import Perceptron
from jgnnmi.seeding import draw_key, seeded_rng
from jgnnmi.training.scan import adam
from jgnnmi.training.supervised import Examples, train_full_batch
from jgnnmi.training.sweeping import Job

_VALIDATED = 7  # one known node in seven, as in the paper's 60/10/30
_NETWORK = Perceptron(classes=2, hidden=64, dropout=0.0, batch_norm=True, layers=3)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GAPMLPAttack(CompiledAttack):
    """`gap_mlp`: the GAP paper's attacker, three layers on a posterior and a one-hot label."""

    epochs: int = 100

    def job(self, evidence: Evidence) -> Job[None]:
        rng, logits = seeded_rng(*evidence.identity), evidence.outputs.logits
        one_hot = evidence.knowledge.labels[:, None] == np.arange(logits.shape[1])
        rows = np.hstack([scipy.special.softmax(logits, axis=1), one_hot], dtype=np.float32)
        order = rng.permutation(len(evidence.known))
        known, membership = evidence.known[order], evidence.known_membership[order].astype(np.int32)
        return Job(None, self._fit_and_score, (draw_key(rng), rows, rows[known], membership))

    def _fit_and_score(self, inputs: Any) -> Array:
        key, rows, known_rows, membership = inputs
        held = max(1, len(membership) // _VALIDATED)
        train, validation = (
            Examples(known_rows[part], membership[part], jnp.ones_like(membership[part], bool))
            for part in (slice(held, None), slice(held))
        )
        weights, _ = train_full_batch(
            _NETWORK, as_key(key), train, validation, adam(0.01), self.epochs
        )
        logits: Any = _NETWORK.apply(weights, rows)
        return logits[:, 1] - logits[:, 0]
