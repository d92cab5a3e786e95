"""An attack that queries the model and uses shadows, in `study` and in `audit`."""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import LogisticRegression

import jgnnmi
from jgnnmi.attacks import Attack, Knowledge, Outputs, log_odds


class Isolation(Attack):
    """Asks about each node without its edges, and compares its confidence with the shadows'."""

    fewest_shadows = 4
    needs_queries = True

    def prepare(self, knowledge: Knowledge) -> Callable:
        def confidence_alone(outputs: Outputs) -> np.ndarray:
            no_edges = outputs.graph.induced(np.zeros(len(knowledge.labels), bool))
            (logits,) = outputs.ask([no_edges])
            return log_odds(logits, knowledge.labels)

        usual = np.mean([confidence_alone(shadow.outputs) for shadow in knowledge.shadows], axis=0)
        return lambda outputs: confidence_alone(outputs) - usual


def train(features: np.ndarray, edges: np.ndarray, labels: np.ndarray) -> Callable:
    """A model from another framework: logistic regression on a node and its neighbours."""

    def rows(features: np.ndarray, edges: np.ndarray) -> np.ndarray:
        around = np.zeros_like(features)
        np.add.at(around, edges[0], features[edges[1]])
        return np.hstack([features, around / 4])

    model = LogisticRegression().fit(rows(features, edges)[labels >= 0], labels[labels >= 0])
    return lambda features, edges: model.decision_function(rows(features, edges))


def show(results: jgnnmi.Results) -> None:
    print(results.summary[["model", "attack", "auc"]].to_string(index=False), end="\n\n")


graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=600))
attacks = {"attacks": ["loss", Isolation()], "edge_access": "all_edges", "shadows": 4}

models = {"gcn": "gcn", "logistic": train}
show(jgnnmi.study(graph, jgnnmi.StudyConfig(models=models, samplers="random", splits=2, **attacks)))

# Here the model is trained apart from the library, on the subgraph of its members.
members = np.random.default_rng(0).random(graph.num_nodes) < 0.5
edges = np.array(graph.adjacency[members][:, members].nonzero())
model = train(graph.features[members].toarray(), edges, graph.labels[members])
config = jgnnmi.AuditConfig(setting="inductive", **attacks)
show(jgnnmi.audit(graph, members, model, config, train=train))
