"""The study's whole protocol as one program, over splits and seeds.

Both samplers draw members, a GCN is trained on each training graph and asked on the three query
graphs, and the MLP attacker is trained and scored, with no call to the host.
"""

import jax
import jax.numpy as jnp
import pandas as pd
from jraph import GraphsTuple

import jgnnmi
from jgnnmi import splits
from jgnnmi.attacks import MLPAttack
from jgnnmi.training import Run

SPLITS, SEEDS = 10, 2
SAMPLERS, QUERY_GRAPHS = ("random", "snowball"), ("orig", "all_edges", "no_graph")
FIGURES = ("test_acc", "auc", "advantage")

demo = jgnnmi.generate(jgnnmi.DemoConfig(nodes=600, classes=3, features=200))
run, attack = Run(jgnnmi.nn.GCN(demo.num_classes, hidden=16), epochs=50), MLPAttack(epochs=30)


def trial(split_key: jax.Array, seed_key: jax.Array, graph: GraphsTuple, labels: jax.Array) -> dict:
    """Each figure, with an axis for the samplers and one for the query graphs."""
    member_key, part_key = jax.random.split(split_key)
    train_key, attack_key = jax.random.split(seed_key)

    def on_split(split: splits.SplitMasks) -> dict:
        members = split.members
        taught = jnp.where(members, labels, -1)
        trained = run(train_key, splits.training_graph(graph, split), taught)
        known, scored = splits.attacker_split(part_key, members)

        def attacked(logits: jax.Array) -> dict:
            scores = attack(attack_key, logits, labels, known, members[known])[scored]
            return {
                "test_acc": jnp.mean(logits.argmax(axis=1) == labels, where=~members),
                "auc": jgnnmi.metrics.auc(scores, members[scored]),
                "advantage": jgnnmi.metrics.advantage(scores, members[scored]),
            }

        queries = (splits.query_graph(graph, split, name) for name in QUERY_GRAPHS)
        return jax.vmap(attacked)(jnp.stack([run.predict(trained.params, q) for q in queries]))

    half = len(labels) // 2
    drawn = (
        splits.random_split(member_key, graph, half),
        splits.snowball_split(member_key, graph, labels, half),
    )
    return jax.vmap(on_split)(jax.tree.map(lambda *masks: jnp.stack(masks), *drawn))


trials = jax.vmap(trial, in_axes=(0, 0, None, None))
arguments = (
    jnp.repeat(jax.random.split(jax.random.key(0), SPLITS), SEEDS),
    jax.random.split(jax.random.key(1), SPLITS * SEEDS),
    jgnnmi.nn.to_jraph(demo),
    demo.labels,
)

if __name__ == "__main__":
    traced = jax.jit(trials).trace(*arguments)
    found = traced.lower().compile()(*arguments)
    cells = pd.MultiIndex.from_product([SAMPLERS, QUERY_GRAPHS], names=["sampler", "edge_access"])
    means = pd.DataFrame({name: found[name].mean(axis=0).ravel() for name in FIGURES}, cells)
    print(means.round(3))
    for platform in ("cuda", "tpu"):
        program = traced.lower(lowering_platforms=(platform,)).as_text()
        print(f"lowered for {platform}: {program.count('callback')} calls to the host")
