"""A gate passes only a model that is shown to be under its limit."""

import numpy as np
import pytest
from helpers import (
    MEMBERS,
    ONE_VIEW,
    SMALL,
    default_audit,
    leaking,
    printed,
    quick_study,
    verdict,
    with_figures,
)

import jgnnmi
from jgnnmi.cli.main import main
from jgnnmi.engine.configs import Gates
from jgnnmi.engine.gates import gate_table
from jgnnmi.report.cautions import cautions

pytestmark = pytest.mark.filterwarnings("ignore:.*guessing")


def test_a_default_gate_fails_a_model_that_only_strong_attacks_expose(data_dir, optimised):
    config = jgnnmi.StudyConfig(**ONE_VIEW, epochs=10, splits=2, max_auc=0.7, attack_epochs=5)
    results = jgnnmi.study(jgnnmi.load("cora", data_dir), config)
    auc = results.summary.set_index("attack")["auc"]
    assert list(auc.index) == ["mlp", "leave_one_out", "learned", "degree"]
    assert auc["learned"] == pytest.approx(0.9, abs=0.02) and auc["mlp"] < 0.6
    assert not results.passed


def test_a_sound_model_passes_and_an_attack_on_a_fifth_of_the_nodes_does_not_stop_it(clean):
    summary = clean.summary.set_index("attack")
    assert not summary["tpr_at_1pct_resolved"]["mlp"] and summary["auc_high"]["mlp"] > 0.6
    assert clean.passed and cautions(clean) == []
    assert verdict(clean).startswith("The sample is too small")  # its TPR may be 0% or 6%
    assert "could not tell" in verdict(with_figures(clean, "leave_one_out", tpr_at_1pct=0.01))
    gates = clean.tables["gates"]
    assert set(gates["attack"][gates["figure"] == "tpr_at_1pct"]) == {
        "loss",
        "leave_one_out",
        "stand_in",
    }
    for figures in (
        {"auc": 0.7, "auc_high": 0.9},
        {"auc": 0.58, "auc_low": 0.52},
        {"tpr_at_1pct": 0.9, "tpr_at_1pct_low": 0.7},
    ):
        tables = with_figures(clean, "mlp", **figures).tables
        assert not gate_table(tables, Gates(max_auc=0.6, max_tpr=0.5).limits())["gates"][
            "passed"
        ].all()


@pytest.mark.parametrize(
    ("gate", "figures", "said"),
    [
        ({"max_tpr": 0.08}, {"tpr_at_1pct": 0.0795, "tpr_at_1pct_high": 0.12}, "more members"),
        ({"max_auc": 0.6}, {"auc": 0.55, "auc_high": 0.61, "splits": 3}, "more --splits"),
        ({"max_auc": 0.6}, {"auc": 0.55, "auc_high": np.nan}, "not shown"),
    ],
)
def test_a_gate_judges_the_interval(clean, gate, figures, said):
    gates = gate_table(with_figures(clean, "loss", **figures).tables, Gates(**gate).limits())[
        "gates"
    ]
    (row,) = gates[gates["attack"] == "loss"].itertuples()
    assert not row.passed and "not shown to be under the limit" in row.reason and said in row.reason


def test_a_gate_on_one_split_takes_its_interval_over_the_nodes(small):
    results = quick_study(small, **ONE_VIEW, splits=1, max_auc=0.95)
    assert results.passed and (results.tables["gates"].eval("value_high - value") > 0.03).all()


def test_a_control_is_known_by_what_it_is(medium, harmless, clean):
    scores = 0.65 * (np.arange(600) % 2 == 0) + np.random.default_rng(1).normal(size=600)
    with pytest.raises(jgnnmi.InputError, match="label is a built-in attack"):
        jgnnmi.AuditConfig(attacks={"label": lambda *_: scores})
    attacks = {"mine": lambda *_: scores, "renamed control": "degree"}
    results = default_audit(medium, harmless, attacks=attacks, max_auc=0.55)
    assert "renamed control" not in set(results.tables["gates"]["attack"])
    own = results.tables["gates"].set_index("attack").loc["mine"]
    assert own["value"] == pytest.approx(0.67, abs=0.03) and not results.passed
    assert "gives away some" in verdict(results)
    controls = {"summary": clean.summary[clean.summary["control"]]}
    assert not gate_table(controls, {"auc": 0.9})["gates"]["passed"].any()


def test_a_gate_does_not_pass_a_model_whose_weights_list_its_members(small):
    results = quick_study(small, **ONE_VIEW, defences="projection:4", max_auc=1)
    assert "weights of projection:4 give its members away" in results.tables["gates"]["reason"][0]
    assert not results.passed


@pytest.mark.parametrize(
    ("boost", "gate", "status", "said"),
    [
        (0, "--max_auc=0.7", 0, "Passed."),
        (3 * MEMBERS, "--max_auc=0.7", 1, "it is over the limit"),
        (3 * MEMBERS, "--max_tpr=0.1", 1, "it is over the limit"),
        (-2, "--max_auc=0.7", 1, "no better than guessing"),
    ],
)
def test_a_gate_sets_the_exit_status(small, tmp_path, capsys, boost, gate, status, said):
    np.save(tmp_path / "logits.npy", leaking(small, boost))
    np.savetxt(tmp_path / "members.txt", np.flatnonzero(MEMBERS), "%d")
    files = [f"--logits={tmp_path}/logits.npy", f"--members={tmp_path}/members.txt"]
    command = [
        "audit",
        *SMALL,
        *files,
        "--attacks=loss",
        "--noreport",
        gate,
        f"--out={tmp_path}/out",
    ]
    assert [main(command), main(command)] == [status] * 2  # a finished folder keeps its verdict
    assert said in printed(capsys).partition("The gate")[2]


def test_a_gate_that_cannot_be_judged_fails(small):
    few = jgnnmi.audit(
        small, range(150), leaking(small, 0), jgnnmi.AuditConfig(attacks="loss", max_tpr=1)
    )
    assert not few.passed and "too few non-members" in few.tables["gates"]["reason"][0]
