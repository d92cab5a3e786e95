"""With a study's options, `train` makes the model that the study attacked."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from helpers import quick_study

import jgnnmi
from jgnnmi import InputError, PredictConfig, TrainConfig
from jgnnmi.cli.main import main
from jgnnmi.data.graph import fingerprint
from jgnnmi.methods import NodePrivateVotes, prepare_training
from jgnnmi.methods.ballots import ballots, largest_guess_scale
from jgnnmi.privacy import not_covered
from jgnnmi.results.ledger import Ledger, TrainingRecord, default_private_file, read_ledger
from jgnnmi.results.models import open_model
from jgnnmi.seeds import LONG_KEY, Secret

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


QUICK = {"hidden": 8, "epochs": 30, "report": False}
ONE_TARGET = {"splits": 1, "attacks": "loss", "edge_access": "all_edges"}
BRIEF = {"hidden": 8, "epochs": 2, "report": False, "accountant": "rdp"}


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


def released_model(graph, out, **settings):
    config = TrainConfig(**BRIEF | {"models": "votes_edp", "release": True} | settings)
    return out / jgnnmi.train(graph, config, out=out).summary["saved_model"].item()


@pytest.mark.parametrize("setting", ["inductive", "transductive"])
def test_the_training_graph_never_passes_for_a_disjoint_one(small, setting, tmp_path):
    model = released_model(small, tmp_path, setting=setting)
    free = PredictConfig(model=model, disjoint=True, known_labels="all")
    fewer_labels = np.where(np.arange(200) < 100, small.labels, -1)
    for graph in (small, dataclasses.replace(small, labels=fewer_labels)):
        with pytest.raises(InputError, match="not disjoint"):
            jgnnmi.predict(graph, free)
    other = dataclasses.replace(small, features=small.features[::-1])
    assert jgnnmi.predict(other, free).summary["releases"].item() == 1


@pytest.mark.parametrize("model", ["votes_edp", "sage_edp"])
def test_no_seed_redraws_the_noise_of_the_query_that_measures_a_release(
    small, model, tmp_path, monkeypatch
):
    lengths, draw = [], Secret.draw_key
    monkeypatch.setattr(Secret, "draw_key", lambda s: lengths.append(s.key_words) or draw(s))
    folder = released_model(small, tmp_path, models=model, setting="inductive")
    assert set(lengths) == {LONG_KEY}
    # That query is not charged, so its accuracies are outside an edge's guarantee too.
    assert "Accuracies" in " ".join(not_covered(jgnnmi.load_model(folder).guarantee))


def test_trading_places_in_a_split_outruns_the_sensitivity_and_the_guarantee_says_so():
    """A split has a fixed size, so of two stars' centres one is a member if the other is not."""
    rows, method = np.arange(200), NodePrivateVotes(classes=2)
    edges = np.c_[np.repeat([0, 1], 60), 2 + np.arange(120)]
    stars = jgnnmi.Graph(features=np.ones((200, 2)), labels=(rows > 1) * 1, edges=edges)
    sure_of_class_1, sums = np.tile([0.0, 30.0], (201, 1)), []
    for member in (0, 1):
        run, _, guarantee = prepare_training(method, stars, (rows == member) | (rows > 121), seed=0)
        votes = run.mechanisms["votes"].replace(noise_std=0.0)
        scale = largest_guess_scale(2, votes.covered_move)
        sent = ballots(sure_of_class_1, run.train.labels, scale)
        sums.append(votes.once(run.secret_key, sent, run.graph))
    assert 1.3 < np.linalg.norm(sums[0] - sums[1]) / votes.sensitivity < 2
    (said,) = (sentence for sentence in not_covered(guarantee) if "split of fixed size" in sentence)
    assert "epsilon_replaced" in said


def test_a_shared_model_says_that_the_options_which_it_holds_are_not_hidden(tmp_path):
    nodes = pd.DataFrame({"id": range(200), "label": [0, 1] * 100, "born": "05/06/75"})
    nodes.loc[0, "born"] = "03/04/31"
    schema = {"classes": 2, "ranges": {"born": (0, 50_000)}}
    config = jgnnmi.TableConfig(schema=schema, date_order="dmy", first_year=1931)
    graph = jgnnmi.load_tables(pd.DataFrame({"source": [0], "target": [1]}), nodes, config=config)
    folder = released_model(graph, tmp_path, models="mlp_dp", setting="inductive")
    shared = json.loads((folder / "model.json").read_text())
    assert shared["table_options"]["first_year"] == 1931
    assert "options that read its tables" in " ".join(shared["statement"]["not_covered"])


@pytest.mark.parametrize("model", ["mlp_dp", "votes_edp"])
def test_delta_is_judged_by_the_whole_graph_that_a_release_will_answer(small, model, tmp_path):
    with pytest.raises(InputError, match="give a smaller delta"):
        released_model(small, tmp_path, models=model, train_fractions=0.2, delta=0.005)


def test_a_private_file_of_format_two_knows_its_training_graph_by_the_labelled_hash(small):
    members = np.ones(200, bool)
    training = TrainingRecord(members, ~members, fingerprint(small), "inductive", None, None)
    ledger = Ledger("", training=training)
    assert ledger.has_seen(small)
    assert not ledger.has_seen(dataclasses.replace(small, features=small.features[::-1]))
