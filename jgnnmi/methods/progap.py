"""ProGAP (Sajadmanesh and Gatica-Perez, WSDM 2024): GAP in stages, each on the last one's sums."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jgnnmi.methods import family
from jgnnmi.methods.family import FullBatch, NodePrivate
from jgnnmi.methods.protocol import Fitted, Query, Training
from jgnnmi.nn.layers import Dropout, Linear
from jgnnmi.nn.perceptron import BatchNorm, Network, Present, selu
from jgnnmi.nn.sparse import take_rows
from jgnnmi.privacy.aggregation import unit
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.guarantee import NODE, Guarantee
from jgnnmi.privacy.sums import NoisySum


class Stage(Network):
    """A base layer for the features and for each sum so far, and a head over them all.

    Its layer norm has no weights: they would not be in a `Linear`, as the clipping needs.
    """

    @nn.compact
    def __call__(
        self,
        inputs: Sequence[Any],
        present: Present = None,
        training: bool = False,
        sending: bool = False,
    ) -> Array:
        def base(index: int) -> Array:
            rows = Linear(self.hidden, name=f"base_{index}")(inputs[index])
            rows = selu(Dropout(self.dropout)(rows, not training))
            if self.batch_norm:
                return BatchNorm(name=f"base_{index}_norm")(rows, present, training)
            return jax.nn.standardize(rows, variance=rows.var(axis=-1, keepdims=True))

        if sending:
            return unit(base(len(inputs) - 1))
        joined = jnp.concatenate([base(index) for index in range(len(inputs))], axis=-1)
        return Linear(self.classes, name="head")(unit(joined))


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProGAP(FullBatch):
    """`progap_inf`: ProGAP without noise. It keeps each stage's weights, for that stage's sums."""

    hops: int = family.hops(2)

    @property
    def reach(self) -> int:
        return self.hops

    def fit(self, run: Training) -> Fitted:
        sums_key, *secret_keys = jax.random.split(run.secret_key, self.hops + 2)
        stages: dict[str, Fitted] = {}

        def trained(inputs: list[Any]) -> Any:
            stage = len(inputs) - 1
            own = run._replace(
                init_key=jax.random.fold_in(run.init_key, stage), secret_key=secret_keys[stage]
            )
            start = _without_head(stages[_stage(stage - 1)].weights) if stage else None
            stages[_stage(stage)] = self.train_rows(
                self.network(Stage),
                own,
                _stage(stage),
                lambda nodes: [take_rows(rows, nodes) for rows in inputs],
                start,
            )
            return stages[_stage(stage)].weights

        inputs = self._inputs(Query(sums_key, run.mechanisms, run.graph), trained)
        trained(inputs)
        diverged = jnp.array([fitted.diverged for fitted in stages.values()]).any()
        return Fitted({name: f.weights for name, f in stages.items()}, diverged, inputs[1:])

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        if cache is None:
            cache = self._inputs(query, lambda inputs: weights[_stage(len(inputs) - 1)])[1:]
        return self.network(Stage).apply(weights[_stage(self.hops)], [query.graph.nodes, *cache])

    def noisy_sums(self, rows: Array, query: Query) -> Array:
        made = [unit(rows)]
        for hop in range(self.hops):
            made.append(self._sum(query, hop, made[-1] if hop else rows))
        return unit(jnp.stack(made))

    def _inputs(self, query: Query, weights_for: Callable[[list[Any]], Any]) -> list[Any]:
        """The features, and each stage's sums."""
        inputs = [query.graph.nodes]
        for hop in range(self.hops):
            sent: Any = self.network(Stage).apply(weights_for(inputs), inputs, sending=True)
            inputs = [*inputs, self._sum(query, hop, sent)]
        return inputs

    def _sum(self, query: Query, hop: int, rows: Array) -> Array:
        key = jax.random.fold_in(query.secret_key, hop)
        return self._aggregation(query, hop).once(key, rows, query.graph)

    def _aggregation(self, query: Query, hop: int) -> NoisySum:
        return NoisySum(count=1)


class _PrivateProGAP(ProGAP):
    def _aggregation(self, query: Query, hop: int) -> NoisySum:
        return query.mechanisms[f"aggregation_{hop + 1}"]

    def _sums(self) -> dict[str, Any]:
        sums = {f"aggregation_{hop + 1}": NoisySum(count=1) for hop in range(self.hops)}
        return sums or {"aggregation": NoisySum(count=0)}


class EdgePrivateProGAP(_PrivateProGAP):
    """`progap_edp`: ProGAP with noise on its sums, which hides an edge."""

    def guarantee(self, budget: Budget, sizes: Sizes) -> Guarantee:
        return budget.spend(budget.edge_unit, sizes, **self._sums())


@dataclasses.dataclass(frozen=True, kw_only=True)
class NodePrivateProGAP(NodePrivate, _PrivateProGAP):
    """`progap_ndp`: ProGAP with noisy sums and DP-SGD, which hides a node."""

    max_degree: int = family.max_degree(100)
    degree_rule: str = family.degree_rule("cut")

    def guarantee(self, budget: Budget, sizes: Sizes) -> Guarantee:
        stages: Any = {_stage(stage): self.poisson_sgd(sizes) for stage in range(self.hops + 1)}
        return budget.spend(
            NODE, sizes, self.max_degree, degree_rule=self.degree_rule, **stages, **self._sums()
        )


def _stage(index: int) -> str:
    return f"stage_{index}"


def _without_head(variables: Any) -> Any:
    return {kind: {k: v for k, v in own.items() if k != "head"} for kind, own in variables.items()}
