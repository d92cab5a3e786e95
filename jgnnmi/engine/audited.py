"""What an audit works on: the members, the model, and shadows that imitate it."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from jgnnmi.attacks.protocol import Knowledge, Outputs, Shadow
from jgnnmi.data.alignment import Order
from jgnnmi.data.graph import Graph
from jgnnmi.engine.attacking import View
from jgnnmi.engine.draws import Draw, plan_attack_splits, sampling_like
from jgnnmi.engine.foreign import ForeignModels
from jgnnmi.engine.grid import for_graph, plan_cells
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.pools import Pools
from jgnnmi.engine.progress import Advance
from jgnnmi.engine.scaling import attackers_features
from jgnnmi.engine.setting_probe import fitting_setting, probes
from jgnnmi.engine.settings import (
    METHOD_SETTINGS,
    FeatureScaling,
    Privacy,
)
from jgnnmi.errors import InputError
from jgnnmi.methods.preparation import largest_sizes, membership_task
from jgnnmi.methods.querying import Querier
from jgnnmi.metrics.accuracy import accuracy
from jgnnmi.registry import Choice
from jgnnmi.seeding import seeded_rng
from jgnnmi.splits.split import QueryGraph, Split, query_graph

_UNLIKE = 0.1


class Unstated(str):
    """A default that the user has not confirmed."""


class Audited:
    """One graph and its members, found usable."""

    def __init__(self, graph: Graph, members: np.ndarray, config: Any) -> None:
        if members.all() or not members.any():
            missing = "non-members" if members.any() else "members"
            raise InputError(
                f"there are no {missing}; the graph must hold both the nodes that the model was "
                "trained on and some that it was not"
            )
        lists = [k for k in (*METHOD_SETTINGS, "epsilons") if np.size(getattr(config, k)) > 1]
        if lists:
            raise InputError(
                f"an audit's shadows have one {lists[0].replace('epsilons', 'epsilon')}"
            )
        self.graph, self.config, self.notes = graph, config, Notes()
        self.setting, self._querier = str(config.setting), Querier(graph, config.backend)
        order = Order(config.class_order, config.row_order, self.notes.warn)
        self.foreign = ForeignModels(graph, self.notes, order)
        self.split = Split.induced(graph, members)
        sampling = sampling_like(graph, config, config.samplers, members)
        parts = plan_attack_splits(
            seeded_rng(config.seed, "audit"), graph, self.split, config, "the audit", True
        )
        self.draw = Draw(sampling, 0, self.split, parts)

    def query_of(self, members: np.ndarray) -> QueryGraph:
        split = Split.induced(self.graph, members)
        return query_graph(self.graph, split, self.config.edge_access)

    def pools(self, trainer: Choice, setting: str, parent: Path | None = None) -> Pools:
        graph, config = self.graph, self.config
        # A train function is the model's own recipe, and the config's settings are for `models`.
        heeded, notes = (config, self.notes) if config.models else (Privacy(), Notes())
        sizes = largest_sizes([membership_task(graph, self.split, setting)])
        cells = plan_cells([trainer], heeded, graph.num_classes, sizes, notes)
        (cell,) = for_graph(cells, graph, config if config.models else FeatureScaling(), notes)
        return Pools(cell, self.draw.sampling, setting, self._querier, parent, config.chunk_size)

    def view_with_new_shadows(
        self,
        target: Outputs,
        trainer: Choice,
        budget: int,
        pooled: int,
        parent: Path | None,
        on_shadow: Advance,
    ) -> View:
        def probe(setting: str) -> list[np.ndarray]:
            return probes(self.pools(trainer, setting), self.split, target.graph)

        if isinstance(self.config.setting, Unstated):
            self.setting = fitting_setting(target.logits, self.graph.labels, probe, self.notes)
        pools, access = self.pools(trainer, self.setting, parent), self.config.edge_access
        shadows = pools.shadows(pooled, (access,), self.notes)[access]
        ((_, model),) = pools.models("blind", 1)
        ((_, blind),) = pools.answers([(self.split, model)], (access,))
        view = self.view(target, shadows, blind[access], pools.cell.method.reach)
        train = pools.trainer(access, self.notes, on_shadow)
        knowledge = dataclasses.replace(view.knowledge, train_shadows=train, budget=budget)
        return dataclasses.replace(view, knowledge=knowledge)

    def view(
        self, target: Outputs, shadows: list[Shadow], blind: Outputs | None = None, reach: int = 0
    ) -> View:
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
        reach = max(reach, 1 + (config.layers or 2))
        knowledge = Knowledge(
            features,
            graph.labels,
            shadows,
            prior=lambda: sampling.prior,
            reach=reach,
            identity=identity,
        )
        names = {"setting": self.setting, "train_fraction": sampling.fraction}
        names |= {"sampler": sampling.name, "model": "audited", "epsilon": math.inf, "variant": ""}
        names |= {"split": 0, "seed": 0, "edge_access": config.edge_access}
        return View(names, self.draw, None, knowledge, target, blind, identity)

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
