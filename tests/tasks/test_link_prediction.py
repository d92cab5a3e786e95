import dataclasses

import numpy as np
import pandas as pd
import pytest
from helpers import aucs, first_finding
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import paired_cosine_distances

import jgnnmi
from jgnnmi.attacks import Attack
from jgnnmi.splits import Split
from jgnnmi.tasks import LinkPrediction


@pytest.fixture(scope="module")
def ratings():
    """Four kinds of taste; a user with one item; a repeat; ids that overlap."""
    rng = np.random.default_rng(0)
    users = rng.integers(60, size=1500)
    table = pd.DataFrame({"user": users, "item": users % 4 * 40 + rng.integers(50, size=1500)})
    table.loc[len(table)] = 60, 3
    return table.assign(day=rng.permutation(len(table)))


@pytest.fixture(scope="module")
def shop(ratings):
    return jgnnmi.load_interactions(ratings)


def factorised(features, edges):
    """A training in NumPy: each node's embedding is its row of the smoothed adjacency's SVD."""
    matrix = np.eye(len(features))
    matrix[tuple(edges)] = 1
    values, vectors = np.linalg.eigh(matrix)
    rows = vectors[:, -24:] * np.sqrt(values[-24:])
    return lambda features, edges: rows


def halved(graph, seed=0):
    members = np.random.default_rng(seed).permutation(len(graph.edges)) < len(graph.edges) // 2
    pairs = graph.edges[members]
    return members, factorised(graph.features, np.c_[pairs.T, pairs.T[::-1]])


def listed(graph, members):
    names = graph.ids[graph.edges[members]]
    return pd.DataFrame(np.char.partition(names, " ")[..., 2], columns=["user", "item"])


def test_its_figures_match_scikit_learn(small):
    task, rng = LinkPrediction(small), np.random.default_rng(0)
    rows, held_out = rng.normal(size=(200, 8)), rng.random(len(small.edges)) < 0.5
    cosines = 1 - paired_cosine_distances(*rows[small.edges.T])
    assert task.signal(rows) == pytest.approx(cosines)
    others = task.pairs[len(small.edges) :]
    assert len(others) == len(small.edges) and not small.adjacency[tuple(others.T)].any()
    scores = [np.sum(rows[p[:, 0]] * rows[p[:, 1]], 1) for p in (small.edges[held_out], others)]
    truth = np.repeat([1, 0], list(map(len, scores)))
    assert task.utility(rows, held_out) == pytest.approx(roc_auc_score(truth, np.r_[*scores]))


def test_an_edges_neighbours_are_the_other_edges_at_each_end(shop):
    task, (users, items) = LinkPrediction(shop), shop.edges.T
    values = np.random.default_rng(0).normal(size=(len(users), 2))
    for ends, near in zip((users, items), task.neighbours(None), strict=True):
        dense = (ends[:, None] == ends) & ~np.eye(len(ends), dtype=bool)
        assert near.counts.tolist() == dense.sum(axis=1).tolist()
        wanted = dense @ values / np.maximum(dense.sum(axis=1, keepdims=True), 1)
        assert near.means(values) == pytest.approx(wanted, abs=1e-5)
    assert (task.pairs[:, 0] < shop.users).all() and (task.pairs[:, 1] >= shop.users).all()


def test_a_study_shows_the_query_graphs_the_users_and_a_blind_model(small, tmp_path, undrawn):
    config = jgnnmi.StudyConfig(
        task="link_prediction", splits=2, shadows=4, epochs=30, attacks="loss,learned,blind"
    )
    results = jgnnmi.study(small, config, out=tmp_path)
    auc = results.summary.set_index(["edge_access", "attack", "blind_of"])["auc"]
    assert auc["orig", "learned", ""] > max(0.9, auc["all_edges", "learned", ""] + 0.1)
    assert auc.xs("blind", level="attack").to_numpy() == pytest.approx(0.5, abs=0.08)
    assert auc.xs("popularity", level="attack").to_numpy() == pytest.approx(0.5, abs=0.1)
    assert "which edges were in its training data" in first_finding(tmp_path)[1]
    page = (tmp_path / "report.html").read_text()
    assert "How the query graph changes the leak" in page and "true edge that was held out" in page

    risk, users = (
        results.tables[name].query("attack == 'loss' and edge_access == 'orig'")
        for name in ("risk", "risk_users")
    )
    own = risk[
        (risk["source"] == users["user"].iloc[0]) | (risk["target"] == users["user"].iloc[0])
    ]
    assert users["edges"].iloc[0] == len(own)
    assert users["risk"].iloc[0] == pytest.approx(np.average(own["risk"], weights=own["times"]))


def test_no_attack_sees_the_training_edges_that_a_model_is_served_on(shop):
    seen = []

    class Spy(Attack):
        fewest_shadows = 2

        def prepare(self, knowledge):
            seen.extend(shadow.outputs.graph for shadow in knowledge.shadows)
            return lambda outputs: seen.append(outputs.graph) or np.zeros(len(shop.edges))

    config = {"attacks": Spy(), "shadows": 2, "edge_access": "orig", "degree_control": False}
    jgnnmi.study(shop, jgnnmi.StudyConfig(models=factorised, splits=1, **config))
    members, model = halved(shop)
    jgnnmi.audit(shop, listed(shop, members), model, jgnnmi.AuditConfig(**config), train=factorised)
    assert len(seen) == 6 and {graph.adjacency.nnz for graph in seen} == {2 * len(shop.edges)}


@pytest.mark.parametrize("model", ["lightgcn", "sage"])
def test_a_recommender_learns_tastes_without_features(shop, model):
    config = jgnnmi.StudyConfig(
        models=model, splits=1, epochs=30, attacks="loss", edge_access="orig"
    )
    summary = jgnnmi.study(shop, config).summary
    assert (summary["utility"] > 0.75).all() and not summary["target_at_chance"].any()


def test_guided_is_ahead_of_the_plain_score(shop):
    config = jgnnmi.StudyConfig(
        models=factorised, splits=1, attacks="loss,guided", shadows=16, edge_access="orig"
    )
    found = aucs(jgnnmi.study(shop, config))
    assert found["guided"] > found["loss"]


def test_with_times_the_members_are_the_earliest(ratings):
    timed = jgnnmi.load_interactions(ratings, jgnnmi.InteractionConfig(time_column="day"))
    config = jgnnmi.StudyConfig(
        models=factorised, attacks="loss", edge_access="orig", save_scores=True
    )
    scores = jgnnmi.study(timed, config).tables["scores"].query("attack == 'loss'")
    first = ratings.groupby(["user", "item"])["day"].min()
    days = scores["edge"].map({f"user {u} -- item {i}": day for (u, i), day in first.items()})
    assert days[scores["member"]].max() < days[~scores["member"]].min()
    assert scores["member"].mean() == pytest.approx(0.5, abs=0.01)


def test_embeddings_scores_and_files_give_one_audit(shop, tmp_path):
    members, model = halved(shop)
    rows, config = model(None, None), jgnnmi.AuditConfig(attacks="loss")
    products = np.sum(rows[shop.edges[:, 0]] * rows[shop.edges[:, 1]], axis=1)
    listed(shop, members).sample(frac=1, random_state=0).to_csv(tmp_path / "train.csv", index=False)

    def scoring(features, edges, pairs):
        return np.sum(rows[pairs[0]] * rows[pairs[1]], axis=1)

    for given, answers in [
        (listed(shop, members), rows),
        (tmp_path / "train.csv", (rows[: shop.users], rows[shop.users :])),
        (listed(shop, members).to_numpy().T, scoring),
    ]:
        found = aucs(jgnnmi.audit(shop, given, answers, config))
        assert found["loss"] == pytest.approx(roc_auc_score(members, products), abs=1e-4)
        assert set(found.keys()) == {"loss", "popularity"}


def test_rows_in_another_order_are_a_doubt_and_fail_a_gate(shop):
    members, model = halved(shop)
    rows = np.random.default_rng(0).permutation(model(None, None))
    with pytest.warns(UserWarning, match="no higher than random pairs|no better than guessing"):
        results = jgnnmi.audit(shop, listed(shop, members), rows, jgnnmi.AuditConfig(max_auc=0.9))
    assert not results.passed and "order of the rows" in results.tables["doubts"]["doubt"][0]


def test_validation_edges_are_in_no_training_and_no_figure(shop):
    (members, model), sizes = halved(shop), []
    held_out = ~members & (np.arange(len(members)) % 4 == 0)
    kept = set(map(tuple, shop.edges[held_out].tolist()))

    def train(features, edges):
        sizes.append(len(kept & set(map(tuple, edges.T.tolist()))))
        return factorised(features, edges)

    results = jgnnmi.audit(
        shop,
        listed(shop, members),
        model,
        jgnnmi.AuditConfig(attacks="lira", shadows=2),
        train=train,
        validation=listed(shop, held_out),
    )
    assert sizes == [0, 0]
    assert results.summary["scored_non_members"].max() == np.sum(~members & ~held_out)


@pytest.mark.parametrize(
    ("members", "answers", "message"),
    [
        (lambda g, m: m, None, "must be edges"),  # a mask may follow the table's order, or ours
        (lambda g, m: [[0, 159], [1, 0]] * 3, None, "no edge of the graph"),
        (lambda g, m: [[999, 1]] * 3, None, "user 999"),
        (lambda g, m: listed(g, m | True), None, "no non-members"),
        (listed, lambda g: np.zeros(len(g.edges)), "audit_scores"),
        (listed, lambda g: np.zeros(2 * len(g.edges)), "audit_scores"),
    ],
)
def test_unclear_inputs_are_refused(shop, members, answers, message):
    mask, model = halved(shop)
    with pytest.raises(jgnnmi.InputError, match=message):
        jgnnmi.audit(shop, members(shop, mask), answers(shop) if answers else model)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "node_classification"}, "not for node_classification, but for link_prediction"),
        ({"models": "gap_edp"}, "gap_edp is for node classification"),
        ({"models": "votes_ndp"}, "votes_ndp is for node classification"),
        ({"models": "gin"}, "gin is for graph classification"),
        ({"defences": "label_only"}, "LabelOnly is for classification"),
        ({"defences": "label_smoothing"}, "a setting that this model lacks"),
        ({"samplers": "snowball"}, "snowball draws nodes"),
        ({"setting": "transductive"}, "no setting transductive"),
    ],
)
def test_what_does_not_fit_is_refused(shop, settings, message):
    with pytest.raises(jgnnmi.InputError, match=message):
        jgnnmi.study(shop, jgnnmi.StudyConfig(**settings))


def test_shadows_of_one_graph_under_two_tasks_are_kept_apart(small, tmp_path):
    shared = {"samplers": "random", "splits": 1, "attacks": "lira", "shadows": 2, "epochs": 30}
    for task in ("node_classification", "link_prediction"):
        config = jgnnmi.StudyConfig(
            task=task, shadow_dir=tmp_path / "pools", report=False, **shared
        )
        jgnnmi.study(small, config, out=tmp_path / task)
    folders = tuple(str(tmp_path / task) for task in ("node_classification", "link_prediction"))
    with pytest.raises(jgnnmi.InputError, match="differ in the task"):
        jgnnmi.compare(jgnnmi.CompareConfig(results=folders))
    tasks = ["link_prediction" in file.read_text() for file in tmp_path.glob("pools/*/*.json")]
    assert sorted(tasks) == [False, False, True, True]  # the shadows, and the blind models


def test_a_training_gets_the_members_edges_alone(small):
    task = LinkPrediction(dataclasses.replace(small, name="x"))
    members = np.arange(len(small.edges)) % 3 == 0
    seen = task.restrict(Split.induced(task.examples, members), "inductive").adjacency
    assert (seen[tuple(small.edges.T)] == members).all() and seen.nnz == 2 * members.sum()
