"""`predict` charges each new answer to the model's ledger."""

import dataclasses
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import (
    private_file,
)

import jgnnmi
from jgnnmi import InputError, PredictConfig, TrainConfig

QUICK = {"models": "gap_edp", "hidden": 4, "epochs": 3, "accountant": "rdp", "repeats": 1}
QUICK |= {"report": False}


def train(graph, out=None, **settings):
    return jgnnmi.train(graph, TrainConfig(**QUICK | settings), out=out)


def saved(graph, out, **settings):
    return out / train(graph, out, **settings).summary["saved_model"].iloc[0]


def predict(graph, model, **settings):
    return jgnnmi.predict(graph, PredictConfig(model=model, **settings))


def thinned(graph, step=2):
    return dataclasses.replace(graph, edges=graph.edges[::step])


def test_new_graphs_are_charged_once_each(small, tmp_path):
    model = saved(small, tmp_path)
    relabelled = dataclasses.replace(small, labels=np.full(200, -1))
    graphs = [relabelled, thinned(small), thinned(small), thinned(small, 3), small]
    results = [predict(graph, model, max_epsilon=20, reuse=True) for graph in graphs]
    summary = pd.concat(result.summary for result in results)
    assert summary["releases"].tolist() == [1, 2, 2, 3, 3]
    assert summary["cached"].tolist() == [True, False, True, False, True]
    mu = np.sqrt(summary["releases"] * 2 * 2) / summary["noise_multiplier"]
    expected = mu**2 / 2 + mu * np.sqrt(2 * np.log(1 / summary["delta"]))
    assert summary["epsilon_spent"].tolist() == pytest.approx(expected.tolist())
    assert results[1].tables["predictions"].equals(results[2].tables["predictions"])
    assert predict(thinned(small, 4), model, disjoint=True).summary["releases"].item() == 3
    assert predict(small, model, max_epsilon=20).summary["releases"].item() == 4
    with pytest.raises(InputError, match="not disjoint"):
        predict(small, model, fresh=True, disjoint=True)


def test_queries_at_once_are_all_charged(small, tmp_path):
    model = saved(small, tmp_path)
    with ThreadPoolExecutor(3) as pool:
        graphs = [thinned(small, step) for step in (2, 3, 4)]
        results = list(pool.map(lambda graph: predict(graph, model, max_epsilon=20), graphs))
    assert sorted(result.summary["releases"].item() for result in results) == [2, 3, 4]


def test_without_the_cache_a_prediction_is_a_new_charged_release(small, tmp_path):
    model = saved(small, tmp_path / "out")
    tables = [predict(small, model).tables["predictions"]]
    for copy in ("first", "second"):
        shutil.copytree(model, tmp_path / copy)
        results = predict(small, tmp_path / copy, new_ledger=True, max_epsilon=20)
        assert results.summary["epsilon_spent"].item() > 5
        tables.append(results.tables["predictions"])
    assert len({table["probability_0"].sum() for table in tables}) == 3
    later = predict(small, tmp_path / "second").tables["guarantees"]
    assert later["not_covered"].str.contains("another copy").all()


def test_a_graph_over_the_degree_bound_is_cut_only_when_asked(small, tmp_path):
    with pytest.warns(UserWarning, match="over the degree bound of 2"):
        model = saved(small, tmp_path, models="sage_ndp", max_degree=2)
    with pytest.raises(InputError, match="over the degree bound of 2"):
        predict(thinned(small), model, max_epsilon=20)
    with pytest.warns(UserWarning, match="is cut to degree 2"):
        cut = predict(thinned(small), model, max_epsilon=20, bound_degree=True)
    assert cut.summary["releases"].item() == 2


def test_damaged_or_mismatched_files_are_refused(small, tmp_path):
    model, other = saved(small, tmp_path / "a"), saved(small, tmp_path / "b", seed=1)
    with pytest.raises(InputError, match="reads 60 features"):
        predict(jgnnmi.load("demo"), model)
    with pytest.raises(InputError, match="belongs to another model"):
        predict(small, model, private_file=private_file(other))
    private_file(model).write_bytes(b"cut")
    with pytest.raises(InputError, match="as this model's private file"):
        predict(small, model)
    assert private_file(model).read_bytes() == b"cut"
    shutil.copy(other / "weights.safetensors", model)
    with pytest.raises(InputError, match="another model's"):
        predict(small, model)
    description = (other / "model.json").read_text()
    for old, new, message in [
        ('"rows_changed": 2', '"rows_changed": 1', "was changed"),
        ('"format_version": 3', '"format_version": 9', "newer jgnnmi"),
    ]:
        (other / "model.json").write_text(description.replace(old, new))
        with pytest.raises(InputError, match=message):
            predict(small, other)
