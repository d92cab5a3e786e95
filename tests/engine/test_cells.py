"""Any setting may be an axis of the grid, and is then a column."""

import pandas as pd
import pytest
from helpers import LIGHT_GAP, SMALL, NoisyCentroids, quick_study

import jgnnmi
from jgnnmi import InputError, StudyConfig, TrainConfig
from jgnnmi.cli.main import main
from jgnnmi.methods import GAP, GCNMethod

STUDY = {"samplers": "random", "edge_access": "all_edges", "attacks": "loss"}
DECAYS = (0.0, 0.05)


@pytest.fixture(scope="module")
def apart(small):
    return [quick_study(small, **STUDY, weight_decay=decay) for decay in DECAYS]


def test_a_single_value_reads_back_as_it_did():
    assert StudyConfig(weight_decay="5e-3", hops=2).weight_decay == 5e-3
    assert StudyConfig(hops=2).hops == TrainConfig(hops=2).hops == 2
    assert TrainConfig(weight_decay="0,5e-3").weight_decay == (0, 5e-3)
    with pytest.raises(InputError, match="weight_decay must be"):
        StudyConfig(weight_decay=(0, -1))


def test_a_cell_of_a_sweep_is_the_study_of_that_value_alone(small, apart):
    swept = quick_study(small, **STUDY, weight_decay=DECAYS)
    assert "weight_decay" not in apart[0].summary and "hidden" not in swept.summary
    for name in ("summary", "runs", "roc", "risk", "risk_groups", "signals", "node_signals"):
        for decay, alone in zip(DECAYS, apart, strict=True):
            own = swept.tables[name].query(f"weight_decay == {decay}").drop(columns="weight_decay")
            pd.testing.assert_frame_equal(own.reset_index(drop=True), alone.tables[name], atol=1e-6)
    assert swept.summary["auc"].nunique() == 2
    instances = quick_study(small, **STUDY, models=[GCNMethod(weight_decay=d) for d in DECAYS])
    pd.testing.assert_frame_equal(instances.summary, swept.summary)


def test_each_cell_has_its_own_shadows_guarantee_and_bounds(small):
    settings = STUDY | {
        "models": ["gcn", NoisyCentroids()],
        "attacks": "lira",
        "shadows": 2,
        "splits": 1,
    }
    tables = quick_study(small, **settings, hops=(1, 4)).tables
    noise = tables["guarantees"].set_index("hops")["noise_std"]
    assert noise[4] == pytest.approx(2 * noise[1])
    assert tables["added"]["hops"].tolist() == [pd.NA, 1, 4]
    assert set(tables["bounds"]["hops"]) == {1, 4}
    assert (
        tables["summary"]["epsilon_joint"].iloc[-1]
        > 1.3 * tables["summary"]["epsilon_spent"].iloc[-1]
    )


@pytest.mark.parametrize(
    "command",
    [
        ["study", "--splits=1", "--attacks=loss", "--samplers=random"],
        ["train", "--models=gcn", "--repeats=2"],
        ["links", "--repeats=1", "--probed_edges=5"],
    ],
)
def test_the_terminal_and_the_page_tell_the_cells_apart(command, tmp_path, capsys, undrawn):
    flags = [*SMALL, "--hidden=8", "--epochs=30", "--weight_decay=0,5e-3", f"--out={tmp_path}"]
    assert main([*command, *flags]) == 0
    assert "0.005" in capsys.readouterr().out
    assert set(jgnnmi.load_results(tmp_path).summary["weight_decay"]) == {0, 5e-3}
    assert "weight_decay 0" in (tmp_path / "report.html").read_text()
    assert "weight\\_decay" in (tmp_path / "tables" / "summary.tex").read_text()


def test_a_flag_file_does_not_pass_an_instance_off_as_the_default(small, tmp_path, capsys):
    config = TrainConfig(models=GAP(**LIGHT_GAP), repeats=1, report=False)
    assert jgnnmi.train(small, config, out=tmp_path).summary["model"].item() == "gap_inf"
    assert main(["train", f"--flagfile={tmp_path / 'run.flags'}"]) == 2
    assert "hops=1" in capsys.readouterr().err
    assert TrainConfig(models=GAP()).models == ("gap_inf",)
