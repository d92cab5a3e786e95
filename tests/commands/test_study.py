"""`study`: its grid, its seeds, and the settings that it refuses."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import (
    dense,
    heeded,
    quick_study,
)

import jgnnmi
from jgnnmi import InputError, StudyConfig
from jgnnmi.results.tables import CELL, FIGURES, summarise_study


@pytest.fixture(scope="module")
def grid(small):
    return quick_study(small, models="sage,gcn", seeds=2)


def test_a_row_a_run_and_a_row_a_cell(grid):
    assert (len(grid.summary), len(grid.runs)) == (2 * 2 * 3, 2 * 2 * 3 * 2 * 2 * 2)
    assert list(grid.summary.columns[:8]) == [name for name in CELL if name != "variant"]
    assert grid.summary[[*FIGURES, "null_advantage"]].notna().all().all()
    assert grid.summary["synthetic"].all()
    assert (grid.runs.groupby(["split", "seed", "model"])["train_acc"].mean() > 0.6).all()
    assert not grid.summary["tpr_at_1pct_resolved"].any()


def test_the_split_is_the_unit_of_an_interval(grid):
    cell = "model == 'gcn' and sampler == 'random' and edge_access == 'orig'"
    by_split = grid.runs.query(cell).groupby("split")["gap"].mean()
    row = grid.summary.query(cell).iloc[0]
    low = scipy.stats.ttest_1samp(by_split, 0).confidence_interval().low
    assert (row["gap"], row["gap_std"], row["gap_low"]) == pytest.approx(
        (by_split.mean(), by_split.std(), low)
    )


def test_a_cell_does_not_depend_on_the_rest_of_the_grid(small, grid):
    alone = quick_study(
        small,
        models="gcn",
        samplers="snowball",
        edge_access="no_graph",
        seeds=2,
        degree_control=True,
    )
    pd.testing.assert_frame_equal(
        alone.summary.head(1), grid.summary.tail(1).reset_index(drop=True), check_exact=True
    )
    assert alone.summary["attack"].tolist() == ["mlp", "degree"]


def test_the_seed_decides_the_summary(small, tmp_path):
    for name, seed in [("first", 0), ("again", 0), ("other", 1)]:
        quick_study(small, tmp_path / name, seed=seed)
    first, again, other = (
        (tmp_path / name / "summary.csv").read_bytes() for name in ("first", "again", "other")
    )
    assert first == again != other


@pytest.mark.parametrize("model", ["gcn", "sage", "gat"])
def test_a_vmapped_jraph_study_agrees_with_csr(small, model):
    csr, vmapped = (
        quick_study(
            small,
            models=model,
            samplers="snowball",
            splits=3,
            **heeded(model, heads=2),
            **execution,
        ).runs
        for execution in ({"kernels": "on"}, {"kernels": "off", "chunk_size": 2})
    )
    # One node's rank among twenty moves a figure by at most this much.
    pd.testing.assert_frame_equal(csr, vmapped, atol=0.051)
    assert (csr[list(FIGURES)] - vmapped[list(FIGURES)]).abs().mean().max() < 0.005


def test_a_model_without_edges_is_the_same_on_every_query_graph(small):
    summary = quick_study(small, models="mlp", samplers="random").summary
    assert summary["test_acc"].nunique() == 1


def test_the_transductive_setting_is_a_cell_of_its_own(small):
    summary = quick_study(small, setting="inductive,transductive", samplers="random").summary
    inductive, transductive = (cells for _, cells in summary.groupby("setting"))
    assert inductive["train_degree"].tolist() == transductive["train_degree"].tolist()
    assert inductive["train_acc"].tolist() != transductive["train_acc"].tolist()


def test_no_edges_a_tiny_class_and_unlabelled_nodes(small):
    labels = np.concatenate([[3, 3], [-1] * 48, small.labels[50:]])
    graph = jgnnmi.Graph(features=dense(small.features), labels=labels, edges=[])
    with pytest.warns(UserWarning, match="2 of 2 splits have 16.0% of the nodes"):
        results = quick_study(graph)
    assert results.summary["train_share"].tolist() == [0.5] * 3 + [0.16] * 3
    assert results.summary["advantage"].notna().all()
    assert set(results.runs.eval("scored_members + scored_non_members")) == {31}
    assert "ran dry" in results.notes[0]
    restarted = quick_study(graph, samplers="snowball", snowball_restart=True)
    assert (set(restarted.summary["train_share"]), restarted.notes) == ({0.5}, ())


@pytest.mark.parametrize("learning_rate", [1e4, 1e30])
def test_diverged_runs_are_reported(small, learning_rate):
    with pytest.warns(UserWarning, match="12 of 12 runs diverged"):
        results = quick_study(small, samplers="random", learning_rate=learning_rate)
    assert results.summary[["runs", "diverged"]].to_numpy().tolist() == [[0, 4]] * 3
    assert results.summary[list(FIGURES)].isna().all().all()


def test_a_diverged_run_is_in_no_mean(grid):
    runs = grid.runs.assign(diverged=grid.runs["split"] == 0)
    runs = runs.assign(variant="")
    summary, expected = summarise_study(runs), summarise_study(runs[runs["split"] == 1])
    pd.testing.assert_frame_equal(summary[list(FIGURES)], expected[list(FIGURES)])
    assert set(summary["diverged"]) == set(summary["runs"]) == {4}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"models": "gcn,gim"},
            "unknown model 'gim'; the known ones are gcn, sage, gat, gin, lightgcn",
        ),
        ({"samplers": ["walk"]}, "random, snowball"),
        ({"edge_access": "some"}, "orig, all_edges, no_graph"),
        ({"models": ()}, "at least one"),
        ({"train_fractions": (0.5, 1)}, "both members and non-members"),
        ({"train_fractions": float("nan")}, "train_fractions must be"),
        ({"train_fractions": 0.001}, "leaves no members"),
        ({"train_fractions": 0.99}, "2 non-members"),
        ({"train_fractions": (0.5, 0.1)}, "30 seeds.*only 20 members"),
        ({"splits": 0}, "splits must be from 1"),
        ({"epochs": 2.5}, "whole number"),
        ({"dropout": 1}, "dropout must be"),
        ({"learning_rate": -1}, "learning_rate must be"),
    ],
)
def test_bad_settings_fail_before_any_training(small, tmp_path, monkeypatch, settings, message):
    monkeypatch.setattr("jgnnmi.engine.targets.stream", pytest.fail)
    with pytest.raises(InputError, match=message):
        quick_study(small, tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_one_class_is_refused(small):
    with pytest.raises(InputError, match="two classes"):
        jgnnmi.study(dataclasses.replace(small, labels=np.zeros(200)))


def test_settings_have_one_canonical_form():
    typed = StudyConfig(models=" GCN, gat,gcn,", train_fractions="0.10", splits="3")
    assert typed == StudyConfig(models=["gcn", "gat"], train_fractions=0.1, splits=np.int64(3))
