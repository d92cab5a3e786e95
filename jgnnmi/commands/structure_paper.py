"""The published study (arXiv 2601.17130v1) beside ours, cell by cell."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.commands.published import published
from jgnnmi.commands.study import StudyConfig, plan_study
from jgnnmi.data.graph import Graph
from jgnnmi.engine.configs import PUBLISHED_SAMPLERS
from jgnnmi.engine.driver import Plan
from jgnnmi.metrics.accuracy import performance_gap
from jgnnmi.results.tables import Results, joined_tables

COMPARED = ("train_acc", "test_acc", "gap", "advantage")

CHOICES = {
    "datasets": ("cora", "chameleon", "pubmed"),
    "models": ("gcn", "sage", "gat"),
    "samplers": PUBLISHED_SAMPLERS,
    "train_fractions": (0.1, 0.5),
}
DEFAULTS = CHOICES | {"splits": 5}

_SPLIT = ["dataset", "train_fraction", "sampler"]
_CELL = [*_SPLIT, "model", "edge_access"]

# For each erratum: its name in the `errata` column, the cells that it concerns, and its text.
_ERRATA: dict[str, tuple[dict[str, object], str]] = {
    "gap": (
        {"sampler": "snowball"},
        "the paper's snowball gaps (Tables IX to XIV) repeat its random ones, so published_gap is "
        "derived there from its accuracies; printed_gap is the figure as printed",
    ),
    "share": (
        {"sampler": "snowball", "dataset": "pubmed", "train_fraction": 0.5},
        "snowball for 50% of PubMed runs dry near 39% of the nodes; the mean degree in the paper's "
        "Table II shows that its own samples did too",
    ),
    "advantage": (
        dict(zip(_CELL, ("cora", 0.5, "snowball", "gcn", "orig"), strict=True)),
        "for Cora, 50%, snowball, GCN and orig the paper prints 0.31, which its protocol does not "
        "give; the cell is compared as printed",
    ),
}


def plan(name: str, graph: Graph, given: Mapping[str, Any]) -> Plan:
    return plan_study(graph, StudyConfig(**given, attacks=("mlp",)), with_risk=False)


def beside_published(studies: Mapping[str, Results]) -> Results:
    joined = joined_tables(studies.values())
    cells, runs = joined["summary"], joined["runs"]
    summary = cells[cells["attack"] == "mlp"].merge(_published_cells(), on=_CELL)
    differences = pd.DataFrame(
        {figure: summary[figure] - summary[f"published_{figure}"] for figure in COMPARED}
    )
    concerned = pd.DataFrame(
        {
            name: (summary[list(where)] == pd.Series(where)).all(axis=1)
            for name, (where, _) in _ERRATA.items()
        }
    )
    errata = concerned.apply(lambda row: " ".join(row.index[row]), axis=1).rename("errata")

    degrees = summary.drop_duplicates(_SPLIT)[
        [*_SPLIT, "train_share", "train_degree", "train_degree_std"]
    ].merge(published("degrees.csv", _SPLIT), on=_SPLIT)
    agreement = pd.DataFrame(
        {
            "figure": COMPARED,
            "cells": differences.count().to_numpy(),
            "mean_absolute_difference": differences.abs().mean().to_numpy(),
            "largest_absolute_difference": differences.abs().max().to_numpy(),
        }
    )
    tables = joined | {
        "summary": pd.concat([summary, differences.add_suffix("_difference"), errata], axis=1),
        "runs": runs[runs["attack"] == "mlp"].reset_index(drop=True),
        "controls": cells[cells["attack"] != "mlp"].reset_index(drop=True),
        "degrees": degrees,
        "agreement": agreement,
    }
    notes = [note for study in studies.values() for note in study.notes]
    notes += [f"erratum '{n}': {text}" for n, (_, text) in _ERRATA.items() if concerned[n].any()]
    return Results(tables, tuple(notes))


def _published_cells() -> pd.DataFrame:
    cells = published("cells.csv", _CELL)
    cells["printed_gap"] = cells["published_gap"]
    misprinted = cells[cells["sampler"] == "snowball"]
    cells.loc[misprinted.index, "published_gap"] = list(
        map(performance_gap, misprinted["published_train_acc"], misprinted["published_test_acc"])
    )
    cells.loc[misprinted.index, "published_gap_std"] = np.nan
    return cells
