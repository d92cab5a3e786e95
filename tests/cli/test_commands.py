import json
import re
from pathlib import Path

import pytest
from helpers import write_planetoid

from jgnnmi import load_results
from jgnnmi.cli.main import main
from jgnnmi.report.terminal import show_results

QUICK = ["--demo_nodes=200", "--demo_classes=3", "--demo_features=60", "--hidden=8", "--epochs=30"]
QUICK += ["--attack_epochs=5", "--splits=2", "--attack_splits=2", "--noreport"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_describe_as_json_has_no_nan(capsys):
    assert main(["describe", "--json", "--demo_nodes", "50", "--demo_mean_degree=0"]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "dataset": "demo",
        "synthetic": True,
        "nodes": 50,
        "edges": 0,
        "classes": 5,
        "features": 500,
        "homophily": None,
        "mean_degree": 0,
        "isolated": 50,
        "unlabelled": 0,
    }


def test_describe_a_folder(tmp_path, capsys):
    assert main(["describe", f"--dataset={write_planetoid(tmp_path, '[bold]x')}"]) == 0
    assert re.search(r"dataset +\[bold\]x\n.*\nnodes +6\n", capsys.readouterr().out)


def test_study_prints_a_table_and_never_reuses_a_folder(capsys):
    assert main(["study", *QUICK, "--samplers=snowball", "--edge_access=all_edges"]) == 0
    assert main(["study", *QUICK, "--samplers=snowball", "--attacks=loss"]) == 0
    printed = capsys.readouterr().out
    assert "demo (synthetic), inductive, snowball 50%" in printed
    assert re.search(r"gcn +all_edges +mlp +[01]\.\d\d .*\*\n", printed)
    folders = re.findall(r"Results are in (.*)", printed)
    assert len(set(folders)) == 2
    assert all(Path(folder, "summary.csv").exists() for folder in folders)


def test_warnings_and_divergence_are_shown_plainly(capsys):
    assert main(["study", *QUICK, "--samplers=random", "--learning_rate=1e30"]) == 0
    printed = capsys.readouterr()
    assert "warning: demo: 48 of 48 runs diverged" in printed.err
    assert "warning: gcn: 8 of 8 shadows diverged" in printed.err
    assert "4 diverged" in printed.out


def test_reproduce_prints_pairs_and_errata(data_dir, capsys, optimised):
    cell = ["--datasets=cora", "--models=gcn", "--train_fractions=0.1", "--samplers=snowball"]
    assert main(["reproduce", f"--data_dir={data_dir}", "--splits=1", "--noreport", *cell]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"gcn +orig .*/28\.3 .*/0\.69 +gap", printed)
    assert "erratum 'gap'" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fly"], "the known ones are describe, study, harden"),
        (["study", "--model=gcn"], "no flag --model. Did you mean: models"),
        (["compare", "--coordinator=first:7000"], "no flag --coordinator"),
        (["study", "gcn"], "unexpected 'gcn'"),
        (["study", "--splits"], "Missing value"),
        (["study", "--splits=five"], "splits must be a whole number, not 'five'"),
        (["study", "--train_fractions=10%"], "above 0 and below 1"),
        (["study", "--flagfile=absent.flags"], "absent.flags"),
        (["study", "--dataset=coral"], "unknown dataset 'coral'"),
        (["describe", "--dataset=."], "must hold one graph"),
        (["describe", "--dataset=cora", "--demo_nodes=9"], "shape the demo graph"),
        (["reproduce", "--datasets=demo"], "cora, chameleon, pubmed"),
    ],
)
def test_a_mistake_exits_with_two_and_its_cause(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
    assert not Path("results").exists()


def test_a_table_of_one_repeat_has_no_empty_range_or_column(capsys):
    show_results("train", load_results(Path(__file__).parents[1] / "stored/defended_format_2"))
    shown = capsys.readouterr().out
    assert "noisy_training:0.25:2:2" in shown
    assert "- to -" not in shown
    assert "Hops" not in shown
