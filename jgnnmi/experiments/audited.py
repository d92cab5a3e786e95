"""What an audit works on: the members, the model, and shadows that imitate it."""

import dataclasses
import math
from pathlib import Path

import numpy as np

from jgnnmi.attacks.protocol import Knowledge, Outputs, Shadow
from jgnnmi.data.alignment import Order
from jgnnmi.data.graph import Graph
from jgnnmi.errors import InputError
from jgnnmi.experiments.attacking import Subject
from jgnnmi.experiments.config import AuditConfig, Unstated
from jgnnmi.experiments.declarations import attackers_features, note_scaling, scaler_for
from jgnnmi.experiments.draws import Draw, plan_attack_splits, sampling_like
from jgnnmi.experiments.foreign import ForeignModels, Train
from jgnnmi.experiments.planning import (
    Notes,
    budget_of,
    check_fits,
    plan_variants,
)
from jgnnmi.experiments.pools import Pool, Recipe
from jgnnmi.experiments.setting_probe import PROBES, built_in_probes, fitting_setting
from jgnnmi.methods.preparation import largest_sizes, membership_task
from jgnnmi.methods.querying import Querier
from jgnnmi.metrics.accuracy import accuracy
from jgnnmi.seeding import seeded_rng
from jgnnmi.splits.split import QueryGraph, Split, induced_edges, query_graph

_UNLIKE = 0.1


class Audited:
    """One graph and its members, found usable."""

    def __init__(self, graph: Graph, members: np.ndarray, config: AuditConfig) -> None:
        if members.all() or not members.any():
            missing = "non-members" if members.any() else "members"
            raise InputError(
                f"there are no {missing}; the graph must hold both the nodes that the model was "
                "trained on and some that it was not"
            )
        self.graph, self.config, self.notes = graph, config, Notes()
        self.setting = str(config.setting)
        order = Order(config.class_order, config.row_order, self.notes.warn)
        self.foreign = ForeignModels(graph, self.notes, order)
        self.split = Split(members, induced_edges(graph, members))
        sampling = sampling_like(graph, config, config.samplers, members)
        parts = plan_attack_splits(
            seeded_rng(config.seed, "audit"), graph, self.split, config, "the audit", True
        )
        self.draw = Draw(sampling, 0, self.split, parts)

    def query_of(self, members: np.ndarray) -> QueryGraph:
        split = Split(members, induced_edges(self.graph, members))
        return query_graph(self.graph, split, self.config.edge_access)

    def find_setting(self, target: Outputs, train: Train | None) -> None:
        querier = Querier(self.graph, self.config.backend)

        def probe(setting: str) -> list[np.ndarray]:
            if train is None:
                return built_in_probes(self.recipe(setting), self.split, target.graph, querier)
            trained = self.foreign.trained
            return [trained(train, self.split, setting, target.graph).logits for _ in range(PROBES)]

        if isinstance(self.config.setting, Unstated):
            self.setting = fitting_setting(target.logits, self.graph.labels, probe, self.notes)

    def recipe(self, setting: str) -> Recipe:
        graph, config = self.graph, self.config
        if len(config.epsilons or ()) > 1:
            raise InputError("an audit's shadows have one epsilon")
        sizes = largest_sizes([membership_task(graph, self.split, setting)])
        (variant,) = plan_variants(
            [str(config.models)], config, graph.num_classes, sizes, self.notes
        )
        check_fits(graph, [variant])
        (guarantee,) = variant.guarantees
        budget = budget_of(config, guarantee.budget) if guarantee else None
        model, method, scaler = variant.model, variant.method, scaler_for(graph, config, variant)
        note_scaling(graph, scaler, self.notes)
        return Recipe(self.draw.sampling, setting, model, method, budget, scaler)

    def built_in(
        self, recipe: Recipe, count: int, parent: Path | None
    ) -> tuple[list[Shadow], Outputs | None]:
        config, querier = self.config, Querier(self.graph, self.config.backend)
        shadows, blind = (
            Pool(recipe, purpose, size, querier, parent, config.chunk_size)
            for purpose, size in (("shadow", count), ("blind", 1))
        )
        access = config.edge_access
        return shadows.shadows(access, self.notes), blind.outputs(0, self.split, access)

    def own(self, train: Train, count: int) -> tuple[list[Shadow], Outputs]:
        def outputs(trained_on: Split, queried_on: Split) -> Outputs:
            query = query_graph(self.graph, queried_on, self.config.edge_access)
            return self.foreign.trained(train, trained_on, self.setting, query)

        splits = [self.draw.sampling.draw("shadow", index) for index in range(count)]
        shadows = [Shadow(outputs(split, split), split.members) for split in splits]
        return shadows, outputs(self.draw.sampling.draw("blind", 0), self.split)

    def subject(
        self, target: Outputs, shadows: list[Shadow], blind: Outputs | None, reach: int
    ) -> Subject:
        graph, config, sampling = self.graph, self.config, self.draw.sampling
        if target.ask is None:
            shadows = [
                s._replace(outputs=dataclasses.replace(s.outputs, ask=None)) for s in shadows
            ]
            blind = blind and dataclasses.replace(blind, ask=None)
        if shadows:
            self._compare_accuracy(target, shadows)
        self.notes.tell("one model gives no interval, since its nodes are not independent")
        identity = (config.seed, "audit")
        features = attackers_features(graph, config)
        knowledge = Knowledge(
            features, graph.labels, shadows, lambda: sampling.prior, reach, identity
        )
        names = {"setting": self.setting, "train_fraction": sampling.fraction}
        names |= {"sampler": config.samplers, "model": "audited", "epsilon": math.inf}
        names |= {"split": 0, "seed": 0, "edge_access": config.edge_access}
        return Subject(names, self.draw, None, knowledge, target, blind, identity)

    def _compare_accuracy(self, target: Outputs, shadows: list[Shadow]) -> None:
        own, *others = (
            [accuracy(outputs.logits, self.graph.labels, part) for part in (members, ~members)]
            for outputs, members in [(target, self.split.members), *shadows]
        )
        usual = np.mean(others, axis=0)
        if np.abs(usual - own).max() > _UNLIKE:
            self.notes.warn(
                f"the shadows are unlike the model, which weakens their attacks: their train and "
                f"test accuracy is {usual[0]:.2f} and {usual[1]:.2f}, and its {own[0]:.2f} and "
                f"{own[1]:.2f}; check the row order, edge_access and the shadows' settings"
            )
