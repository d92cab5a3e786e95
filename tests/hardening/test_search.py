"""`harden`'s search, on training functions whose leak is known."""

import dataclasses
import math

import numpy as np
import pytest
from helpers import (
    assert_legible,
    first_finding,
)

import jgnnmi
from jgnnmi.defences import Defence
from jgnnmi.engine import attack_plan
from jgnnmi.hardening import search
from jgnnmi.report.change_findings import hardening_findings, hardening_in_short

pytestmark = pytest.mark.filterwarnings("ignore:.*guessing")


@pytest.fixture(autouse=True)
def quick_attacks(monkeypatch):
    """The search is the same with any attacks. test_every_command has it with the real ones."""
    monkeypatch.setattr(search, "_ATTACKS", ("loss",))
    monkeypatch.setattr(search, "_CONFIRMING", ("strongest",))
    monkeypatch.setattr(attack_plan, "_STRONGEST_AMONG", ("loss",))
    monkeypatch.setattr(attack_plan, "_required", lambda *_: [])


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
    quick |= {"max_trainings": 3000}  # so that it searches on `train` itself
    quick |= {"model_access": "queries"}  # Sharpened changes only the answers
    config = jgnnmi.HardenConfig(defences=candidates, **quick | settings)
    return jgnnmi.harden(graph, config, train=train, out=out)


def test_it_recommends_the_least_leak_within_the_loss(graph, tmp_path, undrawn):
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


def test_the_gate_and_the_advice_heed_every_attack(graph, monkeypatch):
    monkeypatch.setattr(attack_plan, "_STRONGEST_AMONG", ("loss", "mlp"))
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
