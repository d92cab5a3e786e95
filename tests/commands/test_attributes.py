import dataclasses

import numpy as np
import pytest
from helpers import first_finding
from scipy.spatial.distance import cdist
from scipy.stats import norm

import jgnnmi
from jgnnmi import AttributeConfig, infer_attributes

MEMBERS = np.arange(600) % 2 == 0


@pytest.fixture(scope="module")
def people(medium):
    """`hint` tells the sex with an AUC of 0.76, and nothing tells the town."""
    rng = np.random.default_rng(0)
    sex, town = rng.integers(2, size=600), rng.integers(3, size=600)
    own = [
        np.eye(2)[sex],
        np.eye(3)[town],
        sex + rng.normal(size=600),
        medium.labels * 2,
        np.ones(600),
    ]
    names = ["Sex=f", "Sex=m", "town=a", "town=b", "town=c", "hint", "twice", "same"]
    features = np.column_stack(
        [*own, rng.normal(size=(600, 4)), rng.normal(size=600) + medium.labels * 3]
    )
    return dataclasses.replace(
        medium, features=features, feature_names=[*names, *"abcde"], schema=None
    )


def remembering(graph, members):
    """It is sure of a row only if it was trained on that very row."""
    rows, labels = graph.features[members], np.eye(3)[graph.labels[members]]

    def model(features, edges):
        usual = -((features[:, -1:] - 3 * np.arange(3)) ** 2) / 2
        return usual + 5 * np.exp(-9 * cdist(features, rows)) @ labels

    return model


def inferred(graph, attribute, model, out=None, **settings):
    config = AttributeConfig(attribute=attribute, **settings)
    return infer_attributes(graph, config, members=MEMBERS, model=model, out=out)


@pytest.mark.parametrize(("attribute", "imputed"), [("sex", norm.cdf(0.5**0.5)), ("town", 0.5)])
def test_a_planted_leak_is_found_beside_the_best_imputation(people, attribute, imputed, tmp_path):
    results = inferred(people, attribute, remembering(people, MEMBERS), tmp_path, max_leak=0.05)
    row = results.summary.iloc[0]
    assert row["auc"] > 0.97 and row["leak_low"] > 0.15 and not results.passed
    assert row[["imputation_auc", "non_member_auc"]].tolist() == pytest.approx(
        [imputed] * 2, abs=0.08
    )
    assert "gives away something" in first_finding(tmp_path)[1]


def test_blind_models_are_cleared_at_the_stated_confidence(people):
    """Each was trained on a half of its own, so it knows members and non-members alike."""
    halves, config = (
        np.random.default_rng(1).random((6, 2, 600)) < 0.5,
        AttributeConfig(attribute="Sex"),
    )
    rows = [
        infer_attributes(
            people, config, members=members, model=remembering(people, own)
        ).summary.iloc[0]
        for members, own in halves
    ]
    assert sum(row["leak_low"] <= 0 <= row["leak_high"] for row in rows) >= 5
    assert min(row["lead"] for row in rows) > 0.05  # a lead over imputation is no training's leak


def test_no_query_holds_anyones_true_value(people):
    asked, model = [], remembering(people, MEMBERS)
    inferred(people, "hint", lambda f, e: asked.append(np.ptp(f[:, 5])) or model(f, e))
    assert asked[3:] == [0] * 10  # after three that check the model


def test_our_own_models_get_an_interval_over_splits(people, tmp_path):
    config = AttributeConfig(attribute="sex", splits=3, epochs=30, max_leak=0.2)
    results = infer_attributes(people, config, out=tmp_path)
    assert results.passed and results.summary["leak"].item() == pytest.approx(
        results.runs["leak"].mean()
    )
    assert "would have shown four times out of five" in first_finding(tmp_path)[1]


@pytest.mark.parametrize(
    ("attribute", "message"),
    [
        ("same", "the same for every node"),
        ("twice", "is the label"),
        ("label", "is the label"),
        ("age", "no feature is named 'age'; the first are Sex, town"),
        ("town=a", "name its column"),
        (None, "name the attribute"),
    ],
)
def test_an_attribute_that_cannot_be_inferred_is_refused(people, attribute, message):
    with pytest.raises(jgnnmi.InputError, match=message):
        infer_attributes(people, AttributeConfig(attribute=attribute))


def test_saved_outputs_are_refused(people):
    with pytest.raises(jgnnmi.InputError, match="saved outputs will not do"):
        inferred(people, "sex", remembering(people, MEMBERS)(people.features, None))


def test_a_model_that_ignores_the_queried_features_is_refused(people):
    model = remembering(people, MEMBERS)
    with pytest.raises(jgnnmi.InputError, match="ignores the features"):
        inferred(people, "sex", lambda features, edges: model(people.features, edges))


def test_one_of_several_unnamed_one_hot_columns_passes_no_gate(people):
    unnamed = dataclasses.replace(people, feature_names=None)
    with pytest.warns(UserWarning, match="give the attribute away by themselves"):
        assert not inferred(unnamed, "0", remembering(people, MEMBERS), max_leak=0.1).passed
