import dataclasses

import numpy as np
import pytest
import scipy.stats
from helpers import first_finding, mild_ridge

import jgnnmi
from jgnnmi import PeopleConfig, audit_people
from jgnnmi.metrics.intervals import wilson_interval


def test_an_unusual_non_member_is_at_more_risk_than_the_mean(medium, tmp_path):
    features = np.c_[medium.features.toarray(), 9 * (np.arange(600) == 401)]
    labels = np.where(np.arange(600) == 401, (medium.labels + 1) % 3, medium.labels)
    graph = dataclasses.replace(medium, features=features, labels=labels, feature_names=None)
    config = PeopleConfig(ids="401,2", splits=16, max_auc=0.9)
    results = audit_people(graph, config, train=mild_ridge, members=np.arange(300), out=tmp_path)
    people, groups = results.summary.set_index("person"), results.tables["worst_off"]
    assert people["member"].to_dict() == {"2": True, "401": False}
    assert people["auc_low"]["401"] > 0.9 > groups["auc_high"][0]
    assert groups["people"].tolist() == [300, 10] and groups["auc"][1] > groups["auc"][0]
    assert not results.passed and "the person 401 outscores" in first_finding(tmp_path)[1]
    best = results.tables["attacks"].set_index("attack")["auc"][people["attack"].iloc[0]]
    assert groups["auc"][0] == pytest.approx(best, abs=0.02)


def test_luck_makes_no_one_worse_off(medium):
    rng, usual = np.random.default_rng(0), 3 * np.eye(3)[medium.labels]

    def blind(features, edges, labels):
        noise = rng.normal(size=usual.shape)
        return lambda features, edges: usual + noise

    with pytest.warns(UserWarning, match="do not visibly fit"):
        results = audit_people(medium, PeopleConfig(ids=[0], splits=16), train=blind)
    assert results.tables["worst_off"]["auc"].to_numpy() == pytest.approx(0.5, abs=0.1)


def test_a_user_is_the_mean_of_their_edges():
    rng = np.random.default_rng(0)
    users = rng.integers(30, size=600)
    shop = jgnnmi.load_interactions(
        {"user": users + 1, "item": users % 3 * 30 + rng.integers(35, size=600)}
    )
    config = PeopleConfig(ids=[7], splits=4, shadows=4, models="lightgcn", epochs=20)
    (row,) = audit_people(shop, config).summary.itertuples()
    assert (row.person, row.splits) == ("user 7", 4) and row.auc_low > 0.6


@pytest.mark.parametrize("hits", [0, 3, 12])
def test_wilsons_interval_is_scipys(hits):
    wanted = scipy.stats.binomtest(hits, 12).proportion_ci(method="wilson")
    assert wilson_interval(hits, 12)[2:] == pytest.approx(tuple(wanted), abs=1e-9)


@pytest.mark.parametrize(
    ("ids", "message"), [("5,nobody", "no node 'nobody'"), (None, "name the people")]
)
def test_an_unknown_id_is_refused(small, ids, message):
    with pytest.raises(jgnnmi.InputError, match=message):
        audit_people(small, PeopleConfig(ids=ids))
