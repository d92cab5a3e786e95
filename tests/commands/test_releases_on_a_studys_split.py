"""A model that is trained as a study's target has no cached answer, and is served as safely."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

import jgnnmi
from jgnnmi import InputError, PredictConfig, TrainConfig
from jgnnmi.data.graph import fingerprint
from jgnnmi.methods import NodePrivateVotes, prepare_training
from jgnnmi.methods.ballots import ballots, largest_guess_scale
from jgnnmi.privacy import not_covered
from jgnnmi.results.ledger import Ledger, TrainingRecord
from jgnnmi.seeds import LONG_KEY, Secret

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUICK = {"hidden": 8, "epochs": 2, "report": False, "accountant": "rdp"}


def release(graph, out, **settings):
    config = TrainConfig(**QUICK | {"models": "votes_edp", "release": True} | settings)
    return out / jgnnmi.train(graph, config, out=out).summary["saved_model"].item()


@pytest.mark.parametrize("setting", ["inductive", "transductive"])
def test_the_training_graph_never_passes_for_a_disjoint_one(small, setting, tmp_path):
    model = release(small, tmp_path, setting=setting)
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
    folder = release(small, tmp_path, models=model, setting="inductive")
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
    folder = release(graph, tmp_path, models="mlp_dp", setting="inductive")
    shared = json.loads((folder / "model.json").read_text())
    assert shared["table_options"]["first_year"] == 1931
    assert "options that read its tables" in " ".join(shared["statement"]["not_covered"])


@pytest.mark.parametrize("model", ["mlp_dp", "votes_edp"])
def test_delta_is_judged_by_the_whole_graph_that_a_release_will_answer(small, model, tmp_path):
    with pytest.raises(InputError, match="give a smaller delta"):
        release(small, tmp_path, models=model, train_fractions=0.2, delta=0.005)


def test_a_private_file_of_format_two_knows_its_training_graph_by_the_labelled_hash(small):
    members = np.ones(200, bool)
    training = TrainingRecord(members, ~members, fingerprint(small), "inductive", None, None)
    ledger = Ledger("", training=training)
    assert ledger.has_seen(small)
    assert not ledger.has_seen(dataclasses.replace(small, features=small.features[::-1]))
