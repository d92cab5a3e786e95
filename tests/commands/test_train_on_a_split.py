"""With a study's options, `train` makes the model that the study attacked."""

import pytest
from helpers import quick_study

import jgnnmi
from jgnnmi import InputError, TrainConfig
from jgnnmi.cli.main import main
from jgnnmi.results.ledger import default_private_file, read_ledger
from jgnnmi.results.models import open_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


QUICK = {"hidden": 8, "epochs": 30, "report": False}
ONE_TARGET = {"splits": 1, "attacks": "loss", "edge_access": "all_edges"}


def training_of(folder):
    return read_ledger(default_private_file(folder), open_model(folder)[1]).training


@pytest.mark.parametrize(
    "given",
    [
        {"models": "gcn", "samplers": "random"},
        {"models": "gap_inf", "setting": "transductive", "train_fractions": 0.3, "hops": 1},
        {"models": "gcn", "samplers": "snowball", "snowball_seeds": 4, "snowball_restart": True},
    ],
)
def test_train_saves_the_weights_and_the_split_of_a_studys_first_target(small, given, tmp_path):
    studied = quick_study(
        small, tmp_path / "study", **{"samplers": "random"} | given | ONE_TARGET, save_models=True
    )
    trained = jgnnmi.train(small, TrainConfig(**QUICK | given, repeats=1), out=tmp_path / "train")
    target = tmp_path / "study" / studied.tables["models"]["saved_model"].item()
    model = tmp_path / "train" / trained.summary["saved_model"].item()
    assert open_model(model)[1] == open_model(target)[1]
    ours, theirs = training_of(model), training_of(target)
    assert (ours.members == theirs.members).all() and not ours.validation.any()
    assert ours.setting == given.get("setting", "inductive")
    assert trained.summary["test_acc"].item() == pytest.approx(studied.summary["test_acc"].iloc[0])


def test_a_private_release_on_a_random_half_has_a_secret_split_and_a_guarantee(small, tmp_path):
    config = TrainConfig(
        models="votes_ndp", epochs=2, samplers="random", release=True, report=False
    )
    members = []
    for out in (tmp_path / "first", tmp_path / "again"):
        (cell,) = jgnnmi.train(small, config, out=out).summary.itertuples()
        assert cell.for_release and 0 < cell.test_acc < 1
        members.append(training_of(out / cell.saved_model).members)
    assert members[0].sum() == members[1].sum() == 100 and (members[0] != members[1]).any()


def test_the_command_reports_without_validation_nodes(tmp_path):
    flags = ["--demo_nodes=200", "--demo_classes=3", "--demo_features=60", "--models=gcn"]
    flags += ["--hidden=8", "--epochs=30", "--repeats=1", "--setting=inductive"]
    assert main(["train", *flags, f"--out={tmp_path}"]) == 0
    assert jgnnmi.load_results(tmp_path).summary["val_acc"].isna().all()
    assert "has a test accuracy of" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"setting": "inductive,transductive"}, "one value of setting"),
        ({"train_fractions": (0.2, 0.5)}, "one value of train_fractions"),
        ({"samplers": "random", "split": "standard"}, "standard split cannot be given"),
        ({"train_fractions": 0.001}, "leaves no members"),
    ],
)
def test_options_that_name_no_single_training_are_refused(small, given, message):
    with pytest.raises(InputError, match=message):
        jgnnmi.train(small, TrainConfig(models="gcn", **given))


@pytest.mark.parametrize("given", [{"models": "mlp_dp"}, {"defences": "noisy_training"}])
def test_a_study_repeats_from_the_seed_and_its_saved_models_noise_does_not(small, given, tmp_path):
    given = given | ONE_TARGET | {"samplers": "random", "epochs": 2, "accountant": "rdp"}
    first, again = (quick_study(small, tmp_path / n, **given, save_models=True) for n in "ab")
    assert first.runs.equals(again.runs)
    saved = first.tables["models"]["saved_model"].item()
    assert open_model(tmp_path / "a" / saved)[1] != open_model(tmp_path / "b" / saved)[1]
