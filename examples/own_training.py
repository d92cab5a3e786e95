"""A flax NNX model with batch norm, its own loss and an optax schedule, as a study's target."""

import jax
import jraph
import optax
from flax import nnx

import jgnnmi
from jgnnmi.methods import FlaxMethod

EPOCHS = 100

graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=600))


class NormalisedSAGE(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Linear(graph.features.shape[1], 32, rngs=rngs)
        self.norm = nnx.BatchNorm(32, momentum=0.9, rngs=rngs)
        self.drop = nnx.Dropout(0.3, rngs=rngs)
        self.own = nnx.Linear(32, graph.num_classes, rngs=rngs)
        self.around = nnx.Linear(32, graph.num_classes, rngs=rngs)

    def __call__(self, graph: jraph.GraphsTuple) -> jax.Array:
        rows = self.drop(nnx.relu(self.norm(self.embed(graph.nodes))))
        means = jraph.segment_mean(rows[graph.senders], graph.receivers, len(rows))
        return self.own(rows) + self.around(means)


def smoothed_loss(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """A loss for each node."""
    targets = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[-1]), 0.1)
    return optax.softmax_cross_entropy(logits, targets)


method = FlaxMethod(
    NormalisedSAGE,  # called with each run's own nnx.Rngs
    optimizer=optax.adamw(optax.cosine_decay_schedule(0.02, EPOCHS), weight_decay=0.01),
    loss=smoothed_loss,
    epochs=EPOCHS,
    layers=1,
)
config = jgnnmi.StudyConfig(
    models=["sage", method], samplers="random", edge_access="all_edges", attacks="loss", splits=3
)
summary = jgnnmi.study(graph, config).summary
print(summary[["model", "attack", "test_acc", "auc", "auc_low", "auc_high"]].to_string(index=False))
