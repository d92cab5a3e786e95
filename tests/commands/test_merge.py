"""Several results as one."""

import re

import pandas as pd
import pytest
from helpers import (
    LIGHT_GAP,
    STORED,
    assert_legible,
    quick_study,
)
from matplotlib.text import Text

import jgnnmi
from jgnnmi import InputError, TrainConfig, merge_results, report

STUDY = {"samplers": "random", "edge_access": "all_edges", "attacks": "loss"}
DECAYS = (0.0, 0.05)


@pytest.fixture(scope="module")
def apart(small):
    return [quick_study(small, **STUDY, weight_decay=decay) for decay in DECAYS]


def texts(figure):
    assert_legible(figure)
    return " ".join(text.get_text() for text in figure.findobj(Text))


def test_merged_results_gain_the_settings_that_differ(apart, tmp_path):
    merged = merge_results(apart, out=tmp_path)
    expected = pd.concat([part.summary for part in apart], ignore_index=True)
    assert merged.summary["weight_decay"].tolist() == list(DECAYS)
    pd.testing.assert_series_equal(merged.summary["auc"], expected["auc"])
    pd.testing.assert_frame_equal(jgnnmi.load_results(tmp_path).runs, merged.runs)
    for plot in (report.plot_advantage, report.plot_gap, report.plot_roc, report.plot_log_odds):
        assert re.search(r"weight_de\S+ 0.05", texts(plot(merged)))
    with pytest.raises(InputError, match="never overwritten"):
        merge_results(apart, out=tmp_path)


def test_cells_that_nothing_else_tells_apart_are_named_by_source(apart):
    merged = merge_results({"before": apart[0], "after": apart[0]})
    for plot in (report.plot_advantage, report.plot_degrees):
        assert "before" in texts(plot(merged)) and "after" in texts(plot(merged))


def test_trainings_merge_without_a_joint_epsilon_and_other_kinds_do_not(
    small, apart, tmp_path, undrawn
):
    parts = [
        jgnnmi.train(small, TrainConfig(models=model, **LIGHT_GAP | {"epochs": epochs}, repeats=2))
        for model, epochs in (("gap_edp", 2), ("gap_edp,gcn", 3))
    ]
    merged = merge_results(parts, out=tmp_path)
    assert merged.summary[["model", "epochs"]].to_numpy().tolist() == [
        ["gap_edp", 2],
        ["gap_edp", 3],
        ["gcn", 3],
    ]
    assert merged.summary["epsilon_joint"].isna().all()
    assert "epochs 2" in texts(report.plot_accuracy(merged))
    assert "epochs" in texts(report.plot_ablations(merged))
    for given in ([parts[0], apart[0]], [], [merged, merged], tmp_path):
        with pytest.raises(InputError):
            merge_results(given)


def test_stored_folders_of_every_version_merge_with_new_ones(apart, tmp_path):
    studies = sorted(STORED.glob("study_format_*"))
    merged = merge_results([*studies, apart[0]], out=tmp_path)
    assert studies and merged.summary["source"].nunique() == 1 + len(studies)
    assert len(jgnnmi.load_results(tmp_path).summary) == len(merged.summary)
