"""GAP's own `fit` and `predict`, under your `vmap` over splits and epsilons."""

import jax
import numpy as np

import jgnnmi
from jgnnmi.methods import EdgePrivateGAP, Query, Training, prepare_trainings
from jgnnmi.privacy import Budget, compose, not_covered

EPSILONS = (0.5, 4.0, 32.0)

graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=1000))
method = EdgePrivateGAP(classes=graph.num_classes, hops=2)
is_trained = np.random.default_rng(0).random((len(EPSILONS), graph.num_nodes)) < 0.75

# On the host: the noise for each budget, and keys. Without seeds they come from the system.
budgets = [Budget(epsilon, delta=1e-5) for epsilon in EPSILONS]
runs = prepare_trainings(method, graph, is_trained, budgets=budgets, seeds=0)
guarantees = runs.guarantees


def fit_and_predict(run: Training, query: Query) -> jax.Array:
    fitted = method.fit(run)
    # The cache holds the noisy sums that training made, so this answer costs nothing more.
    return method.predict(fitted.weights, query, fitted.cache)


# `in_axes` leaves the graph unmapped, so all the runs share one copy.
logits = jax.jit(jax.vmap(fit_and_predict, runs.in_axes))(runs.training, runs.first_query)

for own, trained, guarantee in zip(logits, is_trained, guarantees, strict=True):
    accuracy = (own[: graph.num_nodes].argmax(axis=1) == graph.labels)[~trained].mean()
    print(
        f"epsilon {guarantee.epsilon:.3g}: noise {guarantee.noise_multiplier:.2f}, "
        f"test accuracy {accuracy:.3f}, with a later query {guarantee.after_queries(1).epsilon:.3g}"
    )
print(f"all three models together: epsilon {compose(guarantees).epsilon:.3g}")
print(*not_covered(guarantees[0]), sep="\n")
