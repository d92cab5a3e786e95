"""`audit`: the attacks, on a model that was trained elsewhere."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi._cpu.switch import with_configs_kernels
from jgnnmi.attacks import signals
from jgnnmi.attacks.protocol import Shadow
from jgnnmi.attacks.registry import ATTACKS, BLIND
from jgnnmi.data.graph import Graph, is_path, title
from jgnnmi.data.members import member_mask
from jgnnmi.errors import InputError
from jgnnmi.experiments.attacking import DEFAULT_SHADOWS, attacked, plan_trials
from jgnnmi.experiments.audited import Audited
from jgnnmi.experiments.bounding import with_bounds
from jgnnmi.experiments.config import AuditConfig
from jgnnmi.experiments.doubts import doubts_about
from jgnnmi.experiments.foreign import Predict, Train
from jgnnmi.experiments.planning import (
    check_graph,
    with_joint,
)
from jgnnmi.experiments.pools import pool_parent
from jgnnmi.experiments.progress import progress_bars
from jgnnmi.experiments.recording import Pieces, digest_of, graph_flags, recorded
from jgnnmi.experiments.sampling import sampling_tables
from jgnnmi.experiments.tabulating import attack_tables, target_piece
from jgnnmi.results.tables import Results

_ONLY_IF_ASKED = ("gbase", BLIND)  # thousands of queries; a row for each other attack
_SHADOW_SOURCES = "models, a train function, or shadow_logits with shadow_members"


@with_configs_kernels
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
    config = config or AuditConfig()
    work = Audited(graph, member_mask(graph, members, config.row_order), config)
    target = work.foreign.outputs(model, work.query_of(work.split.members), "the model's output")
    saved = None
    if shadow_logits is not None or shadow_members is not None:
        saved = work.foreign.saved_shadows(shadow_logits, shadow_members, work.query_of)
        # An attack must learn from the shadows what it asks the target.
        target = dataclasses.replace(target, ask=None)
    if sum(source is not None for source in (config.models, train, saved)) > 1:
        raise InputError(f"shadows come from only one of {_SHADOW_SOURCES}")
    trainable = bool(config.models or train)
    if config.shadows and not trainable:
        raise InputError("shadows is how many to train, so it needs models, as in --models=gcn")
    count = len(saved) if saved else trainable * (config.shadows or DEFAULT_SHADOWS)
    needs = dict(_needs(count, trainable, queryable=target.ask is not None))
    if saved and _counts_reveal(saved, work.split.members):
        needs["learned"] = "shadows whose members were drawn independently of the model's"
    trials = plan_trials(_chosen(config, needs), config, trainable, [work.draw])
    if config.models:
        work.recipe(config.setting)  # which refuses what cannot be trained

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
        for doubt in doubts_about(graph, work.split.members, target.logits):
            work.notes.doubt(doubt)
        if trainable:
            work.find_setting(target, train)
        recipe = work.recipe(work.setting) if config.models else None
        if recipe:
            shadows, blind = work.built_in(recipe, count, pool_parent(config, out))
        elif train:
            shadows, blind = work.own(train, count)
        reach = max(recipe.method.reach if recipe else 0, (config.layers or 2) + 1)
        with progress_bars(progress) as new_bar:
            on_attacked = new_bar(f"{title(graph)}: attacks", 1)
            views = list(attacked(graph, [work.subject(target, shadows, blind, reach)], trials))
            on_attacked()
        piece = target_piece(graph, views, work.notes, config.save_scores)
        tables = attack_tables(graph, [piece], work.notes)
        tables |= sampling_tables([[work.draw]], [work.setting], [config.edge_access])
        allowed = [{"attack": name, "allowed": not n, "needs": n} for name, n in needs.items()]
        tables["attacks"] = pd.DataFrame(allowed)
        tables = with_joint(with_bounds(tables, {}), []) | work.notes.doubt_table()
        return Results(tables, work.notes.texts())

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
