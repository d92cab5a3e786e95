"""What the GAP paper's eight methods share: defaults, and the two ways to train a network."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
from jaxtyping import Array

from jgnnmi._cpu.switch import kernels_on
from jgnnmi.data.graph import UNLABELLED
from jgnnmi.methods import fields
from jgnnmi.methods.fused import fused_loss
from jgnnmi.methods.protocol import Fitted, Method, Supervision, Training
from jgnnmi.nn.edges import IndexedGraph
from jgnnmi.nn.perceptron import Network
from jgnnmi.options import number, one_of, whole
from jgnnmi.privacy.budget import DEGREE_RULES, Sizes
from jgnnmi.privacy.mechanisms import PoissonSgd
from jgnnmi.training.networks import Examples, train_network
from jgnnmi.training.optimizers import adam
from jgnnmi.training.private_sgd import train_privately

AnyNetwork = TypeVar("AnyNetwork", bound=Network)
# The inputs for one node's index, or for an array of them.
RowsAt = Callable[[Array], Any]

hops = fields.setting(whole(0, 100), "rounds of aggregation over the edges")
max_degree = fields.setting(
    whole(1), "the degree bound, or a node's most weight if balanced; under verify, 4 by default"
)
degree_rule = fields.setting(
    one_of("degree rule", DEGREE_RULES),
    "how a node's reach is limited: cut, or balanced, whose guarantee holds on any graph",
)
clip_norm = fields.setting(
    number(lambda norm: 1e-9 <= norm <= 1e9, "from 1e-9 to 1e9"),
    "DP-SGD's bound on a node's gradient",
)

# The paper's ablations. Outside a study they are always lists and columns, and part of a seed.
ABLATIONS: dict[str, Any] = {
    "hops": None,
    "max_degree": None,
    "encoder": "",
}  # each with its empty value
FOR_CANARIES = {"max_degree": 4}
# Settings that the first shadow pools did not name, with the values that those were trained under.
UNNAMED_IN_POOLS = {
    "degree_rule": "cut",
    "sum_scale": 1.0,
    "label_smoothing": 0.0,
    "patience": 0,
    "input_dropout": 0.0,
    "attention_dropout": 0.0,
    "activation": "relu",
    "normalise_rows": False,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class FullBatch(Method):
    """Ordinary training, with batch norm. The defaults are those of the authors' public code."""

    hidden: int = fields.hidden(16)
    dropout: float = fields.dropout(0.0)
    epochs: int = fields.epochs(100)
    learning_rate: float = fields.learning_rate(0.01)
    weight_decay: float = fields.weight_decay(0.0)

    batch_norm = True

    @property
    def dense_features(self) -> bool:
        return False

    def network(self, kind: type[AnyNetwork], **others: Any) -> AnyNetwork:
        return kind(self.classes, self.hidden, self.dropout, self.batch_norm, **others)

    def train_rows(
        self, network: Network, run: Training, module: str, rows_at: RowsAt, start: Any = None
    ) -> Fitted:
        """Trains a network that reads each node's own row alone, from `start`'s layers if any."""

        def examples(part: Supervision) -> Examples:
            labels = part.labels[part.nodes]
            return Examples(rows_at(part.nodes), labels, labels != UNLABELLED)

        return self.train_on(network, run, examples, start)

    def train_on(
        self,
        network: Network,
        run: Training,
        examples: Callable[[Supervision], Examples],
        start: Any = None,
    ) -> Fitted:
        train, validation = examples(run.train), run.validation and examples(run.validation)
        optimizer = adam(self.learning_rate, self.weight_decay)
        csr = isinstance(run.graph, IndexedGraph) and kernels_on()
        loss = fused_loss(network, train) if csr else None
        return Fitted(
            *train_network(
                network, run.init_key, train, validation, optimizer, self.epochs, loss, start
            )
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class NodePrivate(FullBatch):
    """DP-SGD instead. It has no batch norm, which mixes examples, and reads no validation label."""

    epochs: int = fields.epochs(10)
    batch_size: int = fields.batch_size(256)
    clip_norm: float = clip_norm(1.0)

    batch_norm = False

    @property
    def dense_features(self) -> bool:
        return True

    def schedule(self, sizes: Sizes) -> dict[str, Any]:
        batch_size = min(self.batch_size, sizes.train_nodes)
        return {
            "count": self.epochs * sizes.train_nodes // batch_size,
            "population": sizes.train_nodes,
            "batch_size": batch_size,
            "clip_norm": self.clip_norm,
        }

    def poisson_sgd(self, sizes: Sizes) -> PoissonSgd:
        return PoissonSgd(**self.schedule(sizes))

    def train_rows(
        self, network: Network, run: Training, module: str, rows_at: RowsAt, start: Any = None
    ) -> Fitted:
        def example_at(place: Array) -> tuple[Any, Array]:
            node = run.train.nodes[place]
            return rows_at(node), run.train.labels[node]

        optimizer = adam(self.learning_rate, self.weight_decay)
        weights = train_privately(
            network,
            run.init_key,
            run.secret_key,
            example_at,
            run.mechanisms[module],
            optimizer,
            start=start,
        )
        return Fitted(weights, jnp.array(False))  # a loss is private, so none judges the run
