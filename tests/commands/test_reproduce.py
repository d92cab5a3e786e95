"""`reproduce` sets our figures beside the paper's."""

import sys

import pytest

import jgnnmi
from jgnnmi import InputError, ReproduceConfig
from jgnnmi.cli.main import main
from jgnnmi.commands import gap_paper


def test_a_slice_of_the_reproduction(data_dir, optimised):
    config = ReproduceConfig(
        datasets="cora", models="gcn", train_fractions=0.1, splits=2, data_dir=data_dir
    )
    results = jgnnmi.reproduce(config)
    summary = results.summary.set_index(["sampler", "edge_access"])
    random, snowball = summary.loc["random", "orig"], summary.loc["snowball", "orig"]
    assert (random["published_advantage"], random["errata"]) == (0.8559, "")
    assert random["null_advantage"] == pytest.approx(0.09, abs=0.01)
    assert (snowball["printed_gap"], snowball["errata"]) == (21.9735, "gap")
    assert snowball["published_gap"] == pytest.approx(100 * (0.9970 - 0.7151) / 0.9970)
    assert results.tables["degrees"]["published_train_degree"].tolist() == [0.34, 1.68]
    agreement = results.tables["agreement"].set_index("figure")["mean_absolute_difference"]
    assert agreement[["train_acc", "test_acc"]].max() < 0.03
    assert agreement["advantage"] < 0.08


def test_gaps_table_and_figure_choose_their_settings_on_validation_nodes(
    small, tmp_path, monkeypatch, capsys
):
    (tmp_path / "facebook100").mkdir()
    (tmp_path / "facebook100" / "Berkeley13.mat").touch()
    monkeypatch.setattr(sys.modules[jgnnmi.reproduce.__module__], "load", lambda *_: small)
    light = gap_paper._EDGE_EPSILONS, {"hops": (0, 2), "encoder": False, "epochs": 20}
    monkeypatch.setitem(gap_paper._METHODS, "gap_edp", light)
    flags = ["--paper=gap", "--models=gap_edp", "--epsilons=0.1,4,16", "--repeats=2"]
    assert main(["reproduce", *flags, f"--data_dir={tmp_path}", f"--out={tmp_path / 'out'}"]) == 0
    assert "standing in for Facebook" in capsys.readouterr().out
    assert (tmp_path / "out" / "figures" / "accuracy.png").exists()

    results = jgnnmi.load_results(tmp_path / "out")
    best = results.tables["grid"].sort_values("val_acc").groupby("epsilon").last()
    assert results.summary["epsilon"].tolist() == [0.1, 4]
    assert results.summary["chosen_hops"].tolist() == best["hops"].tolist()
    assert results.summary["test_acc"].tolist() == best["test_acc"].tolist()
    (cell,) = results.tables["table_2"].itertuples()
    assert (cell.published_test_acc, cell.stand_in, cell.unit) == (0.763, True, "directed_edge")
    two_hops = results.tables["grid"].query("epsilon == 4 and hops == 2")
    assert two_hops["noise_multiplier"].item() == pytest.approx(1.8354, abs=1e-3)  # the authors'


def test_gaps_grids_are_the_papers():
    given = ReproduceConfig(paper="gap").given()
    del given["paper"]
    configs = {c.models[0]: c for c in gap_paper._configs(gap_paper._GRAPHS["reddit"], given)}
    assert len(configs) == 8 and configs["sage_edp"].epsilons == (0.1, 0.2, 0.5, 1, 2, 4, 8)
    nodes = configs["gap_ndp"]
    assert (nodes.delta, nodes.batch_size, nodes.max_degree) == (1e-5, 2048, (100, 200, 300, 400))


def test_the_stand_in_gives_way_to_the_papers_school(tmp_path):
    with pytest.raises(InputError, match="none of GAP's graphs"):
        jgnnmi.reproduce(ReproduceConfig(paper="gap", data_dir=tmp_path))
    (tmp_path / "facebook100").mkdir()
    for school in ("Berkeley13", "UIllinois20"):
        (tmp_path / "facebook100" / f"{school}.mat").touch()
    assert gap_paper.present_graphs(tmp_path) == ("facebook100/UIllinois20",)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"paper": "gap", "splits": 3}, "has no splits"),
        ({"repeats": 3}, "has no repeats"),
        ({"paper": "gap", "models": "gcn"}, "published model"),
        ({"paper": "gap", "epsilons": 3}, "as published"),
    ],
)
def test_what_a_paper_does_not_have_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        ReproduceConfig(**settings)
