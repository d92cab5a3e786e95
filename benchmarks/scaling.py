"""How time and memory grow with the graph and with the runs, on generated graphs."""

import functools
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

import jgnnmi
from benchmarks import ours
from benchmarks.measuring import Measured, Pair, chosen_rows, in_new_process, middle_round, timed
from jgnnmi.attacks.ridge import ridge_weights
from jgnnmi.privacy.edge_weights import solved_scales

LARGEST = 1_800_000


def _middle_of_three(work: Callable[[], Any]) -> tuple[float, Any]:
    """The smaller side takes a second or two, which a shared machine can move by a quarter."""
    return sorted((timed(work) for _ in range(3)), key=lambda each: each[0])[1]


def study(nodes: int, seeds: int) -> Measured:
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=nodes))
    config = jgnnmi.StudyConfig(attacks="mlp", samplers="random", splits=2, seeds=seeds)
    jgnnmi.study(graph, jgnnmi.StudyConfig(attacks="mlp", samplers="random", splits=2))
    seconds, results = _middle_of_three(lambda: jgnnmi.study(graph, config))
    return Measured(seconds, results.summary["test_acc"].mean())


def private_training(nodes: int, repeats: int) -> Measured:
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=nodes, features=100, mean_degree=45))
    jgnnmi.train(graph, jgnnmi.TrainConfig(repeats=1))
    config = jgnnmi.TrainConfig(repeats=repeats)
    seconds, results = _middle_of_three(lambda: jgnnmi.train(graph, config))
    return Measured(seconds, results.summary["test_acc"].item())


def links(nodes: int) -> Measured:
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=nodes))
    config = jgnnmi.LinkConfig(repeats=1)
    jgnnmi.infer_links(graph, config)
    return Measured(_middle_of_three(lambda: jgnnmi.infer_links(graph, config))[0])


def _linear_logits(graph: jgnnmi.Graph, members: np.ndarray) -> np.ndarray:
    """Those of a linear model on two hops, for each mask of members."""
    labels, itself = (
        np.eye(graph.num_classes)[graph.labels],
        scipy.sparse.eye_array(graph.num_nodes),
    )
    hop = (graph.adjacency + itself) / (1 + graph.adjacency.sum(1))[:, None]
    fitted = (ridge_weights(graph.features[own], labels[own], 1.0) for own in members)
    return np.array([5 * hop @ (hop @ (graph.features @ weights)) for weights in fitted], "f4")


def audit(nodes: int) -> Measured:
    """A default audit of saved logits, with 8 saved shadows."""
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=nodes))
    members = np.random.default_rng(0).random((9, nodes)) < 0.5
    logits = _linear_logits(graph, members)
    given = {"shadow_logits": logits[1:], "shadow_members": members[1:]}
    seconds, results = timed(lambda: jgnnmi.audit(graph, members[0], logits[0], **given))
    assert {"learned", "stand_in"} <= set(results.summary["attack"])
    return Measured(seconds)


def recommending(edges: int) -> Measured:
    """A whole default study of one LightGCN, with ten times the users and items too."""
    rng, users = np.random.default_rng(0), edges // 40
    people = rng.integers(users, size=edges)
    items = (people // 25 * 25 + rng.zipf(1.3, edges)) % users  # neighbours have like tastes
    graph = jgnnmi.load_interactions({"user": people, "item": items})
    config = jgnnmi.StudyConfig(models="lightgcn", splits=1, edge_access="orig", epochs=30)
    return Measured(timed(lambda: jgnnmi.study(graph, config))[0])


def molecules(graphs: int) -> Measured:
    """A whole default study of one GIN, on chains of 30 nodes."""
    rng, nodes = np.random.default_rng(0), np.arange(30 * graphs)
    kinds, starts = rng.integers(8, size=len(nodes)), nodes[nodes % 30 < 29]
    data = jgnnmi.GraphSet.of(
        features=np.eye(8)[kinds],
        edges=np.c_[starts, starts + 1],
        graph_of_node=nodes // 30,
        labels=kinds.reshape(-1, 30).mean(axis=1) > 3.5,
    )
    config = jgnnmi.StudyConfig(models="gin", splits=1, epochs=10)
    return Measured(timed(lambda: jgnnmi.study(data, config))[0])


def balancing(nodes: int) -> Measured:
    """Its peak is what the solver itself allocates."""
    adjacency = jgnnmi.generate(
        jgnnmi.DemoConfig(nodes=nodes, features=8, mean_degree=45)
    ).adjacency
    seconds, _ = _middle_of_three(lambda: solved_scales(adjacency, 60))
    tracemalloc.start()
    solved_scales(adjacency, 60)
    return Measured(seconds, gigabytes=tracemalloc.get_traced_memory()[1] / 1e9)


def attack(name: str) -> Measured:
    """Ten Cora targets, as a whole command with nothing compiled yet."""
    flags = ["--dataset=cora", "--samplers=random", "--splits=10", "--edge_access=all_edges"]
    command = [sys.executable, "-m", "jgnnmi", "study", *flags, f"--attacks={name}"]
    with tempfile.TemporaryDirectory() as folder:
        cold = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/compiled"}
        run = functools.partial(subprocess.run, env=cold, check=True, capture_output=True)
        return Measured(timed(lambda: run([*command, f"--out={folder}/out"]))[0])


def guiding(whole: bool) -> Measured:
    """One Cora target under `guided`, warm; or else only the training of as many shadows."""
    graph, cell = jgnnmi.load("cora"), {"samplers": "random", "edge_access": "all_edges"}
    config = jgnnmi.StudyConfig(**cell, splits=1, attacks="guided")
    splits = ours.splits_of(graph, 0.5, "random", 128)

    def work() -> Any:
        return jgnnmi.study(graph, config) if whole else ours.train_targets(graph, "gcn", splits)

    work()
    return Measured(timed(work)[0])


def largest(kernels: str, nodes: int = LARGEST, model: str = "gap_edp") -> Measured:
    """The size of GAP's Amazon, with dense features as there."""
    shape = jgnnmi.DemoConfig(nodes=nodes, classes=10, features=100, mean_degree=45.05)
    graph = jgnnmi.generate(shape)
    features = graph.features.toarray() + 0.01
    graph = jgnnmi.Graph(features=features, labels=graph.labels, edges=graph.edges)
    del features
    assert 2 * len(graph.edges) >= 45 * nodes or nodes < LARGEST
    config = jgnnmi.TrainConfig(models=model, repeats=1, kernels=kernels)
    seconds, results = timed(lambda: jgnnmi.train(graph, config))
    return Measured(seconds, results.summary["test_acc"].item())


_GROWTH = {
    "study, 2,000 to 20,000 nodes": ("study", (2_000, 1), (20_000, 1)),
    "study, 10 to 100 targets": ("study", (1_500, 5), (1_500, 50)),
    "links, 2,000 to 20,000 nodes": ("links", (2_000,), (20_000,)),
    "links, 10,000 to 100,000 nodes": ("links", (10_000,), (100_000,)),
    "audit, 100,000 to 1,000,000 nodes": ("audit", (100_000,), (1_000_000,)),
    "lightgcn, 100,000 to 1,000,000 interactions": ("recommending", (100_000,), (1_000_000,)),
    "gin, 4,000 to 40,000 graphs": ("molecules", (4_000,), (40_000,)),
    "gap_edp, 20,000 to 200,000 nodes": ("private_training", (20_000, 2), (200_000, 2)),
    "gap_edp, 4 to 40 repeats": ("private_training", (20_000, 4), (20_000, 40)),
    "balanced weights, 0.9 to 9 million directed edges": ("balancing", (20_000,), (200_000,)),
    "128 Cora shadows to a whole target of `guided`": ("guiding", (False,), (True,)),
    "ten Cora targets, `loss` to `learned`": ("attack", ("loss",), ("learned",)),
}


def main(wanted: Callable[[str], bool], rounds: int) -> None:
    measured: dict[str, list[Pair]] = {name: [] for name in _GROWTH if wanted(name)}
    for name in list(measured) * rounds:
        work, *sizes = _GROWTH[name]
        few, many = (in_new_process(f"scaling.{work}", *size) for size in sizes)
        measured[name].append((few, many))
    print("| Work | Seconds | Times the time | Peak GB | Times the memory |")
    print("| --- " * 5 + "|")
    for name, pairs in measured.items():
        (few, many), ratios = middle_round(pairs)
        print(
            f"| {name} | {few.seconds:.1f} to {many.seconds:.1f} | {ratios} "
            f"| {few.gigabytes:.2f} to {many.gigabytes:.2f} "
            f"| {many.gigabytes / few.gigabytes:.2f} |",
            flush=True,
        )
    for model, kernels in (("gap_edp", "on"), ("gap_edp", "off"), ("votes_ndp", "on")):
        if wanted(name := f"{model} on 1.8 million nodes and 81 million edges, kernels {kernels}"):
            run = in_new_process("scaling.largest", kernels, LARGEST, model)
            print(f"\n{name}: {run.seconds:.0f} s, {run.gigabytes:.1f} GB, {run.accuracy:.1%}")


if __name__ == "__main__":
    main(*chosen_rows(__doc__))
