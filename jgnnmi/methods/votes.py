"""Votes: a node's neighbours send their labels, and a small network weighs the noisy count."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgnnmi.data.graph import UNLABELLED
from jgnnmi.methods import family, fields
from jgnnmi.methods.ballots import ballots, centred, known_labels, row_factors
from jgnnmi.methods.protocol import Fitted, Method, Query, Training
from jgnnmi.nn.layers import Linear
from jgnnmi.nn.sparse import Matrix, product
from jgnnmi.privacy.aggregation import unit
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.guarantee import UNDIRECTED_EDGE, Guarantee
from jgnnmi.privacy.sums import FavouringSum, NoisySum
from jgnnmi.training.full_batch import train_full_batch
from jgnnmi.training.losses import has_diverged, mean_cross_entropy
from jgnnmi.training.optimizers import Stepper, adam

_FOLDS = 3
_GUESSES_SHARE = 0.3  # of the budget, for all the hops before the vote


class _Folds(nn.Module):
    """A perceptron on the features for each fold, side by side in one product."""

    classes: int
    hidden: int

    @nn.compact
    def __call__(self, features: Matrix, factors: Array) -> Float[Array, "nodes folds classes"]:
        shape = features.shape[1], _FOLDS * self.hidden
        kernel = self.param("kernel", nn.initializers.lecun_uniform(), shape, jnp.float32)
        bias = self.param("bias", nn.initializers.constant(0.1), shape[1:], jnp.float32)
        rows = jnp.split(nn.relu(product(features, kernel) * factors + bias), _FOLDS, axis=1)
        heads = (Linear(self.classes, name=f"head_{fold}") for fold in range(_FOLDS))
        return jnp.stack([head(own) for head, own in zip(heads, rows, strict=True)], axis=1)


class _Tally(nn.Module):
    classes: int
    hidden: int

    @nn.compact
    def __call__(self, evidence: list[Array]) -> Array:
        rows = jnp.concatenate(evidence, axis=1)
        hidden = nn.relu(Linear(self.hidden, name="hidden")(rows))
        return Linear(self.classes, name="head")(jnp.concatenate([rows, hidden], axis=1))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Votes(Method):
    """`votes_inf`: votes without noise.

    Labels are sent in the last hop alone, so none can come back to its own node. Earlier hops
    refine the posteriors that nodes without a known label send.
    """

    hops: int = family.hops(1)
    hidden: int = fields.hidden(16)
    epochs: int = fields.epochs(100)
    learning_rate: float = fields.learning_rate(0.03)
    weight_decay: float = fields.weight_decay(0.0)

    dense_features = False

    @property
    def reach(self) -> int:
        return self.hops

    @property
    def reads_labels(self) -> bool:
        return self.hops > 0

    def fit(self, run: Training) -> Fitted:
        labels, inputs = run.train.labels, (run.graph.nodes, row_factors(run.graph.nodes))
        folds_key, *init_keys = jax.random.split(run.init_key, self.hops + 3)
        left_out = jax.random.randint(folds_key, (len(labels), 1), 0, _FOLDS) == jnp.arange(_FOLDS)
        fitted: dict[str, tuple[Any, Array]] = {}

        def trained(name: str, network: nn.Module, given: Any, labels: Array) -> Any:
            fitted[name] = self._train(network, init_keys[len(fitted)], given, labels)
            return network.apply(fitted[name][0], *given)

        by_fold = jnp.where(left_out, UNLABELLED, labels[:, None])
        logits = trained("features", self._folds(), inputs, by_fold)
        # A tally must learn how far to trust the features from models that never saw the label.
        shares = jnp.where(labels[:, None] == UNLABELLED, 1 / _FOLDS, left_out)
        own = jnp.sum(logits * shares[..., None], axis=1)

        def tallied(evidence: list[Array]) -> Array:
            return trained(_tally(evidence), self._tally(), (evidence,), labels)

        evidence = self._evidence(
            own, Query(run.secret_key, run.mechanisms, run.graph, labels), tallied
        )
        tallied(evidence)
        weights = {name: variables for name, (variables, _) in fitted.items()}
        return Fitted(
            weights, jnp.array([failed for _, failed in fitted.values()]).any(), evidence[1:]
        )

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        features = query.graph.nodes
        logits: Any = self._folds().apply(weights["features"], features, row_factors(features))

        def tallied(evidence: list[Array]) -> Any:
            return self._tally().apply(weights[_tally(evidence)], evidence)

        own = logits.mean(axis=1)
        return tallied(
            self._evidence(own, query, tallied) if cache is None else [_own(own), *cache]
        )

    def noisy_sums(self, rows: Array, query: Query) -> Array:
        made, known = [unit(rows)], -(jnp.arange(len(rows)) % 2)  # a canary has an end of each kind
        for hop in range(self.hops):
            made.append(self._sum(query, hop, made[-1] if hop else rows, known)[0])
        return unit(jnp.stack(made))

    def _evidence(
        self, logits: Array, query: Query, tallied: Callable[[list[Array]], Array]
    ) -> list[Array]:
        """What a node's own features say, and then what each hop's sums do."""
        evidence = [_own(logits)]
        for hop in range(self.hops):
            logits = tallied(evidence) if hop else logits
            known = known_labels(query) if hop == self.hops - 1 else None
            sums, noise_std = self._sum(query, hop, ballots(logits, known), known)
            evidence = [*evidence, _beside_noise(sums, noise_std)]
        return evidence

    def _sum(self, query: Query, hop: int, rows: Array, known: Any) -> tuple[Array, Any]:
        mechanism, key = self._aggregation(query, hop), jax.random.fold_in(query.secret_key, hop)
        # A node without a label has little to say, and is the one whose prediction is wanted.
        favoured = [known == UNLABELLED] if isinstance(mechanism, FavouringSum) else []
        return mechanism.once(key, rows, query.graph, *favoured), mechanism.noise_std

    def _aggregation(self, query: Query, hop: int) -> NoisySum:
        return NoisySum(count=1)

    def _train(self, network: nn.Module, key: Array, given: Any, labels: Array) -> Any:
        """`labels` may have a column for each of several models."""
        models = labels.size // len(labels)

        def loss(variables: Any, _: Array) -> tuple[Array, Any]:
            logits: Any = network.apply(variables, *given)
            return models * mean_cross_entropy(logits.reshape(-1, self.classes), labels.ravel()), {}

        # A standard normal prior on each weight, which stands in for stopping early.
        prior: Any = models / jnp.maximum(jnp.sum(labels != UNLABELLED), 1).astype(jnp.float32)
        stepper = Stepper.of(adam(self.learning_rate, self.weight_decay + prior))
        start = dict(network.init(key, *given))
        variables, losses = train_full_batch(loss, start, stepper, key, self.epochs)
        return variables, has_diverged(losses)

    def _folds(self) -> _Folds:
        return _Folds(self.classes, self.hidden)

    def _tally(self) -> _Tally:
        return _Tally(self.classes, self.hidden)


class EdgePrivateVotes(Votes):
    """`votes_edp`: votes with noise on their sums, which hides an edge, and no label."""

    def guarantee(self, budget: Budget, sizes: Sizes) -> Guarantee:
        earlier = [f"guesses_{hop}" for hop in range(1, self.hops)]
        shares = {"votes": 1 - _GUESSES_SHARE} | {k: _GUESSES_SHARE / len(earlier) for k in earlier}
        sums: Any = dict.fromkeys(shares, NoisySum(count=min(self.hops, 1)))
        if self.hops and budget.edge_unit == UNDIRECTED_EDGE:
            sums["votes"] = FavouringSum(count=1)
        spent = budget.spend(budget.edge_unit, sizes, shares=shares, **sums)
        return dataclasses.replace(spent, reads_labels=self.reads_labels)

    def _aggregation(self, query: Query, hop: int) -> NoisySum:
        return query.mechanisms["votes" if hop == self.hops - 1 else f"guesses_{hop + 1}"]


def _tally(evidence: list[Array]) -> str:
    return f"tally_{len(evidence) - 1}"


def _own(logits: Array) -> Array:
    return centred(logits) / 2


def _beside_noise(sums: Array, noise_std: Any) -> Array:
    """Their direction and their size, each in units of the noise."""
    rows = centred(sums) / jnp.hypot(1, noise_std)
    direction = rows * jax.lax.rsqrt(jnp.sum(rows**2, axis=1, keepdims=True) + rows.shape[1])
    return jnp.concatenate([2 * direction, jnp.arcsinh(rows) / 2], axis=1)
