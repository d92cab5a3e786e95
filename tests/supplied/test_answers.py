"""A model's answers in any form: one logit, classes, rounded probabilities or several labels."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import scipy.special
from helpers import (
    MEMBERS,
    dense,
    first_finding,
    quick_audit,
)
from sklearn.metrics import roc_auc_score

from jgnnmi import InputError
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.outputs import as_logits

pytestmark = pytest.mark.filterwarnings("ignore:.*(own terms|unlike the model|are ignored)")


NOISE = np.random.default_rng(0).normal(size=(200, 3))


def auc(results):
    return results.summary["auc"][0]


@pytest.fixture(scope="module")
def chances(small):
    return scipy.special.softmax(np.eye(3)[small.labels] * (1.5 + MEMBERS[:, None]) + NOISE, 1)


@pytest.fixture(scope="module")
def binary(small):
    return dataclasses.replace(small, labels=small.labels % 2, class_names=["ham", "spam"])


def test_one_logit_or_probability(binary, tmp_path):
    sign = 2 * binary.labels - 1
    logit = sign * (1 + MEMBERS) + NOISE[:, 0]
    pd.DataFrame({"id": range(200), "p_ham": scipy.special.expit(-logit)})[::-1].to_csv(
        tmp_path / "ham.csv", index=False
    )
    np.savetxt(tmp_path / "one.txt", logit)
    for given in (
        logit,
        scipy.special.expit(logit)[:, None],
        lambda *_: logit,
        *tmp_path.iterdir(),
    ):
        assert auc(quick_audit(binary, given)) == pytest.approx(
            roc_auc_score(MEMBERS, sign * logit)
        )
    as_declared = as_logits(binary, scipy.special.expit(logit), "", Order(outputs="logits"))[0]
    np.testing.assert_allclose(np.diff(as_declared)[:, 0], scipy.special.expit(logit))


def test_hard_labels_by_number_or_name(small, chances, tmp_path):
    graph, said = dataclasses.replace(small, class_names=["a b", "c", "d"]), chances.argmax(axis=1)
    names = pd.Series(np.array(graph.class_names)[said], name="prediction")
    names.to_csv(tmp_path / "names.csv", index=False)
    names.str.upper()[::-1].to_csv(tmp_path / "ids.csv", index_label="id")
    for given in (said, np.eye(3)[said], names, *tmp_path.iterdir()):
        results = quick_audit(graph, given)
        assert auc(results) == pytest.approx(roc_auc_score(MEMBERS, said == small.labels))
    assert "classes alone" in results.tables["understated"]["reason"][0]
    from_one = dataclasses.replace(small, class_names="123")
    assert (as_logits(from_one, said + 1, "")[0].argmax(axis=1) == said).all()


def test_rounded_and_truncated_probabilities(small, chances, tmp_path, undrawn):
    top, second = chances.max(axis=1), np.sort(chances)[:, 1:2]
    forms = {
        "rounded to 0.1": chances.round(1),
        "top 2": chances * (chances >= second),
        "top 1": np.c_[chances.argmax(axis=1), top],
    }
    for said, given in forms.items():
        results = quick_audit(small, given, out=tmp_path / said, report=True)
        assert said in first_finding(tmp_path / said)[1].partition("The leak may be larger")[2]
        assert auc(results) == pytest.approx(auc(quick_audit(small, chances)), abs=0.02)
    np.testing.assert_allclose(np.exp(as_logits(small, forms["top 2"], "")[0]), chances, rtol=2e-3)
    five = dataclasses.replace(small, labels=np.arange(200) % 5)
    flat = np.tile([0.3, 0.22, 0.2, 0, 0], (200, 1))
    np.testing.assert_allclose(
        np.exp(as_logits(five, flat, "")[0][0]), [0.3, 0.22, 0.2, 0.14, 0.14]
    )


def test_the_shadows_answer_as_the_model_does(small, chances):
    seen = []

    def spy(logits, labels, adjacency, shadows):
        seen.extend(len(np.unique(each)) for each in (logits, *(z for z, _ in shadows)))
        return logits[:, 0]

    shadows = {"models": "gcn", "hidden": 8, "epochs": 30, "shadows": 2, "setting": "inductive"}
    quick_audit(small, chances.argmax(axis=1), attacks=spy, **shadows)
    assert set(seen) == {2}


def test_without_the_non_members_labels_nothing_is_read_off_their_absence(small, chances):
    graph = dataclasses.replace(small, labels=np.where(MEMBERS, small.labels, -1))
    results = quick_audit(graph, chances)
    (row,) = results.summary.itertuples()
    assert row.auc == pytest.approx(roc_auc_score(MEMBERS, chances.max(axis=1)))
    assert row.train_acc == (chances.argmax(axis=1) == small.labels)[MEMBERS].mean()
    assert np.isnan(row.test_acc) and not row.target_at_chance
    assert "true labels are not known" in results.tables["understated"]["reason"].item()


def test_several_labels_a_node(small, tmp_path):
    sets = np.c_[np.eye(3)[small.labels], small.labels > 0]
    logits = (2 * sets - 1) * (1 + 0.5 * MEMBERS[:, None]) + NOISE[:, [0, 1, 2, 0]]
    fit = -np.logaddexp(0, -(2 * sets - 1) * logits).mean(axis=1)
    for given in (logits, scipy.special.expit(logits)):
        (row,) = quick_audit(small, given, label_sets=sets).summary.itertuples()
        assert row.auc == pytest.approx(roc_auc_score(MEMBERS, fit))
        assert row.test_acc == pytest.approx(((logits > 0) == sets)[~MEMBERS].mean())
    assert quick_audit(small, NOISE[:, [0, 1, 2, 0]], label_sets=sets).summary["target_at_chance"][
        0
    ]
    guessed = auc(quick_audit(small, logits, outputs="multi_label"))
    assert guessed == pytest.approx(
        roc_auc_score(MEMBERS, -np.logaddexp(0, -abs(logits)).mean(axis=1))
    )

    named = [pd.DataFrame(values, columns=list("abcd")) for values in (logits, sets)]
    turned = quick_audit(small, named[0], label_sets=named[1][list("badc")][::-1])
    assert auc(turned) == pytest.approx(roc_auc_score(MEMBERS, fit))
    with pytest.raises(InputError, match="are a, b, c, d, and those of label_sets a, b, c, e"):
        quick_audit(small, named[0], label_sets=named[1].rename(columns={"d": "e"}))

    def ridge(features, edges, labels):
        rows, wanted = features[labels[:, 0] >= 0], 2 * labels[labels[:, 0] >= 0] - 1
        weights = np.linalg.solve(rows.T @ rows + 0.1 * np.eye(60), rows.T @ wanted)
        return lambda features, edges: 3 * features @ weights

    model = ridge(dense(small.features)[MEMBERS], None, sets[MEMBERS])
    assert (
        auc(
            quick_audit(
                small, model, label_sets=sets, train=ridge, attacks="lira", setting="inductive"
            )
        )
        > 0.8
    )
