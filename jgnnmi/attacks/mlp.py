"""The study's attacker: an MLP on a node's posterior and loss, trained on known membership."""

import dataclasses
import functools
import weakref
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.special
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Bool, Float, Int

from jgnnmi._cpu.attacker import kernel_gradient
from jgnnmi._cpu.kernels import kernel
from jgnnmi._cpu.switch import kernels_on
from jgnnmi.attacks.protocol import MOST_KNOWN, CompiledAttack, Evidence, logits_for_job
from jgnnmi.errors import InputError
from jgnnmi.keys import as_key
from jgnnmi.memory import check_room
from jgnnmi.seeds import draw_key, seeded_rng
from jgnnmi.tasks import Classification
from jgnnmi.training.jobs import Job, usual_width
from jgnnmi.training.optimizers import adam, adam_kernel, descend

_SMALLEST_PROBABILITY = 1e-12
_CPU_CHUNK = 8  # a step is tiny, and a CPU takes a chunk's attackers in turn
# Jobs join one chunk only if they share the very same array.
_BATCHES: weakref.WeakValueDictionary[Any, Array] = weakref.WeakValueDictionary()


class Weights(NamedTuple):
    """The hidden layer's bias is the last row of `hidden`, for an input that is always 1."""

    hidden: Float[Array, "inputs+1 width"]
    output: Float[Array, "width"]
    bias: Float[Array, ""]


@dataclasses.dataclass(frozen=True, kw_only=True)
class MLPAttack(CompiledAttack):
    """`mlp`: the study's attacker, on a node's posterior and loss. Calling it is pure.

    The defaults are those in the public code of the study's author.
    """

    hidden: int = 64
    epochs: int = 200
    batch_size: int = 32
    learning_rate: float = 0.001

    needs_task = Classification

    def __call__(
        self,
        key: Array,
        logits: Float[Array, "nodes classes"],
        labels: Int[Array, "nodes"],
        known: Int[Array, "known"],
        known_membership: Bool[Array, "known"],
    ) -> Float[Array, "nodes"]:
        """Trains on the rows `known`, and scores every node. Fit for `jax.jit` and `jax.vmap`."""
        known, membership = jnp.asarray(known), jnp.asarray(known_membership)
        if known.dtype.kind not in "iu" or known.ndim != 1 or known.shape != membership.shape:
            raise InputError("known must be row numbers, with a known_membership for each")
        init_key, order_key = jax.random.split(key)
        orders = jax.vmap(lambda key: jax.random.permutation(key, len(known)))(
            jax.random.split(order_key, self.epochs)
        )
        filled = jnp.pad(orders, ((0, 0), (0, -len(known) % self.batch_size)), constant_values=-1)
        inputs = init_key, jnp.asarray(logits), known, membership
        return self._fit_and_score(inputs, labels, filled.reshape(-1, self.batch_size))

    def job(self, evidence: Evidence) -> Job[None]:
        rng = seeded_rng(*evidence.identity)
        # Attackers share one order of positions, so each puts its own nodes at those.
        order = rng.permutation(len(evidence.known))[:MOST_KNOWN]
        known, membership = evidence.known[order].astype(np.int32), evidence.known_membership[order]
        inputs = draw_key(rng), logits_for_job(evidence.outputs), known, membership
        shared = evidence.knowledge.labels, host_batches(self, len(known))
        return Job(None, self._fit_and_score, inputs, shared, usual_width(_CPU_CHUNK))

    def _fit_and_score(self, inputs: Any, labels: Any, batches: Int[Array, "steps batch"]) -> Array:
        key, logits, known, membership = inputs
        rows = attacker_inputs(logits[: len(labels)], labels)
        return member_logits(self._train((key, rows[known], membership), batches), rows)

    def _train(self, inputs: Any, batches: Int[Array, "steps batch"]) -> Weights:
        key, rows, membership = inputs
        fan_in = rows.shape[1]
        drawn = jax.random.uniform(as_key(key), (fan_in + 3, self.hidden), jnp.float32, -1, 1)
        output = drawn[-2:] * self.hidden**-0.5
        weights = Weights(drawn[:-2] * fan_in**-0.5, output[0], output[1, 0])
        return self._fit(weights, rows, membership, batches)

    def _fit(self, weights: Weights, rows: Array, membership: Array, batches: Array) -> Weights:
        examples = jnp.column_stack([_with_ones(rows), membership.astype(rows.dtype)])

        def descent(gradient: Any, optimizer: Any) -> Any:
            def step(examples: Array, weights: Weights, batch: Array) -> Any:
                picked = examples.at[jnp.maximum(batch, 0)].get(mode="promise_in_bounds")
                shares = (batch >= 0) / jnp.sum(batch >= 0, dtype=jnp.int32)
                return gradient(weights, picked, shares)

            return lambda weights, examples, batches: descend(
                functools.partial(step, examples), optimizer, weights, batches
            )

        def by_kernels(*arguments: Any) -> Weights:
            return descent(kernel_gradient, adam_kernel(self.learning_rate, 0))(*arguments)

        plain = descent(jax.grad(batch_loss), adam(self.learning_rate))
        if not kernels_on():
            return plain(weights, examples, batches)
        # A program that is traced here may still be exported for an accelerator.
        tuned = sequential_vmap(kernel(by_kernels))
        return jax.lax.platform_dependent(weights, examples, batches, cpu=tuned, default=plain)


def host_batches(attack: MLPAttack, rows: int) -> Int[Array, "steps batch"]:
    """Each step's positions, shuffled anew each epoch; -1 fills an epoch's last batch."""
    if (in_use := _BATCHES.get((attack, rows))) is not None:
        return in_use
    check_room(4.0 * attack.epochs * rows, f"{attack.epochs:,} attack_epochs over {rows:,} nodes")
    rng = seeded_rng("attacker batches")
    positions = np.full((attack.epochs, rows + -rows % attack.batch_size), -1, np.int32)
    for epoch in positions:
        epoch[:rows] = rng.permutation(rows)
    return _BATCHES.setdefault(
        (attack, rows), jax.device_put(positions.reshape(-1, attack.batch_size))
    )


def batch_loss(weights: Weights, examples: Array, shares: Array) -> Array:
    """An example is its inputs and then its membership."""
    logits = _logits(weights, examples[:, :-1])
    return optax.sigmoid_binary_cross_entropy(logits, examples[:, -1]) @ shares


@jax.jit
def member_logits(weights: Weights, rows: Any) -> Array:
    """Not probabilities: a saturated sigmoid would tie the surest nodes."""
    return _logits(weights, _with_ones(rows))


def _with_ones(rows: Array) -> Array:
    return jnp.pad(rows, ((0, 0), (0, 1)), constant_values=1)


def _logits(weights: Weights, inputs: Array) -> Array:
    return jax.nn.relu(inputs @ weights.hidden) @ weights.output + weights.bias


def attacker_inputs(logits: Any, labels: Any) -> Any:
    """The unsorted posterior beside the cross-entropy, unscaled. Host arrays stay on the host."""
    on_host = isinstance(logits, np.ndarray)
    arrays: Any = np if on_host else jnp
    posterior = (scipy.special.softmax if on_host else jax.nn.softmax)(logits, axis=1)
    confidence = arrays.take_along_axis(posterior, labels[:, None], axis=1)
    loss = -arrays.log(arrays.maximum(confidence, _SMALLEST_PROBABILITY))
    return arrays.hstack([posterior, loss]).astype(np.float32)
