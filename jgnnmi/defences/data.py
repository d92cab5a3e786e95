"""Defences that change what a training is given, and so need nothing of the model."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array

from jgnnmi.data.graph import UNLABELLED
from jgnnmi.defences.protocol import Defence
from jgnnmi.errors import InputError
from jgnnmi.loops import fori_loop
from jgnnmi.methods import fields
from jgnnmi.methods.protocol import Fitted, Method, Query, Training
from jgnnmi.nn.layers import smoothed
from jgnnmi.nn.sparse import product
from jgnnmi.options import option, whole

_SPARE_DIRECTIONS, _ITERATIONS = 16, 8


@dataclasses.dataclass(frozen=True)
class DropEdges(Defence):
    """`drop_edges`: trains without this share of the edges, drawn once. Queries keep theirs."""

    share: float = fields.dropout(0.5)

    order = 2

    def fit(self, method: Method, run: Training) -> Fitted:
        key, init_key = jax.random.split(run.init_key)
        graph, spare = run.graph, run.graph.nodes.shape[0] - 1
        senders, receivers = jnp.asarray(graph.senders), jnp.asarray(graph.receivers)

        def draw(low: Array, high: Array) -> Array:
            return jax.random.uniform(jax.random.fold_in(jax.random.fold_in(key, low), high))

        draws = jax.vmap(draw)(jnp.minimum(senders, receivers), jnp.maximum(senders, receivers))
        kept = (draws >= self.share) & (jnp.arange(len(senders)) < graph.n_edge[0])
        order = jnp.argsort(~kept, stable=True)  # the others join the padding
        graph = graph._replace(
            edges=None,
            senders=jnp.where(kept, senders, spare)[order],
            receivers=jnp.where(kept, receivers, spare)[order],
            n_edge=jnp.stack([kept.sum(), (~kept).sum()]).astype(jnp.int32),
        )
        return method.fit(run._replace(init_key=init_key, graph=graph))


@dataclasses.dataclass(frozen=True)
class Distillation(Defence):
    """`distillation`: trains on the class that each node gets from a teacher without its label.

    Attributes:
        folds: Each has a teacher, which is trained on the labels of the others.
    """

    folds: int = option(4, whole(2, 100), "teachers")

    order = 1

    @property
    def trainings(self) -> int:
        return self.folds + 1

    def fit(self, method: Method, run: Training) -> Fitted:
        if method.reads_labels:
            raise InputError("Distillation hides no label from a model whose queries read them")
        key, student_key = jax.random.split(run.init_key)
        labels = jnp.asarray(run.train.labels)
        folds = jax.random.randint(key, labels.shape, 0, self.folds)

        def on(labels: Array, key: Array) -> Fitted:
            return method.fit(run._replace(init_key=key, train=run.train._replace(labels=labels)))

        def teach(fold: Any) -> tuple[Array, Any]:
            hidden = jnp.where(folds == fold, UNLABELLED, labels)
            teacher = on(hidden, jax.random.fold_in(key, fold))
            logits = method.predict(teacher.weights, Query(run.secret_key, {}, run.graph))
            failed = teacher.diverged | ~jnp.isfinite(logits).all()
            return jnp.argmax(logits, axis=1) * (folds == fold), failed

        if method.traced:
            classes, failed = jax.lax.map(teach, jnp.arange(self.folds))
        else:
            classes, failed = map(jnp.array, zip(*map(teach, range(self.folds)), strict=True))
        taught = jnp.where(labels == UNLABELLED, labels, classes.sum(axis=0).astype(labels.dtype))
        student = on(taught, student_key)
        return student._replace(diverged=student.diverged | failed.any())


@dataclasses.dataclass(frozen=True)
class Projection(Defence):
    """`projection`: keeps of the features only the directions in which the training's vary most.

    A model that asks for dense features keeps their width, and gets them with that rank. The saved
    directions show whose features they were computed from, so `harden` does not offer it.

    Attributes:
        directions: How many are kept.
        hops: Of smoothing over the edges, which comes first, in training and in queries.
    """

    directions: int = option(64, whole(1, 65_536), "directions kept")
    hops: int = option(1, whole(0, 100), "rounds of smoothing")

    stores_training_rows = True

    @property
    def reach(self) -> int:
        return self.hops

    def fit(self, method: Method, run: Training) -> Fitted:
        key, init_key = jax.random.split(run.init_key)
        basis = self._basis(key, run.graph)
        fitted = method.fit(
            run._replace(init_key=init_key, graph=self._projected(method, run.graph, basis))
        )
        return fitted._replace(weights={"basis": basis, "model": fitted.weights})

    def predict(self, method: Method, weights: Any, query: Query, cache: Any = None) -> Any:
        graph = self._projected(method, query.graph, weights["basis"])
        return method.predict(weights["model"], query._replace(graph=graph), cache)

    def _basis(self, key: Array, graph: jraph.GraphsTuple) -> Array:
        """The top right singular vectors, by subspace iteration, which sparse features allow."""

        def rows(basis: Array) -> Array:
            return smoothed(graph, product(graph.nodes, basis), self.hops)

        def step(_: int, basis: Array) -> Array:
            forth, back = jax.vjp(rows, basis)
            return jnp.linalg.qr(back(forth)[0])[0]

        features = graph.nodes.shape[1]
        shape = features, min(features, self.directions + _SPARE_DIRECTIONS)
        start = jax.random.normal(key, shape, jnp.float32)
        basis = fori_loop(0, _ITERATIONS, step, start)
        spanned = rows(basis)
        return basis @ jnp.linalg.eigh(spanned.T @ spanned)[1][:, ::-1][:, : self.directions]

    def _projected(self, method: Method, graph: Any, basis: Array) -> jraph.GraphsTuple:
        rows = smoothed(graph, product(graph.nodes, jnp.asarray(basis)), self.hops)
        return graph._replace(nodes=rows @ basis.T if method.dense_features else rows)
