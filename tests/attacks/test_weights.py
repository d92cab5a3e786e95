"""What each `model_access` gives an attack, and what `weights` finds with the most."""

import dataclasses

import numpy as np
import pytest
from helpers import MEMBERS, ONE_VIEW, aucs, dense, quick_audit, quick_study, ridge

import jgnnmi
from jgnnmi import InputError
from jgnnmi.attacks import Attack

CELL = {**ONE_VIEW, "splits": 1, "attack_splits": 1}


def spy(seen, **needs):
    def prepare(self, knowledge):
        return lambda outputs: seen.append((outputs, knowledge)) or outputs.logits.max(axis=1)

    return type("Spy", (Attack,), {"prepare": prepare, **needs})()


def test_each_access_gives_no_more_than_it_says_of_the_target_and_the_shadows(small):
    seen = []
    attacks = {"spy": spy(seen, fewest_shadows=2), "reader": spy([], needs_weights=True)}
    accesses = ["outputs", "queries", "weights"]
    results = quick_study(small, **CELL, attacks=attacks, shadows=2, model_access=accesses)
    given = [
        {(bool(m.ask), bool(m.internals)) for m in (outputs, *(s.outputs for s in known.shadows))}
        for outputs, known in seen[::2]  # the others are the blind models
    ]
    assert given == [{(False, False)}, {(True, False)}, {(True, True)}]
    assert [bool(outputs.ask) for outputs, _ in seen[1::2]] == [False, True, True]
    rows = results.summary[["model_access", "attack"]].to_numpy().tolist()
    assert rows == [*([access, "spy"] for access in accesses), ["weights", "reader"]]
    with pytest.raises(InputError, match="weights needs model_access=weights"):
        quick_study(small, attacks="weights", model_access="queries")
    with pytest.raises(InputError, match="model_access=weights needs more than these inputs give"):
        quick_audit(small, ridge(dense(small.features), None, small.labels), model_access="weights")


def test_our_models_show_their_parameters_hidden_rows_and_gradients(small):
    seen, slopes = [], np.random.default_rng(0).normal(size=(200, 3))
    quick_study(small, **CELL, attacks=[spy(seen, needs_weights=True)], defences="label_only")
    ((outputs, _),) = seen
    inside, alone = outputs.internals, outputs.graph.without_edges()
    (name, kernel), (_, bias), (last_name, last), (_, last_bias) = sorted(
        inside.parameters().items(), key=lambda each: (each[0].rpartition("/")[0], -each[1].ndim)
    )
    features = dense(small.features)
    hidden = features @ kernel + bias
    assert any(
        rows.shape == hidden.shape and np.allclose(rows, hidden, atol=1e-5)
        for rows in inside.hidden_rows(alone).values()
    )
    found = inside.gradients(alone, slopes)
    np.testing.assert_allclose(found[last_name], hidden.clip(0).T @ slopes, atol=1e-3)
    np.testing.assert_allclose(
        found[name], features.T @ (slopes @ last.T * (hidden > 0)), atol=1e-3
    )

    assert set(np.unique(outputs.logits)) == {0, 5}
    (bare,) = inside.outputs().ask([dataclasses.replace(alone, features=features[::-1])])
    np.testing.assert_allclose(bare, (hidden.clip(0) @ last + last_bias)[::-1], atol=1e-4)
    with pytest.raises(InputError, match=r"features must be finite, and of shape \(200, 60\)"):
        list(outputs.ask([dataclasses.replace(alone, features=features[1:])]))


def test_a_torch_module_shows_them_too_and_an_audit_reads_them_by_default(small):
    torch = pytest.importorskip("torch", reason="needs the oracle extra: make oracle")
    features, seen = dense(small.features), []
    slopes = np.random.default_rng(0).normal(size=(200, 3))

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.last = torch.nn.Linear(60, 8), torch.nn.Linear(8, 3)

        def forward(self, x):
            return self.last(self.first(x).relu())

    def train(features, edges, labels):
        model, x, y = Net(), torch.tensor(features), torch.tensor(labels)
        optimizer = torch.optim.Adam(model.parameters(), 0.05)
        for _ in range(30):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y, ignore_index=-1).backward()
            optimizer.step()
        return model

    torch.manual_seed(0)
    model = train(features, None, np.where(MEMBERS, small.labels, -1).astype(int))
    quick_audit(small, model, attacks=[spy(seen, needs_weights=True)])
    ((outputs, _),) = seen
    inside, graph = outputs.internals, outputs.graph
    hidden = model.first(torch.tensor(features)).detach().numpy()
    np.testing.assert_array_equal(inside.parameters()["first.weight"], model.first.weight.detach())
    np.testing.assert_allclose(inside.hidden_rows(graph)["first"], hidden, atol=1e-5)
    found = inside.gradients(graph, slopes)["last.weight"]
    np.testing.assert_allclose(found, slopes.T @ hidden.clip(0), atol=1e-3)
    (changed,) = outputs.ask([dataclasses.replace(graph, features=features[::-1])])
    np.testing.assert_allclose(changed, outputs.logits[::-1], atol=1e-5)

    results = quick_audit(small, model, max_auc=0.99, train=train, setting="transductive")
    assert aucs(results)["weights"] > aucs(results)["loss"] and "understated" not in results.tables


def test_it_finds_a_basis_that_was_computed_from_the_members(wide):
    defence = "noisy_training:2:2:2+projection:32:0+label_only"
    results = quick_study(wide, **CELL, attacks="learned,weights", defences=defence)
    assert aucs(results)["weights"] > max(0.85, aucs(results)["learned"] + 0.2)
    assert "give its members away" not in str(results.tables.get("untried"))


def test_on_cora_it_is_ahead_of_learned_and_finds_nothing_in_a_blind_model(data_dir, optimised):
    config = jgnnmi.StudyConfig(**CELL, attacks="learned,weights,blind", degree_control=False)
    summary = jgnnmi.study(jgnnmi.load("cora", data_dir), config).summary
    found = summary.set_index(["attack", "blind_of"])["auc"]
    assert found["weights", ""] > found["learned", ""] + 0.04
    assert found["blind", "weights"] == pytest.approx(0.5, abs=0.04)
