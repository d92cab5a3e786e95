"""An attack's further queries are answered as it asks them, and are charged."""

import dataclasses

import numpy as np
import pytest
from helpers import (
    ONE_VIEW,
    NoisyCentroids,
    build_method,
    quick_study,
)

import jgnnmi
from jgnnmi import InputError
from jgnnmi.attacks import (
    Attack,
    MLPAttack,
    SupervisedAttack,
)
from jgnnmi.attacks.protocol import JobAsk
from jgnnmi.methods.trained_model import Querier, TrainedModel
from jgnnmi.nn import GCN, to_jraph
from jgnnmi.splits import (
    QueryGraph,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(no better than guessing|its own members|unlike)")


LIRA = {"samplers": "random", "edge_access": "all_edges", "attacks": "lira", "attack_splits": 1}
ONE_CELL = {"samplers": "random", "edge_access": "all_edges", "attack_splits": 1}


def test_many_queries_at_once_equal_single_ones(small):
    rng, whole = np.random.default_rng(0), QueryGraph(small.adjacency)
    weights = GCN(3).init(np.zeros(2, "u4"), to_jraph(small))
    model = TrainedModel(Querier(small), build_method("gcn", 3, {}), weights, None, ())
    graphs = [whole.induced(rng.random(200) < 0.7) for _ in range(18)]
    ask = JobAsk(model.jobs, model.querier.trimmed)
    single = [next(ask([graph])) for graph in graphs]
    np.testing.assert_allclose(list(ask(graphs)), single, atol=1e-5)


def test_further_queries_of_a_private_target_are_charged(small):
    settings = LIRA | {"attacks": "lira,learned", "models": NoisyCentroids(hops=2), "splits": 1}
    summary = quick_study(small, **settings, shadows=4, accountant="rdp").summary.set_index(
        "attack"
    )
    assert summary["queries"].to_dict() == {"lira": 1, "learned": 3}
    for row in summary.itertuples():
        mu = np.sqrt(2 * 2 * (1 + row.queries)) / row.noise_multiplier
        assert row.epsilon_spent == pytest.approx(mu**2 / 2 + mu * np.sqrt(-2 * np.log(row.delta)))


class Asking(SupervisedAttack):
    def score(self, evidence):
        graph, halves = evidence.outputs.graph, np.arange(200) < 100
        return sum(evidence.outputs.ask(graph.induced(part) for part in (halves, ~halves))).max(
            axis=1
        )


class Constant(MLPAttack):
    def score(self, evidence):
        return np.zeros(200)


def test_a_supervised_attacks_queries_are_charged_and_an_override_is_heeded(small):
    settings = ONE_VIEW | {"models": "gap_edp", "epochs": 3, "attacks": [Asking(), Constant()]}
    asking, constant = quick_study(small, **settings).summary.itertuples()
    assert (asking.queries, constant.queries, constant.auc) == (3, 1, 0.5)
    assert asking.epsilon_spent > 1.3 * constant.epsilon_spent


def test_a_link_attack_of_ones_own_is_charged_for_probing(small):
    def moved(evidence):
        plain, flipped = evidence.probe()
        moves = np.linalg.norm(flipped - plain, axis=-1)
        return moves + moves.T

    config = jgnnmi.LinkConfig(attacks=moved, layers=1, epochs=5, repeats=1, probed_edges=8)
    own, control = jgnnmi.infer_links(small, config).runs.itertuples()
    assert (own.attack, own.auc, own.queries, control.queries) == ("moved", 1, 1 + own.nodes, 0)


def test_an_attack_of_ones_own_gets_shadows_on_the_members_that_it_chooses(small):
    class Chooser(Attack):
        fewest_shadows, trains_shadows = 2, True

        def prepare(self, knowledge):
            (shadow,) = knowledge.train_shadows([small.labels == 1], ())
            assert (shadow.outputs.logits.argmax(axis=1) == 1).mean() > 0.9
            with pytest.raises(InputError, match="Boolean mask"):
                knowledge.train_shadows([np.arange(5)], ())
            return lambda outputs: outputs.logits[:, 0]

    assert quick_study(small, attacks=Chooser(), shadows=2, **ONE_CELL).runs["auc"].notna().all()


@pytest.mark.parametrize("kernels", ["on", "off"])
def test_a_query_hides_the_features_that_it_says(kernels):
    class Hiding(Attack):
        def prepare(self, knowledge):
            def score(outputs):
                alone = outputs.graph.induced(np.zeros(200, bool))
                masks = np.arange(400) < np.array([[400], [0], [200]])
                asked = [alone, *(dataclasses.replace(alone, kept_features=m) for m in masks)]
                plain, every, none, half = outputs.ask(asked)
                np.testing.assert_allclose(every, plain, atol=1e-5)
                np.testing.assert_allclose(none, none[[0] * 200], atol=1e-5)
                assert np.abs(half - plain).max() > 0.1 < np.abs(half - none).max()
                return plain[:, 0]

            return score

    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=400))
    results = quick_study(graph, attacks=Hiding(), splits=1, kernels=kernels, **ONE_CELL)
    assert results.runs["auc"].notna().all()


def test_every_repeated_query_has_its_own_noise_and_is_charged(small):
    class Repeating(Attack):
        def prepare(self, knowledge):
            def score(outputs):
                asked = [dataclasses.replace(outputs.graph, repeat=each) for each in (0, 1, 1, 2)]
                first, second, same, _ = outputs.ask(asked)
                assert (second == same).all() and (second != first).any()
                return first[:, 0]

            return score

    quick = {"models": "gap_edp", "encoder": False, "hops": 1, "epochs": 20}
    runs = quick_study(small, attacks=Repeating(), splits=1, **ONE_CELL | quick).runs
    assert runs["queries"].item() == 3
    config = jgnnmi.LinkConfig(
        attacks="influence,averaged", repeats=1, probed_edges=30, epsilons=8, **quick
    )
    once, averaged = jgnnmi.infer_links(small, config).summary.iloc[:2].to_dict("records")
    assert averaged["queries"] == 8 * once["queries"] and averaged["auc"] > once["auc"]
    assert averaged["epsilon_spent"] > 4 * once["epsilon_spent"]
