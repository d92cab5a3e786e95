"""The published study (arXiv 2601.17130v1) beside ours, cell by cell."""

import importlib.resources
import os
from pathlib import Path

import numpy as np
import pandas as pd

from jgnnmi.commands.study import StudyConfig, plan_study
from jgnnmi.data.load import load
from jgnnmi.engine.configs import (
    MOST_RUNS,
    PUBLISHED_SAMPLERS,
    Sweeping,
    executed_as_configured,
)
from jgnnmi.engine.driver import run
from jgnnmi.engine.progress import NewBar
from jgnnmi.engine.results_folder import Pieces, run_in_folder
from jgnnmi.metrics.accuracy import performance_gap
from jgnnmi.options import number, one_of, option, path, several, whole
from jgnnmi.results.tables import Results

COMPARED = ("train_acc", "test_acc", "gap", "advantage")

_DATASETS = ("cora", "chameleon", "pubmed")
_MODELS = ("gcn", "sage", "gat")
_FRACTIONS = (0.1, 0.5)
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


class ReproduceConfig(Sweeping):
    """Which of the published cells to run. The defaults are all 108."""

    datasets: tuple[str, ...] = option(
        _DATASETS, several(one_of("published dataset", _DATASETS)), "graphs"
    )
    data_dir: str | None = option(None, path, "where named sets lie (default: JGNNMI_DATA_DIR)")
    models: tuple[str, ...] = option(
        _MODELS, several(one_of("published model", _MODELS)), "targets"
    )
    samplers: tuple[str, ...] = option(
        PUBLISHED_SAMPLERS, several(one_of("published sampler", PUBLISHED_SAMPLERS)), "samplers"
    )
    train_fractions: tuple[float, ...] = option(
        _FRACTIONS,
        several(number(lambda share: share in _FRACTIONS, "0.1 or 0.5, as published")),
        "shares of the nodes that are members",
    )
    splits: int = option(5, whole(1, MOST_RUNS), "training graphs drawn for each cell")


@executed_as_configured
def reproduce(
    config: ReproduceConfig | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Runs the published protocol, and sets each cell beside the published one.

    Besides a study's tables, there are `degrees`, the paper's Table II beside ours; `agreement`,
    the mean and largest absolute difference of each figure; and `controls`, the degree control's
    cells. `out` and `progress` are as in `study`.
    """
    config = config or ReproduceConfig()
    protocol = StudyConfig(
        **{k: v for k, v in config.given().items() if k not in ("datasets", "data_dir")},
        attacks=("mlp",),
    )
    graphs = [load(name, config.data_dir) for name in config.datasets]
    plans = [plan_study(graph, protocol, with_risk=False) for graph in graphs]
    data_dir = config.data_dir and Path(config.data_dir).expanduser().resolve()

    def work(pieces: Pieces, new_bar: NewBar) -> Results:
        return beside_published([run(plan, pieces, new_bar) for plan in plans])

    flags = {"data_dir": data_dir}
    return run_in_folder(out, "reproduce", config, work, graphs, flags, progress=progress)


def beside_published(studies: list[Results]) -> Results:
    joined = {
        name: pd.concat((s.tables[name] for s in studies if name in s.tables), ignore_index=True)
        for name in dict.fromkeys(name for study in studies for name in study.tables)
    }
    joined["settings"] = studies[0].tables["settings"]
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
    ].merge(_published("degrees.csv", _SPLIT), on=_SPLIT)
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
    notes = [note for study in studies for note in study.notes]
    notes += [f"erratum '{n}': {text}" for n, (_, text) in _ERRATA.items() if concerned[n].any()]
    return Results(tables, tuple(notes))


def _published_cells() -> pd.DataFrame:
    cells = _published("cells.csv", _CELL)
    cells["printed_gap"] = cells["published_gap"]
    misprinted = cells[cells["sampler"] == "snowball"]
    cells.loc[misprinted.index, "published_gap"] = list(
        map(performance_gap, misprinted["published_train_acc"], misprinted["published_test_acc"])
    )
    cells.loc[misprinted.index, "published_gap_std"] = np.nan
    return cells


def _published(file: str, keys: list[str]) -> pd.DataFrame:
    with (importlib.resources.files("jgnnmi.commands") / "published" / file).open() as text:
        table = pd.read_csv(text, comment="#")
    return table.set_index(keys).add_prefix("published_").reset_index()
