"""What an attacker gains from a deletion, who has kept the model from before it."""

import dataclasses

import numpy as np

from jgnnmi.attacks.learned import LearnedAttack, learned_scorer
from jgnnmi.attacks.protocol import Attack, Knowledge, Outputs, Scorer, without_edges
from jgnnmi.attacks.query_signals import QuerySignals
from jgnnmi.splits.split import QueryGraph


@dataclasses.dataclass(frozen=True)
class OlderModelAttack(Attack):
    """`learned`, which also has the older model's signals and how the deletion moved each."""

    fewest_shadows = LearnedAttack.fewest_shadows
    needs_queries = learns_from_shadows = True

    def questions(self, graph: QueryGraph, features: int) -> list[QueryGraph]:
        return [dataclasses.replace(each, earlier=True) for each in (graph, graph.without_edges())]

    def prepare(self, knowledge: Knowledge) -> Scorer:
        signals = QuerySignals(knowledge, without_edges([s.outputs for s in knowledge.shadows]))

        def further(model: Outputs, alone: np.ndarray) -> list[np.ndarray]:
            assert model.ask is not None
            older = signals(*model.ask(self.questions(model.graph, 0)))
            return [*older, *(older - signals(model.logits, alone))]

        return learned_scorer(knowledge, False, further)
