"""A user's own flax model as a target, trained as the study's are."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jraph
import numpy as np

from jgnnmi.errors import InputError
from jgnnmi.methods.plain import PlainMethod
from jgnnmi.methods.protocol import Fitted, Query, Training

SETTINGS = frozenset({"classes", "layers", "epochs", "learning_rate", "weight_decay"})


@dataclasses.dataclass(frozen=True, kw_only=True)
class OwnMethod(PlainMethod):
    """The module gets dense features and no edge features, as any jraph model expects."""

    module: Any

    dense_features = True

    @property
    def reach(self) -> int:
        return self.layers + 1

    def model(self) -> Any:
        return self.module

    def fit(self, run: Training) -> Fitted:
        return super().fit(run._replace(graph=run.graph._replace(edges=None)))

    def predict(self, weights: Any, query: Query, cache: Any = None) -> Any:
        return self.module.apply(weights, query.graph._replace(edges=None), training=False)


def check_module(name: str, module: Any, features: int, classes: int) -> None:
    """Traces it on three nodes, so that a misfit shows before anything is trained."""
    if not isinstance(module, nn.Module):
        raise InputError(f"model {name} must be a flax.linen module, not {type(module).__name__}")
    try:
        hash(module)
    except TypeError as error:
        raise InputError(f"model {name} must be hashable; make its lists tuples") from error
    ends = np.array([[0, 1], [1, 0]], np.int32)
    graph = jraph.GraphsTuple(
        np.zeros((3, features), np.float32), None, *ends, None, *np.array([[3], [2]])
    )

    def initialised(graph: jraph.GraphsTuple) -> Any:
        return module.init_with_output(jax.random.key(0), graph, training=False)

    logits, variables = jax.eval_shape(initialised, graph)
    if getattr(logits, "shape", None) != (3, classes):
        raise InputError(f"model {name} must return logits of shape (nodes, {classes})")
    if others := set(variables) - {"params"}:
        raise InputError(f"model {name} keeps {', '.join(others)}; only params can be trained")
