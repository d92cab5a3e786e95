"""A low figure must be earned, and a high one explained."""

import pytest
from helpers import first_finding, noise_graph, printed, quick_study, write_tables

import jgnnmi
from jgnnmi import Results
from jgnnmi.cli.main import main
from jgnnmi.report.cautions import cautions
from jgnnmi.report.membership_findings import bound_findings, membership_findings, private_leaks


@pytest.mark.parametrize(
    ("command", "sizes"),
    [
        (["study", "--samplers=random", "--splits=2", "--attacks=loss,blind"], [4000, 10]),
        (["train", "--models=gcn", "--repeats=1"], [200, 200, 200]),
        (["links", "--attacks=posterior", "--repeats=1"], [500, 60, 40]),
    ],
    ids=["study", "train", "links"],
)
def test_a_target_that_only_guesses_is_said_first(command, sizes, tmp_path, capsys, undrawn):
    tables, out = write_tables(tmp_path, noise_graph(sizes)), tmp_path / "out"
    assert main([*command, *tables, "--hidden=8", "--epochs=30", f"--out={out}"]) == 0
    assert printed(capsys).startswith("Read this first - No better than guessing: gcn")
    heading, text = first_finding(out)
    assert (heading, text[:27]) == ("Read this first", "<dd>No better than guessing")
    summary = jgnnmi.load_results(out).summary
    assert summary["target_at_chance"].all()
    assert summary["majority_acc"].mean() == pytest.approx(max(sizes) / sum(sizes), abs=0.08)
    assert summary["balanced_acc"].mean() == pytest.approx(1 / len(sizes), abs=0.08)


@pytest.mark.filterwarnings("error")
def test_a_target_that_learned_gets_no_caution(small):
    results = quick_study(small, samplers="random", edge_access="all_edges", attacks="loss")
    assert not results.summary["target_at_chance"].any()
    assert cautions(results) == []


def test_a_private_target_that_leaks_more_is_named(data_dir, tmp_path, capsys, optimised):
    flags = ["--models=gcn,gap_edp", "--epsilons=8", "--setting=transductive", "--attacks=lira"]
    flags += ["--samplers=random", "--edge_access=all_edges", "--splits=2", "--noreport"]
    flags += ["--shadows=4", "--nodegree_control", "--attack_splits=1"]
    assert main(["study", "--dataset=cora", *flags, f"--out={tmp_path}"]) == 0
    assert "leaks more than gcn without privacy" in printed(capsys)
    results = jgnnmi.load_results(tmp_path)
    leak = dict(membership_findings(results))["How much leaks"]
    assert "An edge-level guarantee hides no member" in leak
    cells = results.summary
    for others in (cells.assign(auc=0.8, auc_low=0.78), cells.query("model != 'gcn'")):
        assert private_leaks(Results({"summary": others})) == []


def test_an_empty_bound_is_called_empty(small):
    results = quick_study(
        small,
        **{"models": "mlp_dp", "epsilons": (0.5, 16, 32), "epochs": 3, "accountant": "rdp"},
        **{"samplers": "random", "setting": "transductive", "edge_access": "all_edges"},
    )
    sentences = bound_findings(results)
    assert sorted("is empty" in sentence for sentence in sentences) == [False, True, True]
    assert not any("within" in sentence and "1.00" in sentence for sentence in sentences)
