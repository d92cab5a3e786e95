"""A whole membership trial as one program, over seeds and weight decays.

Members are drawn, a GCN is trained on their subgraph and queried on the whole graph, and the MLP
attacker is trained and scored, with no call to the host.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jraph import GraphsTuple

import jgnnmi
from jgnnmi.attacks import MLPAttack
from jgnnmi.splits import induced_subgraph, random_members
from jgnnmi.training import Run

SEEDS, WEIGHT_DECAYS = 3, (0.0, 5e-4, 5e-2)

demo = jgnnmi.generate(jgnnmi.DemoConfig(nodes=600))
model = jgnnmi.nn.GCN(demo.num_classes, hidden=32)


def trial(key: jax.Array, weight_decay: float, graph: GraphsTuple, labels: jax.Array) -> jax.Array:
    member_key, train_key, order_key, attack_key = jax.random.split(key, 4)
    nodes = len(labels)
    members = random_members(member_key, nodes, nodes // 2)

    run = Run(model, epochs=100, weight_decay=weight_decay)
    trained = run(train_key, induced_subgraph(graph, members), jnp.where(members, labels, -1))
    logits = run.predict(trained.params, graph)

    # The attacker knows the membership of four nodes in five, and is scored on the others.
    known, scored = jnp.split(jax.random.permutation(order_key, nodes), [nodes * 4 // 5])
    scores = MLPAttack(epochs=50)(attack_key, logits, labels, known, members[known])
    return jgnnmi.metrics.auc(scores[scored], members[scored])


trials = jax.jit(jax.vmap(trial, in_axes=(0, 0, None, None)))

# Each weight decay gets the same seeds, so the comparison is paired.
seeds, decays = np.meshgrid(np.arange(SEEDS), WEIGHT_DECAYS)
keys = jax.vmap(jax.random.key)(seeds.ravel())
arguments = keys, decays.ravel(), jgnnmi.nn.to_jraph(demo, "jraph"), demo.labels

for decay, aucs in zip(WEIGHT_DECAYS, trials(*arguments).reshape(decays.shape), strict=True):
    print(f"weight decay {decay:g}: AUC {aucs.mean():.3f}")

for platform in ("cuda", "tpu"):
    program = trials.trace(*arguments).lower(lowering_platforms=(platform,)).as_text()
    print(f"lowered for {platform}: {program.count('callback')} calls to the host")
