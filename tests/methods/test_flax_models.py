"""A module's own fields are settings, and a setting that reaches no model is refused."""

import flax.linen as nn
import numpy as np
import optax
import pytest

import jgnnmi
from jgnnmi import InputError, TrainConfig
from jgnnmi.methods import FlaxMethod

QUICK = {"epochs": 3, "repeats": 1, "report": False}


class Deep(nn.Module):
    layers: int = 2
    width: int = 4

    @nn.compact
    def __call__(self, graph):
        rows = graph.nodes
        for _ in range(self.layers - 1):
            rows = nn.relu(nn.Dense(self.width)(rows))
        return nn.Dense(3)(rows)


class Flat(nn.Module):
    @nn.compact
    def __call__(self, graph):
        return nn.Dense(3)(graph.nodes)


def test_its_fields_are_swept_recorded_and_saved(small, tmp_path):
    config = TrainConfig(models=[Deep(width=4), Deep(width=5)], layers=(1, 3), **QUICK)
    results = jgnnmi.train(small, config, out=tmp_path)
    grid = [[1, 4], [3, 4], [1, 5], [3, 5]]
    for table in (results.summary, jgnnmi.load_results(tmp_path).tables["settings"]):
        assert table[["layers", "width"]].to_numpy().tolist() == grid
    for (layers, width), folder in zip(grid, results.summary["saved_model"], strict=True):
        saved = jgnnmi.load_model(tmp_path / folder, Deep())
        assert (saved.method.model, saved.method.reach) == (Deep(layers, width), max(layers, 2) + 1)
        assert len(saved.weights["params"]) == layers
    assert np.isfinite(saved.method.predict(saved.weights, saved.query(small))).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": Flat(), "layers": (1, 3)}, "layers only describes Flat"),
        ({"models": lambda features, edges, labels: 0, "layers": (1, 3)}, "only describes"),
        ({"models": Deep(), "hidden": (8, 16)}, "has the setting hidden"),
        ({"models": "gcn", "heads": 2}, "has the setting heads"),
        ({"models": FlaxMethod(Deep(), optimizer=optax.sgd(1)), "weight_decay": 1}, "the setting"),
    ],
)
def test_a_setting_that_would_change_nothing_is_refused(small, settings, message):
    with pytest.raises(InputError, match=message):
        jgnnmi.train(small, TrainConfig(**settings))


def test_a_number_that_an_own_optimiser_or_loss_would_ignore_is_refused():
    with pytest.raises(InputError, match="weight_decay would be ignored"):
        FlaxMethod(Flat(), optimizer=optax.sgd(1), weight_decay=0.1)
    with pytest.raises(InputError, match="label_smoothing would be ignored"):
        FlaxMethod(
            Flat(), loss=optax.softmax_cross_entropy_with_integer_labels, label_smoothing=0.1
        )


class Loose(Flat):
    epochs: int = 7
    rate: int = 0.5
    fill: float = -np.inf


def test_odd_fields_neither_hide_the_trainings_settings_nor_stop_a_model_loading(small, tmp_path):
    results = jgnnmi.train(small, TrainConfig(models=Loose(), **QUICK), out=tmp_path)
    saved = jgnnmi.load_model(tmp_path / results.summary["saved_model"][0], Loose(rate=0.1))
    assert (saved.method.epochs, saved.method.model) == (3, Loose())
