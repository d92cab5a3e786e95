"""What a trainable target must offer. No code outside a method asks which method it is."""

from typing import Any, NamedTuple, Protocol

import jraph
from jaxtyping import Array, Bool, Float, Int

from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.guarantee import Guarantee


class Supervision(NamedTuple):
    """Some of a graph's nodes, as indices padded with the spare node, and as labels or -1."""

    nodes: Int[Array, "room"]
    labels: Int[Array, "nodes"]


class Training(NamedTuple):
    """One run's inputs. The graph's edges are already bounded or perturbed, as accounted.

    Attributes:
        init_key: For initial weights and all else that needs no secrecy.
        secret_key: For noise and batches.
        mechanisms: Those of the method's own guarantee, by module.
        validation: None where the last epoch is to be kept.
    """

    init_key: Array
    secret_key: Array
    mechanisms: dict[str, Any]
    graph: jraph.GraphsTuple
    train: Supervision
    validation: Supervision | None


class Query(NamedTuple):
    """A graph to predict on, its edges treated likewise, and a key that was never used."""

    secret_key: Array
    mechanisms: dict[str, Any]
    graph: jraph.GraphsTuple


class Fitted(NamedTuple):
    """`cache` holds what answers a query on the training graph for free. It is private."""

    weights: Any
    diverged: Bool[Array, ""]
    cache: Any = None


class Method(Protocol):
    """A frozen dataclass of static settings. Equal methods share their compilations.

    One whose guarantee has a `NoisySum` also offers `noisy_sums(rows, query)`: the rows and each
    hop's sums, by the code that `fit` and `predict` call, for `verify` to test.
    """

    @property
    def dense_features(self) -> bool:
        """Whether it needs the features as a dense array."""

    @property
    def reach(self) -> int:
        """How many hops away a node can change another's prediction."""

    def guarantee(self, budget: Budget, sizes: Sizes) -> Guarantee | None:
        """On the host, from public sizes alone: the noise to add, or None if it is not private."""

    def fit(self, run: Training) -> Fitted:
        """Pure: a whole training."""

    def predict(
        self, weights: Any, query: Query, cache: Any = None
    ) -> Float[Array, "nodes classes"]:
        """Pure: logits for the nodes of a query graph."""
