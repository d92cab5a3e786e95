"""`compare` finds a change in the leak, and calls nothing a change that chance explains."""

import dataclasses

import numpy as np
import pytest
import scipy.stats
from helpers import (
    MEMBERS,
    STORED,
    assert_legible,
    default_audit,
    first_finding,
    leaking,
    printed,
    quick_audit,
    quick_study,
)

import jgnnmi
from jgnnmi import InputError
from jgnnmi.cli.main import main
from jgnnmi.report.change_findings import comparison_in_short

pytestmark = pytest.mark.filterwarnings("ignore:.*guessing")


CELL = {"samplers": "random", "edge_access": "no_graph", "splits": 5}
CELL["attacks"] = "learned,leave_one_out"


def compare(*folders):
    return jgnnmi.compare(jgnnmi.CompareConfig(results=folders))


@pytest.fixture(scope="module")
def folders(small, tmp_path_factory):
    root = tmp_path_factory.mktemp("folders")
    changes = {"before": {}, "after": {"defences": "noisy_training:1:0"}, "again": {"seed": 1}}
    changes |= {"edges": {"edge_access": "all_edges"}, "lone": {"splits": 1}}
    for name, change in changes.items():
        quick_study(small, root / name, **CELL | change)
    return root


def test_a_change_is_found_on_paired_splits(folders, tmp_path, capsys):
    given = f"--results={folders / 'before'},{folders / 'after'},{folders / 'again'}"
    assert main(["compare", given, f"--out={tmp_path}"]) == 0
    results = jgnnmi.load_results(tmp_path)
    assert list(results.summary["over"][::2]) == ["paired splits", "splits"]
    assert list(results.tables["verdicts"]["effect"]) == ["leaks less", "no clear difference"]
    assert results.summary["model"][0] == "gcn with defence noisy_training:1:0"
    old, new = (
        jgnnmi.load_results(folders / n)
        .runs.query("attack == 'learned'")
        .groupby("split")["auc"]
        .mean()
        for n in ("before", "after")
    )
    low, high = scipy.stats.ttest_rel(new, old).confidence_interval(1 - 0.05 / 8)
    widened = (high - low) / 2 * np.sqrt(1 + 5 * 0.25)  # by the allowance for the pool's luck
    wanted = (low + high) / 2 - widened, (low + high) / 2 + widened
    assert results.summary.loc[0, ["auc_change_low", "auc_change_high"]].tolist() == pytest.approx(
        wanted
    )
    assert "after leaks less than" in first_finding(tmp_path)[1]
    assert "does not show them equal" in printed(capsys)
    assert_legible(jgnnmi.report.plot_changes(results))


def test_one_split_gives_no_verdict_and_a_folder_equals_itself(folders):
    assert (
        compare(folders / "before", folders / "lone").tables["verdicts"]["effect"].item()
        == "cannot be judged"
    )
    stored = STORED / "study_format_1"
    assert (compare(stored, stored).summary["auc_change"] == 0).all()


def test_unlike_folders_are_refused_with_the_difference(folders, small, tmp_path):
    quick_study(dataclasses.replace(small, edges=small.edges[1:]), tmp_path / "graph", **CELL)
    default_audit(small, leaking(small, 0), attacks="loss,leave_one_out", out=tmp_path / "audit")
    for other, message in {
        folders / "edges": "differ in edge_access: no_graph against all_edges",
        tmp_path / "graph": "differ in the graph",
        tmp_path / "audit": "differ in the command: study against audit",
        STORED / "train_format_1": "is of train",
    }.items():
        with pytest.raises(InputError, match=message):
            compare(folders / "before", other)
    assert main(["compare", f"--results={folders / 'before'}"]) == 2


def test_an_unchanged_recipe_differs_no_more_often_than_the_confidence_allows(small, tmp_path):
    def audit(name, boost, seed=0):
        attacks = {"attacks": "loss,leave_one_out,stand_in", "setting": "inductive"}
        quick_audit(small, leaking(small, boost, seed), **attacks, out=tmp_path / name)

    for seed in range(21):
        audit(str(seed), MEMBERS, seed)
    effects = [
        compare(tmp_path / str(n), tmp_path / str(n + 1)).tables["verdicts"]["effect"].item()
        for n in range(20)
    ]
    assert effects.count("no clear difference") >= 18
    audit("more", 4 * MEMBERS)
    assert (
        compare(tmp_path / "0", tmp_path / "more").tables["verdicts"]["effect"].item()
        == "leaks more"
    )


def test_no_caption_promises_an_interval_that_is_absent(folders, undrawn):
    pages = {n: jgnnmi.report.redraw(folders / n).read_text() for n in ("lone", "before")}
    assert ["with 95% intervals" in page for page in pages.values()] == [False, True]


def test_noise_on_the_outputs_is_not_said_to_leak_less(small, tmp_path):
    cell = {"samplers": "random", "edge_access": "no_graph", "splits": 4, "shadows": 4}
    cell |= {"hidden": 32, "epochs": 200}  # sure enough of itself to outlast the noise
    noisy = {"defences": "output_noise:3"}
    for name, settings in {
        "before": {"attacks": None},
        "after": {"attacks": None, **noisy},
        "weak": {"attacks": "leave_one_out,learned", **noisy},
    }.items():
        quick_study(small, tmp_path / name, **cell, **settings)
    for name, why in ("after", "averaged gets an AUC of 0."), ("weak", "averaged was not run"):
        results = compare(tmp_path / "before", tmp_path / name)
        assert results.tables["verdicts"]["effect"].item() == "cannot be judged"
        assert "output_noise:3 does not stop anyone" in results.tables["understated"].to_csv()
        assert why in " ".join(text for _, text in comparison_in_short(results))


def test_a_comparison_goes_by_the_strongest_attack_and_keeps_caveats(medium, harmless, tmp_path):
    def folder(name, first, second, attacks=("leave_one_out", "stand_in")):
        noise = np.random.default_rng(1).normal(size=(2, 600))
        own = {"first": lambda *_: first * (np.arange(600) % 2 == 0) + noise[0]}
        own |= {"second": lambda *_: second * (np.arange(600) % 2 == 0) + noise[1]}
        default_audit(
            medium, harmless, out=tmp_path / name, attacks=own | {name: name for name in attacks}
        )
        return tmp_path / name

    before = folder("before", 2, 2)
    for after, effect in {
        folder("one", 0, 2): "no clear difference",
        folder("both", 0, 0.5): "leaks less",
        folder("weak", 0, 0.5, ()): "cannot be judged",
    }.items():
        results = compare(before, after)
        assert results.tables["verdicts"]["effect"].item() == effect
    assert "weak may be larger: the attack leave_one_out" in next(comparison_in_short(results))[1]
