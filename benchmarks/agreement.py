"""Every method and attack on small generated graphs, against the figures that a CPU gave.

`python -m benchmarks.agreement` stores those anew, which a change to a method or an attack needs.
"""

import dataclasses
import functools
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import jgnnmi
from jgnnmi.attacks import ATTACKS, GBASE, AveragedAttack, GuidedAttack, LabelOnlyAttack
from jgnnmi.devices import accelerated
from jgnnmi.engine.configs import METHOD_SETTINGS
from jgnnmi.methods import METHODS

STORED = Path(__file__).with_name("cpu_figures.json")
# On a CPU the two paths differ by a tenth of this. The rest is room for a device's precision.
TOLERANCE = 0.03

Figures = dict[str, float]

# Short trainings, which do not yet amplify rounding. A bias before batch norm has no gradient but
# rounding, which Adam would turn into whole steps, so a decay gives it one.
_QUICK = {"hidden": 8, "epochs": 5, "weight_decay": 1e-3, "report": False, "accountant": "rdp"}
_NAMES = ("setting", "train_fraction", "edge_access", "attack", "signal", "member")
_FIGURES = ("test_acc", "auc", "mean")


@functools.cache
def _graph(kind: str) -> jgnnmi.Graph:
    """An accelerator multiplies all of `dense` as dense matrices, and none of `sparse`."""
    if kind == "graphs":
        rows, starts = _graph("dense"), np.arange(0, 600, 2)
        parts = {"edges": np.c_[starts, starts + 1], "graph_of_node": np.arange(600) // 2}
        return jgnnmi.GraphSet.of(
            features=rows.features[parts["graph_of_node"]], labels=rows.labels, **parts
        )
    if kind == "sparse":
        graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=1200, classes=3, mean_degree=2))
        words = 300 * graph.labels + np.random.default_rng(0).integers(300, size=1200)
        entries = np.full(1200, 50, np.float32), (np.arange(1200), words)
        return jgnnmi.Graph(
            features=scipy.sparse.csr_array(entries), labels=graph.labels, edges=graph.edges
        )
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=300, classes=3, features=60))
    return dataclasses.replace(graph, features=graph.features * (1e3 if kind == "large" else 1))


def _figures(results: jgnnmi.Results) -> Figures:
    found = {}
    for name in {"summary", "signals"} & set(results.tables):
        for row in results.tables[name].to_dict("records"):
            if row.get("signal", "log_odds").startswith("log_odds"):
                cell = " ".join(str(row[k]) for k in (*_NAMES, "blind_of") if row.get(k, "") != "")
                found |= {f"{cell} {k}".strip(): round(row[k], 4) for k in _FIGURES if k in row}
    # A task without classes has no accuracy.
    return {k: v for k, v in sorted(found.items()) if not (k.endswith("test_acc") and np.isnan(v))}


def _study(graph: str, **settings: Any) -> Figures:
    usual = {"samplers": "random", "splits": 2, "attacks": "loss", "edge_access": "all_edges"}
    own = METHODS[settings.get("models", "gcn")].settings()
    quick = {k: v for k, v in _QUICK.items() if k in own or k not in METHOD_SETTINGS}
    config = jgnnmi.StudyConfig(**quick | usual | settings, degree_control=False, attack_splits=1)
    return _figures(jgnnmi.study(_graph(graph), config, progress=False))


def _links(graph: str, model: str) -> Figures:
    attacks = "posterior", "influence"
    config = jgnnmi.LinkConfig(**_QUICK, models=model, attacks=attacks, repeats=2, probed_edges=20)
    return _figures(jgnnmi.infer_links(_graph(graph), config, progress=False))


_SHORT = {
    "gbase": GBASE(masks=1),
    "label_only": LabelOnlyAttack(queries=16),
    "averaged": AveragedAttack(repeats=2),
}
# `guided` has a case of its own. The others differ from another only on the host.
_ELSEWHERE = ("guided", "stand_in", "gbase_informed", "popularity", "size")
_ATTACKS = [_SHORT.get(name, name) for name in (*ATTACKS, "blind") if name not in _ELSEWHERE]
CASES: dict[str, Callable[[], Figures]] = {
    **{name: functools.partial(_study, "dense", models=name) for name in METHODS},
    "gin": functools.partial(_study, "graphs", models="gin"),
    "lightgcn": functools.partial(_study, "dense", models="lightgcn", task="link_prediction"),
    "link encoder": functools.partial(_study, "dense", task="link_prediction"),
    **{
        f"{name}, sparse": functools.partial(_study, "sparse", models=name)
        for name in ("gcn", "sage", "gat", "gap_edp")
    },
    "few members": functools.partial(_study, "dense", samplers="snowball", train_fractions=0.2),
    "scaled features": functools.partial(_study, "large", setting="inductive,transductive"),
    "every attack": functools.partial(
        _study, "dense", attacks=_ATTACKS, shadows=4, epochs=30, attack_epochs=5
    ),
    "guided": functools.partial(
        _study, "dense", attacks=GuidedAttack(rounds=1), shadows=16, epochs=30
    ),
    "links": functools.partial(_links, "dense", "gap_edp"),
    "links, sparse": functools.partial(_links, "sparse", "gcn"),
}


def figures_of(case: str) -> Figures:
    with warnings.catch_warnings(action="ignore"):  # that these targets learn little
        return CASES[case]()


def differences(case: str) -> Figures:
    """From each stored figure. One that is missing on either side differs by NaN."""
    found, stored = figures_of(case), json.loads(STORED.read_text())[case]
    return {
        name: abs(found.get(name, np.nan) - stored.get(name, np.nan)) for name in found | stored
    }


if __name__ == "__main__":
    assert not accelerated(), "these are a CPU's figures; set JAX_PLATFORMS=cpu"
    STORED.write_text(json.dumps({case: figures_of(case) for case in CASES}, indent=1) + "\n")
