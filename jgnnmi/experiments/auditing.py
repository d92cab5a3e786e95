"""`audit`: the attacks, on a model that was trained elsewhere."""

import dataclasses
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.attacks import signals
from jgnnmi.attacks.protocol import Knowledge, Outputs, Shadow
from jgnnmi.attacks.registry import ATTACKS, BLIND
from jgnnmi.data.graph import Graph, is_path, title
from jgnnmi.data.members import member_mask
from jgnnmi.errors import InputError
from jgnnmi.experiments.attacking import DEFAULT_SHADOWS, Subject, attacked, plan_trials
from jgnnmi.experiments.bounding import with_bounds
from jgnnmi.experiments.config import AuditConfig
from jgnnmi.experiments.draws import Draw, plan_attack_splits, sampling_like
from jgnnmi.experiments.foreign import ForeignModels, Predict, Train
from jgnnmi.experiments.planning import Notes, budget_of, check_fits, check_graph, plan_variants
from jgnnmi.experiments.pools import Pool, Recipe, pool_parent
from jgnnmi.experiments.progress import progress_bars
from jgnnmi.experiments.recording import Pieces, digest_of, graph_flags, recorded
from jgnnmi.experiments.sampling import sampling_tables
from jgnnmi.experiments.tabulating import attack_tables, target_piece
from jgnnmi.methods.preparation import largest_sizes, membership_task
from jgnnmi.methods.querying import Querier
from jgnnmi.metrics.accuracy import accuracy
from jgnnmi.results.tables import Results
from jgnnmi.seeding import seeded_rng
from jgnnmi.splits.split import QueryGraph, Split, induced_edges, query_graph

_ONLY_IF_ASKED = ("gbase", BLIND)  # thousands of queries; a row for each other attack
_SHADOW_SOURCES = "models, a train function, or shadow_logits with shadow_members"
_UNLIKE = 0.1


def audit(
    graph: Graph,
    members: Any,
    model: Predict | Any,
    config: AuditConfig | None = None,
    *,
    train: Train | None = None,
    shadow_logits: Any = None,
    shadow_members: Any = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Attacks one model. The tables are those of `study`, and `attacks`, what the inputs allow.

    Args:
        graph: The whole graph, members and non-members.
        members: The nodes that it was trained on: ids, a Boolean mask, or a file of ids.
        model: A function from dense features and edges, of shape (2, directed edges), to logits or
            probabilities. Or those outputs themselves, as an array or a .npy or .csv file.
        config: The attacks. Its `models` names a built-in method to train shadows with.
        train: Or your own training: a function from features, edges and labels to such a model.
            A label of -1 marks a node that must not be trained on.
        shadow_logits: Or saved shadows' outputs, of shape (shadows, nodes, classes),
        shadow_members: with their members, as masks of shape (shadows, nodes).
        out: As in `study`.
        progress: As in `study`.
    """
    check_graph(graph)
    work = _Audit(graph, member_mask(graph, members), config or AuditConfig())
    target = work.foreign.outputs(model, work.query_of(work.split.members), "the model's output")
    saved = None
    if shadow_logits is not None or shadow_members is not None:
        saved = work.foreign.saved_shadows(shadow_logits, shadow_members, work.query_of)
        # An attack must learn from the shadows what it asks the target.
        target = dataclasses.replace(target, ask=None)
    config = work.config
    if sum(source is not None for source in (config.models, train, saved)) > 1:
        raise InputError(f"shadows come from only one of {_SHADOW_SOURCES}")
    trainable = bool(config.models or train)
    if config.shadows and not trainable:
        raise InputError("shadows is how many to train, so it needs models, as in --models=gcn")
    count = len(saved) if saved else trainable * (config.shadows or DEFAULT_SHADOWS)
    needs = dict(_needs(count, trainable, queryable=target.ask is not None))
    if saved and _counts_reveal(saved, work.split.members):
        needs["learned"] = "shadows whose members were drawn independently of the model's"
    trials = plan_trials(_chosen(config, needs), config, with_added=trainable)
    recipe = work.recipe() if config.models else None

    files = {"members": members, "logits": model}
    files |= {"shadow_logits": shadow_logits, "shadow_members": shadow_members}
    flags = {
        name: Path(file).expanduser().resolve() for name, file in files.items() if is_path(file)
    }
    inputs = {"the members and outputs": digest_of(work.split.members, target.logits)}
    if saved:
        inputs["the shadows"] = digest_of(
            signals.shadow_members(saved), signals.shadow_logits(saved)
        )

    def attack(_: Pieces) -> Results:
        shadows, blind = saved or [], None
        if recipe:
            shadows, blind = work.built_in(recipe, count, pool_parent(config, out))
        elif train:
            shadows, blind = work.own(train, count)
        reach = max(recipe.method.reach if recipe else 0, (config.layers or 2) + 1)
        with progress_bars(progress) as new_bar:
            on_attacked = new_bar(f"{title(graph)}: attacks", 1)
            views = list(attacked(graph, [work.subject(target, shadows, blind, reach)], trials))
            on_attacked()
        tables = attack_tables(graph, [target_piece(graph, views, work.notes)], work.notes)
        tables |= sampling_tables([[work.draw]], [config.setting], [config.edge_access])
        allowed = [{"attack": name, "allowed": not n, "needs": n} for name, n in needs.items()]
        tables["attacks"] = pd.DataFrame(allowed)
        return Results(with_bounds(tables, {}), work.notes.texts())

    flags, own = {**graph_flags(graph), **flags}, callable(model) or train is not None
    return recorded(out, "audit", config, attack, [graph], flags, inputs=inputs, own_code=own)


def _needs(shadows: int, trainable: bool, queryable: bool) -> Iterator[tuple[str, str]]:
    """What each attack still lacks, if anything."""
    to_train = "shadows to train: models, or a train function"
    for name, attack in ATTACKS.items():
        if attack.needs_queries and not (queryable and trainable):
            yield name, f"the model as a function, in Python, and {to_train}"
        elif shadows < attack.fewest_shadows:
            yield name, f"{attack.fewest_shadows} shadows" if shadows else "shadows"
        else:
            yield name, ""
    yield BLIND, "" if trainable else to_train


def _counts_reveal(shadows: list[Shadow], members: np.ndarray) -> bool:
    """Whether the target was drawn in one design with the shadows, each node IN equally often."""
    masks = signals.shadow_members(shadows)
    if len(same := np.flatnonzero((masks == members).all(axis=1))):
        raise InputError(f"shadow {same[0]} has the model's own members; leave it out")
    return bool(np.ptp(masks.sum(axis=0) + members) == 0)


def _chosen(config: AuditConfig, needs: dict[str, str]) -> list[str]:
    allowed = [name for name, need in needs.items() if not need]
    for name in config.attacks or ():
        if needs[name]:
            sources = f" (from {_SHADOW_SOURCES})" * (needs[name] == "shadows")
            raise InputError(
                f"{name} needs {needs[name]}{sources}; these inputs allow {', '.join(allowed)}"
            )
    return list(config.attacks or (name for name in allowed if name not in _ONLY_IF_ASKED))


class _Audit:
    """One graph and its members, found usable."""

    def __init__(self, graph: Graph, members: np.ndarray, config: AuditConfig) -> None:
        if members.all() or not members.any():
            missing = "non-members" if members.any() else "members"
            raise InputError(
                f"there are no {missing}; the graph must hold both the nodes that the model was "
                "trained on and some that it was not"
            )
        self.graph, self.config, self.notes = graph, config, Notes()
        self.foreign = ForeignModels(graph, self.notes)
        self.split = Split(members, induced_edges(graph, members))
        sampling = sampling_like(graph, config, config.samplers, members)
        parts = plan_attack_splits(
            seeded_rng(config.seed, "audit"), graph, self.split, config, "the audit"
        )
        self.draw = Draw(sampling, 0, self.split, parts)

    def query_of(self, members: np.ndarray) -> QueryGraph:
        split = Split(members, induced_edges(self.graph, members))
        return query_graph(self.graph, split, self.config.edge_access)

    def recipe(self) -> Recipe:
        graph, config = self.graph, self.config
        if len(config.epsilons or ()) > 1:
            raise InputError("an audit's shadows have one epsilon")
        sizes = largest_sizes([membership_task(graph, self.split, config.setting)])
        (variant,) = plan_variants(
            [str(config.models)], config, graph.num_classes, sizes, self.notes
        )
        check_fits(graph, [variant])
        (guarantee,) = variant.guarantees
        budget = budget_of(config, guarantee.budget) if guarantee else None
        return Recipe(self.draw.sampling, config.setting, variant.model, variant.method, budget)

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
            return self.foreign.trained(train, trained_on, self.config.setting, query)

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
        if shadows:
            self._compare_accuracy(target, shadows)
        self.notes.tell("one model gives no interval, since its nodes are not independent")
        identity = (config.seed, "audit")
        knowledge = Knowledge(
            graph.features, graph.labels, shadows, lambda: sampling.prior, reach, identity
        )
        names = {"setting": config.setting, "train_fraction": sampling.fraction}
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
