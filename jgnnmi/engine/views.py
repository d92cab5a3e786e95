"""Runs a plan's attacks on any models' outputs. It trains no target."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jgnnmi.attacks.protocol import (
    WEIGHTS,
    BatchScorer,
    Evidence,
    JobAsk,
    Knowledge,
    Outputs,
    Scorer,
    logits_for_job,
    score_job,
    with_device_logits,
)
from jgnnmi.engine.attack_plan import Trial, allows
from jgnnmi.engine.draws import Draw
from jgnnmi.errors import InputError
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.seeds import Identity
from jgnnmi.splits.split import QueryGraph
from jgnnmi.training.jobs import Job, Tag, stream_groups

_NODES_AT_ONCE = 2**19  # over all the targets that one call scores


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """One target on one query graph, and what the trials find there.

    Attributes:
        names: The columns that tell it from the others.
        outputs: None if it diverged.
        blind: The outputs, on the same query graph, of a model trained on an independent split.
        is_retraining: As in a `Case`.
        model_access: Likewise.
        scores: By trial and attack split. Those that need a diverged model are missing.
        asked: By trial, the graphs with edges that it has queried. A repeated one costs no more.
    """

    names: dict[str, Any]
    draw: Draw
    guarantee: Guarantee | None
    knowledge: Knowledge
    outputs: Outputs | None
    blind: Outputs | None
    identity: Identity
    is_retraining: bool = False
    model_access: str = WEIGHTS
    scores: dict[tuple[Trial, int], np.ndarray] = dataclasses.field(default_factory=dict)
    asked: dict[Trial, set[str]] = dataclasses.field(default_factory=dict)

    def seen_by(self, trial: Trial) -> Outputs | None:
        """What a trial attacks, with each query noted. None if a model that it needs diverged."""
        outputs = self.blind if trial.blind else self.outputs
        enough = self.shadows(trial) >= trial.attack.fewest_shadows
        if not (self.outputs and outputs and enough and self.runs(trial)):
            return None
        asked = self.asked.setdefault(trial, set())

        def noted(graphs: Iterable[QueryGraph]) -> list[QueryGraph]:
            graphs = list(graphs)
            asked.update(g.digest for g in graphs if g.adjacency.nnz and g != outputs.graph)
            return graphs

        def watched(model: Outputs) -> Outputs:
            own: Any = model.ask
            ask = own and (lambda graphs: own(noted(graphs)))
            if isinstance(own, JobAsk):
                ask = JobAsk(lambda graphs: own.jobs(noted(graphs)), own.trimmed)
            if inside := model.internals:
                bare = inside.outputs
                inside = inside._replace(outputs=lambda: watched(bare()))
            changed = dataclasses.replace(model, ask=ask, internals=inside)
            return with_device_logits(changed, logits_for_job(model))

        return watched(outputs)

    def runs(self, trial: Trial) -> bool:
        return is_run(
            trial, self.draw, self.names["edge_access"], self.model_access, self.is_retraining
        )

    def shadows(self, trial: Trial) -> int:
        """How many it has, less those of the pool that diverged."""
        attack, budget, sound = trial.attack, self.knowledge.budget, len(self.knowledge.shadows)
        if not (attack.trains_shadows and sound):
            return sound if attack.fewest_shadows else 0
        return budget - max(0, attack.pooled_shadows(budget) - sound)

    def queries(self, trial: Trial) -> int:
        return (self.names["edge_access"] != "no_graph") + len(self.asked.get(trial, ()))


def is_run(
    trial: Trial, draw: Draw, edge_access: str, model_access: str, is_retraining: bool
) -> bool:
    """False for a trial that needs more of the model, or that would cost much and tell little."""
    if not allows(model_access, trial.attack):
        return False
    is_costly = trial.attack.trains_shadows or trial.attack.needs_stand_ins
    if is_retraining:
        return trial.is_candidate and not is_costly
    # Here neither the sampler nor the query tells a blind model's attacker of the members.
    tells = edge_access == "orig" and len(draw.sampling.graph.edges) > 0
    unrelated = draw.sampling.sampler.ignores_edges and not tells
    return trial.shown or not (is_costly and unrelated)


def run_trials(
    targets: Iterable[tuple[Tag, list[View]]], trials: Sequence[Trial]
) -> Iterator[tuple[Tag, list[View]]]:
    """Fills in the scores of each target's views, several targets at a time."""
    for trial in trials:  # each of these wraps the stream of targets in one more generator
        if trial.attack.knows_members:
            targets = _supervised(trial, targets)
    unsupervised = [trial for trial in trials if not trial.attack.knows_members]
    for knowledge, of_cell in itertools.groupby(targets, lambda t: [v.knowledge for v in t[1]]):
        # One for each attack under each of the cell's query graphs, serving its blind trial too.
        scorers: dict[tuple[int, Knowledge], Scorer] = {}
        # The first target's scorers show whether they gain from taking several at once.
        window = list(itertools.islice(of_cell, 1))
        while window:
            for of_query, trial in itertools.product(knowledge, unsupervised):
                views = [v for _, views in window for v in views if v.knowledge is of_query]
                _unsupervised(trial, views, scorers)
            yield from window
            batches = any(isinstance(scorer, BatchScorer) for scorer in scorers.values())
            most = max(1, _NODES_AT_ONCE // len(knowledge[0].labels)) if batches else 1
            window = list(itertools.islice(of_cell, most))  # noqa: B031


def _unsupervised(trial: Any, views: list[View], scorers: dict[Any, Scorer]) -> None:
    seen = {view: outputs for view in views if (outputs := view.seen_by(trial))}
    if not seen:
        return
    if (key := (id(trial.attack), views[0].knowledge)) not in scorers:
        scorers[key] = trial.attack.prepare(views[0].knowledge)
    scorer, models = scorers[key], list(seen.values())
    found = scorer.each(models) if isinstance(scorer, BatchScorer) else map(scorer, models)
    for view, scores in zip(seen, found, strict=True):
        for repeat in range(len(view.draw.attack_splits)):
            _keep(view, trial, repeat, scores)


def _supervised(
    trial: Any, targets: Iterable[tuple[Tag, list[View]]]
) -> Iterator[tuple[Tag, list[View]]]:
    def jobs(view: View) -> Iterator[Job[tuple[View, int]]]:
        if outputs := view.seen_by(trial):
            for repeat, (known, _) in enumerate(view.draw.attack_splits):
                membership, identity = view.draw.split.members[known], (*view.identity, repeat)
                evidence = Evidence(outputs, view.knowledge, known.copy(), membership, identity)
                yield score_job(trial.attack, evidence)._replace(tag=(view, repeat))

    groups = (((tag, views), [job for v in views for job in jobs(v)]) for tag, views in targets)
    for target, found in stream_groups(groups):
        for (view, repeat), scores in found.items():
            _keep(view, trial, repeat, scores)
        yield target


def _keep(view: View, trial: Trial, repeat: int, scores: Any) -> None:
    scores = np.asarray(scores)
    if scores.shape != view.knowledge.labels.shape or scores.dtype.kind not in "biuf":
        raise InputError(f"attack {trial.name} must return a number for each example")
    view.scores[trial, repeat] = scores if scores.dtype.kind == "f" else scores.astype(float)
