"""Votes at node level: a linear model under DP-SGD, which spends on edges what they are worth."""

import dataclasses
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jgnnmi.methods import family, fields
from jgnnmi.methods.ballots import (
    ballots,
    centred,
    known_labels,
    label_norm,
    largest_guess_scale,
    row_factors,
)
from jgnnmi.methods.protocol import Fitted, Method, Query, Training
from jgnnmi.nn.perceptron import Perceptron
from jgnnmi.privacy.aggregation import unit
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.budget_shift import MOST_SHIFTED, shift_budget
from jgnnmi.privacy.guarantee import NODE, Guarantee
from jgnnmi.privacy.mechanisms import PoissonSgd
from jgnnmi.privacy.sums import NoisySum
from jgnnmi.training.losses import at_labels
from jgnnmi.training.private_sgd import PrivateRun, train_privately

# Of the budget. `pilot` is a first part of the votes, and `look` asks it whether the rest will pay.
_SHARES = {"votes": 0.73, "pilot": 0.05, "look": 0.005, "encoder": 0.08, "classifier": 0.135}
_VOTES_PER_PILOT = _SHARES["votes"] / _SHARES["pilot"]
_LOOK_CLIP = 2.0  # standard deviations of the pilot's noise
_FEATURES_WORTH = 10  # what their noise costs in accuracy, against the votes' squared signal
_FEATURES_NORM, _VOTES_NORM = 3.0, 4.0  # beside a bias of 1
_SHARPENING = 2.0  # a model under DP-SGD is less sure than it should be
_MOMENTUM, _LEAST_NOISE = 0.8, 0.002


class _Agreement(nn.Module):
    """One step from zero gives its weight the clipped mean of each row's entry at its label."""

    @nn.compact
    def __call__(self, rows: Array) -> Array:
        return self.param("weight", nn.initializers.zeros, (), jnp.float32) * rows


@dataclasses.dataclass(frozen=True, kw_only=True)
class NodePrivateVotes(Method):
    """`votes_ndp`: one hop of votes and a linear model, which hides a node on any graph.

    An epoch is one step on all the training nodes, so every mechanism is a plain Gaussian.
    It also hides whether a node's label was trained on or withheld, since the guess that is sent
    in a label's place is scaled down; docs/balanced-weights.md has the argument.
    """

    epochs: int = fields.epochs(40)
    learning_rate: float = fields.learning_rate(0.04)
    clip_norm: float = family.clip_norm(1.0)
    max_degree: int = family.max_degree(60)
    degree_rule: str = family.degree_rule("balanced")

    reach = 1
    reads_labels = True

    def guarantee(self, budget: Budget, sizes: Sizes) -> Guarantee:
        everyone = {"population": sizes.train_nodes, "batch_size": sizes.train_nodes}
        steps = PoissonSgd(count=self.epochs, clip_norm=self.clip_norm, **everyone)
        spent = budget.spend(
            NODE,
            sizes,
            self.max_degree,
            degree_rule=self.degree_rule,
            shares=_SHARES,
            votes=NoisySum(count=1),
            pilot=NoisySum(count=1),
            look=PoissonSgd(count=1, clip_norm=_LOOK_CLIP, **everyone),
            encoder=steps,
            classifier=steps,
        )
        return dataclasses.replace(spent, reads_labels=True, covers_withheld_labels=True)

    def fit(self, run: Training) -> Fitted:
        keys = dict(zip(_SHARES, jax.random.split(run.secret_key, len(_SHARES)), strict=True))
        features, given = run.graph.nodes, run.mechanisms
        blank = jnp.zeros((features.shape[1], self.classes), jnp.float32)
        start = {"kernel": blank, "bias": blank[0]}
        encoder = self._train(run, keys["encoder"], given["encoder"], start, features[:, :0])

        guess_scale = jnp.float32(largest_guess_scale(self.classes, given["votes"].covered_move))
        sent = _ballots(encoder, features, run.train.labels, guess_scale)
        pilot = given["pilot"].once(keys["pilot"], sent, run.graph)
        share = self._unneeded_share(run, keys["look"], pilot)
        votes, steps = shift_budget(given["votes"], given["classifier"], share)
        # Each part counts by its precision.
        pilot_share = 1 / (1 + (1 - share) * _VOTES_PER_PILOT)
        noise_std = given["pilot"].noise_std * jnp.sqrt(pilot_share)
        mixing = {"pilot_share": pilot_share, "noise_std": noise_std, "shifted": share}
        evidence = _evidence(mixing, pilot, votes.once(keys["votes"], sent, run.graph))

        start = encoder | {"kernel": jnp.pad(encoder["kernel"], ((0, self.classes), (0, 0)))}
        classifier = self._train(run, keys["classifier"], steps, start, evidence)
        weights = {"encoder": encoder, "mixing": mixing, "classifier": classifier}
        return Fitted(weights | {"guess_scale": guess_scale}, cache=evidence)

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        features = query.graph.nodes
        if cache is None:
            guess_scale = weights.get("guess_scale", 1.0)  # models of format 2 sent whole guesses
            sent = _ballots(weights["encoder"], features, known_labels(query), guess_scale)
            cache = _evidence(weights["mixing"], *self._sums(sent, query))
        classifier = weights["classifier"]
        return _from_features(classifier, features) + cache @ classifier["kernel"][-self.classes :]

    def noisy_sums(self, rows: Array, query: Query) -> Array:
        return unit(jnp.stack([rows, *self._sums(rows, query)]))

    def _sums(self, rows: Array, query: Query) -> list[Array]:
        keys = zip(("pilot", "votes"), jax.random.split(query.secret_key), strict=True)
        return [query.mechanisms[name].once(key, rows, query.graph) for name, key in keys]

    def _unneeded_share(self, run: Training, key: Array, pilot: Array) -> Array:
        """Of the votes' budget. The pilot reaches it through DP-SGD alone."""
        nodes, given = run.train.nodes, run.mechanisms
        unit_size = label_norm(self.classes) * jnp.maximum(given["pilot"].noise_std, 1e-6)
        look = PrivateRun(_Agreement(), optimizer=optax.sgd(1.0), loss=_minus_own_entry)
        rows, labels = centred(pilot[nodes]) / unit_size, run.train.labels[nodes]
        agreement = look(run.init_key, key, rows, labels, given["look"])["params"]["weight"]
        signal = agreement**2 * (1 + _VOTES_PER_PILOT)

        # With a share f of the whole budget, the features lose in proportion to noise / sqrt(f),
        # and the votes gain in proportion to signal (1 - f).
        steps, weights = given["classifier"], run.graph.nodes.shape[1] * self.classes
        noise = _step_noise(steps) * math.sqrt(weights * _SHARES["classifier"] / steps.count)
        best = (_FEATURES_WORTH * noise / jnp.maximum(signal, 1e-12)) ** (2 / 3)
        usual = _SHARES["encoder"] + _SHARES["classifier"]
        return jnp.clip((best - usual) / _SHARES["votes"], 0, MOST_SHIFTED)

    def _train(self, run: Training, key: Array, steps: PoissonSgd, start: Any, more: Array) -> Any:
        def example_at(place: Array) -> tuple[Array, Array]:
            row = run.graph.nodes[node := run.train.nodes[place]]
            own = row * _FEATURES_NORM * row_factors(row)
            return jnp.concatenate([own, more[node]]), run.train.labels[node]

        # In units of the noise, so that one rate serves every size and budget.
        rate = self.learning_rate / (self.clip_norm * jnp.hypot(_step_noise(steps), _LEAST_NOISE))
        optimizer = optax.sgd(rate * (1 - _MOMENTUM), _MOMENTUM)
        linear = Perceptron(self.classes, hidden=0, dropout=0.0, batch_norm=False, layers=1)
        start = {"params": {"head": start}}
        trained = train_privately(
            linear, run.init_key, key, example_at, steps, optimizer, start=start
        )
        return trained["params"]["head"]


def _step_noise(steps: PoissonSgd) -> Array:
    """On a coordinate of the mean gradient, in units of the clip."""
    return steps.noise_std / (steps.clip_norm * steps.population)


def _minus_own_entry(rows: Array, labels: Array) -> Array:
    return -at_labels(rows, labels)


def _from_features(linear: Any, features: Array) -> Array:
    rows = features @ linear["kernel"][: features.shape[1]]
    return rows * _FEATURES_NORM * row_factors(features) + linear["bias"]


def _ballots(encoder: Any, features: Array, known: Array, guess_scale: Any) -> Array:
    return ballots(_SHARPENING * _from_features(encoder, features), known, guess_scale)


def _evidence(mixing: Any, pilot: Array, votes: Array) -> Array:
    """In units of the noise, and never so large that it takes all of a clipped gradient."""
    sums = mixing["pilot_share"] * pilot + (1 - mixing["pilot_share"]) * votes
    rows = centred(sums) / (jnp.hypot(1, mixing["noise_std"]) * math.sqrt(sums.shape[1]))
    return rows * jax.lax.rsqrt(1 + jnp.sum(rows**2, axis=1, keepdims=True) / _VOTES_NORM**2)
