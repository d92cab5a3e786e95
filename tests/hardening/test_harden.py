"""`harden` on recipes whose leak is known, its canaries and its budget."""

import dataclasses
import math
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import assert_legible, dense, first_finding, quick_study, write_tables
from sklearn.metrics import roc_auc_score

import jgnnmi
from jgnnmi import InputError, attacks
from jgnnmi.cli.main import main
from jgnnmi.commands.harden import _flags
from jgnnmi.defences import Defence
from jgnnmi.engine import attack_plan
from jgnnmi.hardening import search
from jgnnmi.hardening.allowance import Allowance, confirmation_cost
from jgnnmi.hardening.canary_nodes import plant
from jgnnmi.hardening.candidates import Candidate, between, joined, usual_defences
from jgnnmi.methods import FunctionMethod, GCNMethod
from jgnnmi.report.change_findings import hardening_findings, hardening_in_short

pytestmark = pytest.mark.filterwarnings("ignore:.*guessing")


@pytest.fixture(autouse=True)
def quick_attacks(monkeypatch):
    """The search is the same with any attacks. test_every_command has it with the real ones."""
    monkeypatch.setattr(search, "_ATTACKS", ("loss",))
    monkeypatch.setattr(attack_plan, "_CANDIDATES", ("loss",))
    monkeypatch.setattr(attack_plan, "_needed", lambda *_: [])


@pytest.fixture(scope="module")
def graph():
    """Features that tell the class of most nodes, and a last one that names each node."""
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 3
    features = np.c_[np.eye(3)[labels] + rng.normal(0, 0.4, (600, 3)), np.arange(600)]
    return jgnnmi.Graph(features=features, labels=labels, edges=rng.integers(600, size=(900, 2)))


def memorising(features, edges, labels):
    """It is surer of its members, and no more accurate."""
    known = features[:, 3]
    return lambda rows, _: rows[:, :3] * (1 + 0.7 * np.isin(rows[:, 3], known))[:, None] - 5


@dataclasses.dataclass(frozen=True)
class Sharpened(Defence):
    """Changes how much surer a model is of its members, or also breaks its classes."""

    power: float
    shift: int = 0

    def predict(self, method, weights, query, cache=None):
        rows = np.asarray(query.graph.nodes)[:, :3]
        surer = np.abs(method.predict(weights, query) + 5 - rows).max(axis=1) > 1e-4
        rows = rows * (1 + self.power * surer)[:, None]
        return np.where(np.arange(len(rows))[:, None] % 4, rows, np.roll(rows, self.shift, axis=1))


def harden(graph, candidates, out=None, train=memorising, **settings):
    quick = {"private_models": "none", "shadows": 16, "splits": 3, "report": False}
    quick |= {"model_access": "queries"}  # Sharpened changes only the answers
    config = jgnnmi.HardenConfig(defences=candidates, **quick | settings)
    return jgnnmi.harden(graph, config, train=train, out=out)


def test_it_recommends_the_least_leak_within_the_loss(graph, tmp_path):
    candidates = {"worse": Sharpened(5), "some": Sharpened(0.3), "best": Sharpened(0.1)}
    results = harden(
        graph, candidates | {"dear": Sharpened(0, 1)}, tmp_path, report=True, max_auc=0.65
    )
    rows = results.summary.set_index("defence")
    assert rows["recommended"].idxmax() == "best" and rows["recommended"].sum() == 1
    assert list(rows["effect"][:5]) == [
        "baseline",
        "leaks more",
        *["leaks less"] * 2,
        "not attacked",
    ]
    assert list(rows["stage"][["none", "best", "dear"]]) == ["confirmed", "confirmed", "screened"]
    assert math.isnan(rows["auc"]["dear"]) and not rows["within_loss"]["dear"]
    assert rows["auc"]["best"] != rows["search_auc"]["best"]
    assert rows["confirmed_auc_change_high"]["best"] < 0
    assert results.passed and set(results.tables["gates"]["defence"]) == {"best"}
    assert "worse (+0." in dict(hardening_findings(results))["What makes it worse"]
    assert "It is no guarantee" in dict(hardening_in_short(results))["What to do next"]
    assert first_finding(tmp_path)[0] == "The verdict"
    assert "--defences=best" in (tmp_path / "recommended.flags").read_text()
    for plot in (jgnnmi.report.plot_tradeoff, jgnnmi.report.plot_changes):
        assert_legible(plot(jgnnmi.load_results(tmp_path)))


def test_it_says_when_nothing_helps(graph):
    results = harden(graph, {"worse": Sharpened(5), "same": Sharpened(0.7)}, max_auc=0.6)
    assert list(results.summary["recommended"]) == [True, False, False]
    assert dict(hardening_in_short(results))["What to do next"].startswith("Nothing that was tried")
    assert not results.passed


@pytest.mark.parametrize("rare", [24, 12, 45])
def test_the_limit_holds_for_balanced_accuracy(graph, rare):
    labels = np.where(np.arange(600) < rare, 2, np.arange(600) % 2)
    noise = np.random.default_rng(0).normal(0, 0.3, (600, 3))
    features = np.c_[np.eye(3)[labels] + noise, np.arange(600)]

    @dataclasses.dataclass(frozen=True)
    class Neglecting(Defence):
        """Leaks nothing, and seldom names the rare class."""

        def predict(self, method, weights, query, cache=None):
            return np.asarray(query.graph.nodes)[:, :3] - [0, 0, 1]

    skewed = dataclasses.replace(graph, features=features, labels=labels)
    results = harden(skewed, {"neglecting": Neglecting()}, max_accuracy_loss=0.05)
    _, row = results.summary.itertuples()
    assert row.accuracy_loss < 0.05 < row.balanced_accuracy_loss
    assert not (row.recommended or row.within_loss)


def test_the_basis_of_a_projection_gives_its_members_away(data_dir, tmp_path):
    """Which is why harden refuses it."""
    citeseer = jgnnmi.load("citeseer", data_dir)
    cell = {"samplers": "random", "edge_access": "no_graph", "attacks": "loss", "splits": 1}
    results = quick_study(citeseer, tmp_path, **cell, defences="projection:16:2", save_models=True)
    weights = safetensors.numpy.load_file(next(tmp_path.glob("models/*/weights.safetensors")))
    (basis,) = (value for name, value in weights.items() if "basis" in name)
    gram = dense(citeseer.features @ citeseer.features.T)
    gram += 0.3 * gram.diagonal().mean() * np.eye(len(gram), dtype=np.float32)
    scores = np.linalg.norm(np.linalg.solve(gram, citeseer.features @ basis), axis=1)
    members = np.isin(np.arange(citeseer.num_nodes), results.tables["members"]["node"].astype(int))
    assert roc_auc_score(members, scores) > 0.9 > results.summary["auc"].item() + 0.3


def test_the_gate_and_the_advice_heed_every_attack(graph, monkeypatch):
    monkeypatch.setattr(attack_plan, "_CANDIDATES", ("loss", "mlp"))
    results = harden(graph, {"best": Sharpened(0.1)}, max_tpr=0.5)
    every = results.tables["confirmation"]
    own = every[every["defence"] == "best"].set_index("attack")["tpr_at_1pct"].drop("degree")
    resolved = own.drop(["mlp", "strongest"])  # which are scored on 60 non-members
    assert results.tables["gates"].set_index("attack")["value"].to_dict() == resolved.to_dict()
    results.summary["tpr_at_1pct"] = every["tpr_at_1pct"] = 0.02
    every.loc[(every["defence"] == "best") & (every["attack"] == "loss"), "tpr_at_1pct"] = 0.6
    findings = dict(hardening_in_short(results))
    assert "The attack loss exposes more: 60%" in findings["What to do next"]
    assert "60%" not in findings["The verdict"]


def when_confirming(monkeypatch, confirming):
    """Fills the list as soon as the search turns to fresh splits."""
    check = search.Search._stays_accurate
    monkeypatch.setattr(
        search.Search, "_stays_accurate", lambda *given: confirming.append(1) or check(*given)
    )


def test_a_winner_that_fresh_splits_do_not_bear_out_is_not_recommended(graph, monkeypatch):
    splits, confirming = {False: set(), True: set()}, []

    @dataclasses.dataclass(frozen=True)
    class Lucky(Defence):
        def predict(self, method, weights, query, cache=None):
            return Sharpened(0.7 if confirming else 0).predict(method, weights, query)

    def spying(features, edges, labels):
        splits[bool(confirming)].add(features[:, 3].tobytes())
        return memorising(features, edges, labels)

    when_confirming(monkeypatch, confirming)
    results = harden(graph, Lucky(), train=spying)
    assert list(results.summary["recommended"]) == [True, False]
    assert "did not clearly leak less" in dict(hardening_in_short(results))["What to do next"]
    assert splits[True] and splits[False].isdisjoint(splits[True])


def test_winners_that_cost_too_much_on_fresh_splits_leave_room_for_a_cheaper_one(
    graph, monkeypatch
):
    confirming = []

    @dataclasses.dataclass(frozen=True)
    class Costly(Defence):
        """Breaks the answers for some nodes, and for more of them on fresh splits."""

        power: float
        broken: int

        def predict(self, method, weights, query, cache=None):
            rows = Sharpened(self.power).predict(method, weights, query)
            lost = np.arange(len(rows)) % 100 < self.broken * (2 if confirming else 1)
            return np.where(lost[:, None], np.roll(rows, 1, axis=1), rows)

    when_confirming(monkeypatch, confirming)
    candidates = {"first": Costly(0.05, 8), "close": Costly(0.15, 8), "cheap": Costly(0.3, 0)}
    rows = harden(graph, candidates, max_accuracy_loss=0.1).summary.set_index("defence")
    assert list(rows["stage"][list(candidates)]) == ["attacked", "attacked", "confirmed"]
    assert list(rows["within_loss"][list(candidates)]) == [False, False, True]
    assert rows["recommended"]["cheap"]


def test_a_model_at_chance_gets_no_recommendation(graph, tmp_path):
    def guessing(features, edges, labels):
        return lambda rows, _: np.tile([3.0, -1, -1], (len(rows), 1))

    results = harden(graph, Sharpened(0), tmp_path, guessing, report=True, max_auc=0.9)
    assert not results.summary["recommended"].any() and not results.passed
    assert "the model as it was" in (tmp_path / "recommended.flags").read_text()
    assert first_finding(tmp_path)[0] == "Read this first"


@pytest.mark.filterwarnings("ignore:the budget")
def test_it_resumes_and_keeps_to_its_trainings(graph, tmp_path):
    calls, stop = [], [60]

    def counting(*given):
        calls.append(1)
        if len(calls) in stop:
            raise KeyboardInterrupt
        return memorising(*given)

    def train(features, edges, labels):
        return counting(features, edges, labels)

    def run(out):
        candidates = {f"power {n}": Sharpened(n / 20) for n in range(1, 13)}
        return harden(graph, candidates, out, train, max_trainings=250, same_code=True)

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path)
    resumed, both = run(tmp_path), len(calls)
    calls.clear(), stop.clear()
    assert resumed.summary.equals(run(None).summary)
    assert len(calls) <= 250 and both < len(calls) + 15
    assert any("left untried: " in note for note in resumed.notes)


def test_the_allowance_shrinks_the_confirmation_to_what_is_left():
    assert confirmation_cost(5, 128) == 5 + 128 + 5 * (
        128 - attacks.GuidedAttack().pooled_shadows(128)
    )
    assert Allowance(3000, math.inf, (5, 128)).confirmation(2) == (5, 128)
    splits, shadows = Allowance(3000, 60, (5, 128), spent_seconds=30, pace=0.1).confirmation(2)
    assert 200 < 2 * confirmation_cost(splits, shadows) <= 300
    assert Allowance(3000, 60, (5, 128), spent_seconds=59, pace=0.1).confirmation(2) is None
    assert not Allowance(3000, 60, (5, 128), spent_seconds=31).allows_search(1)


@pytest.mark.parametrize("sparse", [True, False])
def test_canaries_are_what_they_are_called_and_count_in_no_other_figure(small, graph, sparse):
    real = small if sparse else graph
    planted = plant(np.random.default_rng(0), real)
    old, new, nodes = dense(real.features), dense(planted.graph.features), planted.nodes
    assert (planted.graph.labels != real.labels)[nodes["relabelled"]].all()
    for twin in nodes["twin"]:
        (original,) = planted.graph.adjacency[[twin]].indices
        assert (new[twin] == old[original]).all()
        assert planted.graph.labels[twin] != real.labels[original]
    uses, rare = (old != 0).mean(axis=0), new[nodes["rare_features"]]
    assert (rare != 0).any(axis=1).all() and (rare <= old.max(axis=0)).all()
    assert not sparse or (rare @ uses).sum() / rare.sum() < (old @ uses).sum() / old.sum()
    others = planted.ordinary.labels >= 0
    assert set(np.flatnonzero(~others)) == set(np.concatenate(list(nodes.values())))
    assert (new == old)[others].all() and (planted.graph.labels == real.labels)[others].all()


def test_candidates_suit_the_model_and_are_joined_and_halved():
    def names(method, access="weights"):
        return [each.name for each in usual_defences(method, access)]

    assert {"early_stopping:10", "noisy_training:1:4:4"} <= set(names(GCNMethod()))
    of_outputs = set(names(GCNMethod(), "queries")) - set(names(GCNMethod()))
    assert of_outputs == {"label_only", "rounding:1", "top_k:1", "output_noise:1"}
    assert "projection" not in " ".join(names(GCNMethod(), "queries"))
    assert "early_stopping:10" not in names(GCNMethod(epochs=10)) + names(
        FunctionMethod(memorising)
    )
    others = map(Candidate, ["drop_edges:0.1", "top_k:1", "dropout:0.5"])
    assert [c.name for c in joined(Candidate("drop_edges:0.5+label_only"), others)] == [
        "dropout:0.5+drop_edges:0.5+label_only"
    ]
    assert (
        between(Candidate("projection:4:2"), Candidate("projection:16:2")).name == "projection:8:2"
    )
    assert between(Candidate("projection:4:2"), Candidate("projection:16")) is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochs": "10,20"}, "give one epochs"),
        ({"max_accuracy_loss": 2}, "such as 0.02"),
        ({"models": "mlp", "defences": "label_smoothing"}, "mlp cannot take"),
        ({"defences": "noisy_training:0.6:4:4+projection:16:2+rounding:1"}, "gives them away"),
        ({"defences": "projection", "model_access": "queries"}, "gives them away"),
        ({"defences": "early_stopping+label_only"}, "give --model_access=queries"),
        ({"defences": Sharpened(0)}, "leaves the weights as they are"),
    ],
)
def test_what_cannot_be_searched_is_refused(small, settings, message):
    with pytest.raises(InputError, match=message):
        jgnnmi.harden(small, jgnnmi.HardenConfig(**settings))


@pytest.mark.parametrize("folder", [".", "data", "../beside"])
def test_the_recommended_flags_hold_on_another_machine(small, tmp_path, monkeypatch, folder):
    (tmp_path / "here/work").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "here/work")
    write_tables(Path(folder), small)
    graph = jgnnmi.load_tables(edges=f"{folder}/edges.csv", nodes=f"{folder}/nodes.csv")
    config = jgnnmi.HardenConfig(hidden=8, epochs=30, setting="transductive", train_fractions=0.3)
    Path("recommended.flags").write_bytes(_flags(graph, config, None))
    monkeypatch.chdir((tmp_path / "here").rename(tmp_path / "there") / "work")
    assert (
        main(["train", "--flagfile=recommended.flags", "--repeats=1", "--noreport", "--out=t"]) == 0
    )
    assert {"--setting=transductive", "--train_fractions=0.3"} <= set(
        Path("t/run.flags").read_text().split()
    )
