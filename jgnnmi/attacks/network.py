"""Small networks that learn membership from a table of signals, a row a node."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from jgnnmi.training.jobs import Job, stream, usual_width
from jgnnmi.training.optimizers import descend

_NETWORKS, _WIDTH = 2, 64
_STEPS, _BATCH, _MOST_EPOCHS = 1200, 256, 30
_SHARED_WIDTH = 104  # tables are filled up to this, so that `learned`'s rounds share programs
_ROWS_AT_ONCE = 2**16
_RATE, _DECAY = 0.005, 1e-3
_LINEAR_WITHIN = 3  # standard deviations, past which a signal grows as its logarithm

Rows = Float[Array, "nodes signals"]


def fit_networks(
    rows: np.ndarray,
    is_member: np.ndarray,
    rng: np.random.Generator,
    weights: np.ndarray | None = None,
    most_steps: int = _STEPS,
) -> Callable[[Iterable[np.ndarray]], list[np.ndarray]]:
    """Returns a function from tables to the networks' mean log-odds for each one's rows."""
    signals, rows = rows.shape[1], _widened(rows)
    centre, spread = rows.mean(axis=0, dtype=float), rows.std(axis=0, dtype=float)
    # A signal that is the same in all examples teaches nothing, whatever it is later.
    scaling = np.array([centre, np.where(spread > 1e-6 * np.abs(centre), spread, np.inf)], "f4")
    steps = min(most_steps, -(-_MOST_EPOCHS * len(rows) // _BATCH))

    def training() -> Job[None]:
        bounds = np.sqrt(6 / (_WIDTH + np.array([signals, _WIDTH])))
        shapes = (rows.shape[1], _WIDTH), (_WIDTH,)
        kernels = [rng.uniform(-b, b, shape) for b, shape in zip(bounds, shapes, strict=True)]
        first = [np.array(each, "f4") for each in (*kernels, np.zeros(_WIDTH), 0)]
        if weights is None:
            epochs = [rng.permutation(len(rows)) for _ in range(-(-steps * _BATCH // len(rows)))]
        else:
            times = rng.multinomial(steps * _BATCH, weights / weights.sum())
            epochs = [rng.permutation(np.repeat(np.arange(len(rows)), times))]
        batches = np.resize(np.concatenate(epochs), (steps, _BATCH)).astype(np.int32)
        return Job(None, _train, (first, batches), (rows, is_member, scaling), usual_width())

    networks = [trained for _, trained in stream(training() for _ in range(_NETWORKS))]

    def log_odds(tables: Iterable[np.ndarray]) -> list[np.ndarray]:
        def jobs(table: np.ndarray) -> Iterator[Job[int]]:
            for start in range(0, len(table), _ROWS_AT_ONCE):
                block = _widened(table[start : start + _ROWS_AT_ONCE])
                yield Job(start, _mean, block, (networks, scaling), usual_width())

        found: list[list[np.ndarray]] = []
        for start, block in stream(job for table in tables for job in jobs(table)):
            if start == 0:
                found.append([])
            found[-1].append(block)
        return list(map(np.concatenate, found))

    return log_odds


def as_table(columns: Sequence[np.ndarray]) -> np.ndarray:
    """A row a node, in which every number is finite."""
    table = np.stack(columns, axis=1, dtype=np.float32, casting="unsafe")
    np.clip(table, -1e9, 1e9, out=table)
    table[np.isnan(table)] = 0
    return table


def _widened(rows: np.ndarray) -> np.ndarray:
    return np.pad(rows, ((0, 0), (0, -rows.shape[1] % _SHARED_WIDTH)))


def _train(inputs: Any, rows: Rows, is_member: Bool[Array, "nodes"], scaling: Array) -> Any:
    (first, batches), rows = inputs, _scaled(rows, scaling)

    def loss(weights: Any, batch: Array) -> Array:
        logits = _logits(weights, rows[batch])
        return optax.sigmoid_binary_cross_entropy(logits, is_member[batch]).mean()

    falling = optax.adam(optax.linear_schedule(_RATE, 0, len(batches)))
    optimizer = optax.chain(optax.add_decayed_weights(_DECAY), falling)
    return descend(jax.grad(loss), optimizer, first, batches)


def _mean(rows: Rows, networks: list[Any], scaling: Array) -> Any:
    rows = _scaled(rows, scaling)
    return sum(_logits(weights, rows) for weights in networks) / len(networks)


def _scaled(rows: Rows, scaling: Array) -> Rows:
    return _LINEAR_WITHIN * jnp.arcsinh((rows - scaling[0]) / scaling[1] / _LINEAR_WITHIN)


def _logits(weights: Any, rows: Rows) -> Float[Array, "nodes"]:
    hidden, output, hidden_bias, bias = weights
    return jax.nn.relu(rows @ hidden + hidden_bias) @ output + bias
