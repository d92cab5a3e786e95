"""GAP's own `fit` and `predict`, under your `vmap` over epsilons, with each one's guarantee."""

import jax
import jax.numpy as jnp
import numpy as np

import jgnnmi
from jgnnmi.methods import EdgePrivateGAP, Query, Training, prepare_training
from jgnnmi.privacy import Budget, compose, not_covered

EPSILONS = (0.5, 4.0, 32.0)

graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=1000))
method = EdgePrivateGAP(classes=graph.num_classes, hops=2)
is_trained = np.random.default_rng(0).random(graph.num_nodes) < 0.75

# On the host: the noise for each budget, and keys. Without a seed they come from the system.
runs, queries, guarantees = zip(
    *(
        prepare_training(method, graph, is_trained, budget=Budget(epsilon, delta=1e-5), seed=0)
        for epsilon in EPSILONS
    ),
    strict=True,
)


def stacked(trees: tuple) -> Training | Query:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


@jax.jit
@jax.vmap
def fit_and_predict(run: Training, query: Query) -> jax.Array:
    fitted = method.fit(run)
    # The cache holds the noisy sums that training made, so this answer costs nothing more.
    return method.predict(fitted.weights, query, fitted.cache)


logits = fit_and_predict(stacked(runs), stacked(queries))[:, : graph.num_nodes]

for own, guarantee in zip(logits, guarantees, strict=True):
    accuracy = (own.argmax(axis=1) == graph.labels)[~is_trained].mean()
    print(
        f"epsilon {guarantee.epsilon:.3g}: noise {guarantee.noise_multiplier:.2f}, "
        f"test accuracy {accuracy:.3f}, with a later query {guarantee.after_queries(1).epsilon:.3g}"
    )
print(f"all three models together: epsilon {compose(guarantees).epsilon:.3g}")
print(*not_covered(guarantees[0]), sep="\n")
