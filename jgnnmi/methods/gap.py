"""GAP (Sajadmanesh et al., USENIX Security 2023): encode, aggregate once with noise, classify."""

import dataclasses
import functools
from typing import Any

import jax
from jaxtyping import Array, Float

from jgnnmi.methods import family
from jgnnmi.methods.family import FullBatch, NodePrivate
from jgnnmi.methods.networks import COMBINERS, Encoder, HopClassifier
from jgnnmi.methods.protocol import Fitted, Query, Training
from jgnnmi.nn.sparse import take_rows
from jgnnmi.options import one_of, option, switch
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.guarantee import NODE, Guarantee
from jgnnmi.privacy.sums import NoisySum


@dataclasses.dataclass(frozen=True, kw_only=True)
class GAP(FullBatch):
    """`gap_inf`: GAP without noise. It encodes features, sums them over hops, and classifies."""

    hops: int = family.hops(2)
    encoder: bool = option(True, switch, "whether features pass through an encoder: on, off")
    combiner: str = option(
        "cat", one_of("combiner", COMBINERS), f"how hops are joined: {', '.join(COMBINERS)}"
    )

    @property
    def dense_features(self) -> bool:
        return not self.encoder

    @property
    def reach(self) -> int:
        return self.hops

    def fit(self, run: Training) -> Fitted:
        init_keys, secret_keys = jax.random.split(run.init_key), jax.random.split(run.secret_key, 3)
        encoder_run, classifier_run = (
            run._replace(init_key=init_keys[phase], secret_key=secret_keys[phase])
            for phase in (0, 1)
        )
        weights, diverged = {}, False
        if self.encoder:
            rows_at = functools.partial(take_rows, run.graph.nodes)
            fitted = self.train_rows(self.network(Encoder), encoder_run, "encoder", rows_at)
            weights["encoder"], diverged = fitted.weights, fitted.diverged  # type: ignore[assignment]
        hops = self._hops(weights, Query(secret_keys[2], run.mechanisms, run.graph))
        fitted = self.train_rows(
            self._classifier(), classifier_run, "classifier", lambda nodes: hops[:, nodes]
        )
        return Fitted(weights | {"classifier": fitted.weights}, fitted.diverged | diverged, hops)

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        hops = self._hops(weights, query) if cache is None else cache
        return self._classifier().apply(weights["classifier"], hops)

    def _classifier(self) -> HopClassifier:
        return self.network(HopClassifier, combiner=self.combiner)

    def _hops(self, weights: Any, query: Query) -> Float[Array, "hops+1 nodes width"]:
        rows = query.graph.nodes
        if self.encoder:
            rows = self.network(Encoder).apply(weights["encoder"], rows, encoding=True)
        return self.noisy_sums(rows, query)

    def noisy_sums(self, rows: Array, query: Query) -> Float[Array, "hops+1 nodes width"]:
        return self._aggregation(query)(query.secret_key, rows, query.graph)

    def _aggregation(self, query: Query) -> NoisySum:
        return NoisySum(count=self.hops, noise_std=0.0)


class _PrivateGAP(GAP):
    def _aggregation(self, query: Query) -> NoisySum:
        return query.mechanisms["aggregation"]


class EdgePrivateGAP(_PrivateGAP):
    """`gap_edp`: GAP with noise on its sums, which hides an edge."""

    def guarantee(self, budget: Budget, sizes: Sizes) -> Guarantee:
        return budget.spend(budget.edge_unit, sizes, aggregation=NoisySum(count=self.hops))


@dataclasses.dataclass(frozen=True, kw_only=True)
class NodePrivateGAP(NodePrivate, _PrivateGAP):
    """`gap_ndp`: GAP with noisy sums and DP-SGD, which hides a node."""

    max_degree: int = family.max_degree(100)
    degree_rule: str = family.degree_rule("cut")

    def guarantee(self, budget: Budget, sizes: Sizes) -> Guarantee:
        encoder: Any = {"encoder": self.poisson_sgd(sizes)} if self.encoder else {}
        return budget.spend(
            NODE,
            sizes,
            self.max_degree,
            degree_rule=self.degree_rule,
            **encoder,
            aggregation=NoisySum(count=self.hops),
            classifier=self.poisson_sgd(sizes),
        )
