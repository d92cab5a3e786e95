"""The GAP paper's attacker: three layers on a node's posterior and one-hot label."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jgnnmi.attacks.protocol import MOST_KNOWN, CompiledAttack, Evidence, logits_for_job
from jgnnmi.keys import as_key
from jgnnmi.nn.perceptron import Perceptron
from jgnnmi.seeds import draw_key, seeded_rng
from jgnnmi.tasks import Classification
from jgnnmi.training.jobs import Job, usual_width
from jgnnmi.training.networks import Examples, train_network
from jgnnmi.training.optimizers import adam

_VALIDATED = 7  # one known node in seven, as in the paper's 60/10/30
_NETWORK = Perceptron(classes=2, hidden=64, dropout=0.0, batch_norm=True, layers=3)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GAPMLPAttack(CompiledAttack):
    """`gap_mlp`: the GAP paper's attacker, three layers on a posterior and a one-hot label."""

    epochs: int = 100

    needs_task = Classification

    def job(self, evidence: Evidence) -> Job[None]:
        rng = seeded_rng(*evidence.identity)
        order = rng.permutation(len(evidence.known))[:MOST_KNOWN]
        known, membership = evidence.known[order], evidence.known_membership[order].astype(np.int32)
        inputs = draw_key(rng), logits_for_job(evidence.outputs), known, membership
        return Job(None, self._fit_and_score, inputs, (evidence.knowledge.labels,), usual_width())

    def _fit_and_score(self, inputs: Any, labels: Array) -> Array:
        key, outputs, known, membership = inputs
        posteriors = jax.nn.softmax(outputs[: len(labels)].astype(jnp.float32))
        rows = jnp.hstack([posteriors, labels[:, None] == jnp.arange(outputs.shape[1])])
        known_rows = rows[known]
        held = max(1, len(membership) // _VALIDATED)
        train, validation = (
            Examples(known_rows[part], membership[part], jnp.ones_like(membership[part], bool))
            for part in (slice(held, None), slice(held))
        )
        weights, _ = train_network(
            _NETWORK, as_key(key), train, validation, adam(0.01), self.epochs
        )
        logits: Any = _NETWORK.apply(weights, rows)
        return logits[:, 1] - logits[:, 0]
