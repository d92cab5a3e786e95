"""A user's training is run as often as was asked, and never twice."""

import shutil
import stat
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import MEMBERS, ONE_VIEW, STORED, default_audit, dense, printed, quick_audit, ridge

import jgnnmi
from jgnnmi import InputError
from jgnnmi.attacks import GBASE, AveragedAttack, LabelOnlyAttack
from jgnnmi.engine import user_trainings

pytestmark = pytest.mark.filterwarnings("ignore:the shadows do not visibly")


@pytest.fixture(scope="module")
def model(small):
    return ridge(dense(small.features), None, np.where(MEMBERS, small.labels, -1))


@pytest.fixture
def trainings(monkeypatch):
    """It counts beside the user's function, which would otherwise see its own count change."""
    done, usual = [], jgnnmi.methods.FunctionMethod.fit
    monkeypatch.setattr(
        jgnnmi.methods.FunctionMethod, "fit", lambda *given: done.append(1) or usual(*given)
    )
    return done


def audit(graph, model, train=ridge, **settings):
    usual = {"attacks": "lira", "setting": "inductive", "shadows": 4}
    return quick_audit(graph, model, train=train, **usual | settings)


def scaled(scale):
    def train(features, edges, labels):
        own = ridge(features, edges, labels)
        return lambda *query: scale * own(*query)

    return train


@pytest.mark.parametrize("shadows", [2, 4])
def test_a_default_audit_costs_its_shadows_and_no_more(small, model, trainings, shadows):
    default_audit(small, model, train=ridge, shadows=shadows, attack_splits=1)
    assert len(trainings) == shadows


@pytest.mark.parametrize(
    ("asked", "cost"),
    [
        ({"retrainings": 2}, 6),
        ({"attacks": "lira,blind"}, 5),
        ({"defences": "none,rounding,top_k"}, 4),
        ({"defences": "none,drop_edges"}, 9),
        ({"attacks": "guided", "shadows": 16}, 16),
    ],
)
def test_a_dry_run_says_what_is_asked_for_and_its_one_training_is_kept(
    small, model, trainings, tmp_path, capsys, asked, cost
):
    planned = audit(small, model, dry_run=True, out=tmp_path, **asked).summary
    assert (planned["trainings"].sum(), planned["kept"].sum(), len(trainings)) == (cost, 1, 1)
    assert planned["seconds"].sum() == pytest.approx((cost - 1) * planned["seconds_each"][0])
    assert f"{cost - 1} trainings are to be run" in printed(capsys)
    audit(small, model, out=tmp_path, **asked)
    assert len(trainings) == cost


def test_a_study_costs_its_targets_and_shadows(small, trainings):
    config = {**ONE_VIEW, "models": ridge, "splits": 3, "shadows": 4, "attacks": "loss,lira"}
    planned = jgnnmi.study(small, jgnnmi.StudyConfig(**config, dry_run=True), progress=False)
    assert planned.summary.set_index("purpose")["trainings"].to_dict() == {"shadow": 4, "target": 3}
    trainings.clear()
    jgnnmi.study(small, jgnnmi.StudyConfig(**config))
    assert len(trainings) == 7


@pytest.mark.parametrize("attacks", ["learned", [LabelOnlyAttack(queries=4)]])
def test_after_a_crash_and_as_the_pool_grows_none_is_run_again(
    small, model, trainings, tmp_path, monkeypatch, attacks
):
    whole, answer = audit(small, model, attacks=attacks, shadows=6), user_trainings._answer
    trainings.clear()

    def crashing(*given):
        if len(trainings) == 3:
            raise KeyboardInterrupt
        return answer(*given)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(user_trainings, "_answer", crashing)
        audit(small, model, attacks=attacks, out=tmp_path / "first")
    audit(small, model, attacks=attacks, out=tmp_path / "first")
    assert len(trainings) == 4
    grown = audit(small, model, attacks=attacks, shadows=6, shadow_dir=tmp_path / "first/shadows")
    assert len(trainings) == 6
    pd.testing.assert_frame_equal(grown.runs, whole.runs)
    for path in (tmp_path / "first/shadows").rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_changed_code_or_data_is_noticed_unless_the_code_is_named(
    small, model, trainings, tmp_path
):
    def cost(train, graph=small, **settings):
        trainings.clear()
        audit(graph, model, train, shadow_dir=tmp_path, **settings)
        return len(trainings)

    assert [cost(scaled(1)), cost(scaled(1))] == [4, 0]
    with pytest.warns(UserWarning, match="has changed since .* give same_code"):
        assert cost(scaled(2)) == 4
    assert [cost(scaled(1)), cost(scaled(3), same_code=True)] == [0, 0]
    assert [cost(scaled(s), train_name=n) for s, n in ((1, "a"), (2, "a"), (2, "b"))] == [4, 0, 4]

    fewer = jgnnmi.Graph(features=small.features, labels=small.labels, edges=small.edges[1:])
    weighed = jgnnmi.Graph(
        features=small.features,
        labels=small.labels,
        edges=small.edges,
        edge_weights=np.arange(len(small.edges)),
    )
    with warnings.catch_warnings(action="ignore"):  # that these functions take no weights
        for graph in (fewer, weighed):
            assert cost(scaled(1), graph, train_name="a", same_code=True) == 4
    assert cost(scaled(1), setting="transductive") == 4
    with pytest.warns(UserWarning, match="not asked what these attacks need"):
        assert cost(scaled(1), attacks=[LabelOnlyAttack(queries=2)]) == 4
        assert cost(scaled(1), attacks=[AveragedAttack(repeats=2)]) == 4
    assert cost(scaled(1), attacks=[LabelOnlyAttack(queries=2)]) == 0


def test_a_dry_run_with_nothing_to_train_says_so(small, model, capsys):
    quick_audit(small, model, dry_run=True)
    assert printed(capsys).startswith("0 trainings are to be run")


def test_an_attack_with_questions_of_its_own_gets_the_models_themselves(small, model):
    few = jgnnmi.Graph(features=small.features, labels=small.labels, edges=small.edges[:20])
    assert audit(few, model, attacks=[GBASE(masks=1)], layers=1).summary["auc"].item() > 0.6

    class Undeclared(jgnnmi.attacks.Attack):
        fewest_shadows = 2

        def prepare(self, knowledge):
            first = knowledge.shadows[0].outputs
            list(first.ask([first.graph.induced(MEMBERS)]))

    with pytest.raises(InputError, match="had not declared; set needs_queries"):
        audit(small, model, attacks=[Undeclared()])


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda: 1 / 0, "training of shadow failed with ZeroDivisionError"),
        (lambda: lambda features, edges: features[:7, :3], "7.*200|200.*7"),
        (lambda: None, "train must return a function"),
    ],
)
def test_a_failure_is_named_and_the_finished_are_kept(
    small, model, trainings, tmp_path, result, message
):
    def train(features, edges, labels):
        return result() if len(trainings) == 3 else ridge(features, edges, labels)

    with pytest.raises(InputError, match=f"({message}).*finished trainings are kept in"):
        audit(small, model, train, out=tmp_path, train_name="mine")
    audit(small, model, train, out=tmp_path, train_name="mine")
    assert len(trainings) == 3 + 2


def test_a_damaged_file_is_refused(small, model, tmp_path):
    audit(small, model, shadow_dir=tmp_path)
    file = next(tmp_path.rglob("*.safetensors"))
    file.write_bytes(file.read_bytes()[:-1] + b"\x07")
    with pytest.raises(InputError, match=r"damaged.*delete it to train it anew"):
        audit(small, model, shadow_dir=tmp_path)


def test_stored_answers_of_format_one_are_used(small, model, tmp_path):
    def never(features, edges, labels):
        pytest.fail("it was trained again")

    folder = shutil.copytree(STORED / "answers_format_1", tmp_path / "kept")
    stored = audit(small, model, never, shadows=2, shadow_dir=folder, train_name="stored")
    assert stored.summary["auc"][0] == pytest.approx(
        audit(small, model, shadows=2).summary["auc"][0]
    )
