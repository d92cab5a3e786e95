"""Runs the attacks and their controls on any models. It trains no target."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jgnnmi.attacks.controls import Control, ControlsAndOutputs
from jgnnmi.attacks.protocol import (
    AnyAttack,
    Attack,
    BatchScorer,
    Evidence,
    JobAsk,
    Knowledge,
    Outputs,
    Scorer,
    SupervisedAttack,
    logits_for_job,
    score_job,
    staying,
)
from jgnnmi.attacks.registry import ATTACKS, BLIND, Strongest
from jgnnmi.engine.draws import Draw
from jgnnmi.engine.settings import Attacking
from jgnnmi.errors import InputError
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.registry import Choice
from jgnnmi.seeding import Identity
from jgnnmi.splits.split import QueryGraph
from jgnnmi.training.sweeping import Job, Tag, stream_groups

DEFAULT_SHADOWS = 8
ADDED = "controls and outputs"
_NODES_AT_ONCE = 2**19  # over all the targets that one call scores


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """An attack on the targets, or on blind models. One not `shown` measures what a model adds."""

    name: str
    attack: AnyAttack
    blind: bool
    shown: bool = True

    @property
    def is_control(self) -> bool:
        return self.blind or isinstance(self.attack, Control)

    @property
    def is_candidate(self) -> bool:
        """Whether it is an attack on the target that was asked for, and no control."""
        return self.shown and not self.is_control


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """One target on one query graph, and what the trials find there.

    Attributes:
        names: The columns that tell it from the others.
        outputs: None if it diverged.
        blind: The outputs, on the same query graph, of a model trained on an independent split.
        skipped: The trials that it is spared.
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
    skipped: Sequence[Trial] = ()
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

        own: Any = outputs.ask
        ask = own and (lambda graphs: own(noted(graphs)))
        if isinstance(own, JobAsk):
            ask = JobAsk(lambda graphs: own.jobs(noted(graphs)))
        return staying(dataclasses.replace(outputs, ask=ask), logits_for_job(outputs))

    def runs(self, trial: Trial) -> bool:
        """An unasked blind trial trains no shadows where nothing else tells it of the members."""
        unrelated = self.draw.sampling.ignores_edges and self.names["edge_access"] != "orig"
        needless = not trial.shown and trial.attack.trains_shadows and unrelated
        return not needless and trial not in self.skipped

    def shadows(self, trial: Trial) -> int:
        """How many it has, less those of the pool that diverged."""
        attack, budget, sound = trial.attack, self.knowledge.budget, len(self.knowledge.shadows)
        if not (attack.trains_shadows and sound):
            return sound if attack.fewest_shadows else 0
        return budget - max(0, attack.pooled_shadows(budget) - sound)

    def queries(self, trial: Trial) -> int:
        return (self.names["edge_access"] != "no_graph") + len(self.asked.get(trial, ()))


def shadow_count(attacks: Sequence[Choice], asked: int | None) -> int:
    """Each attack's budget for a target."""
    chosen = {named.name: named.instance for named in map(ATTACKS.resolve, attacks)}
    needs = {name: attack.fewest_shadows for name, attack in chosen.items()}
    if asked is None:
        usual = (
            max(a.usual_shadows, a.fewest_shadows)
            for a in chosen.values()
            if a.fewest_shadows or isinstance(a, Strongest)
        )
        return max(usual, default=0)
    for name, fewest in needs.items():
        if asked < fewest:
            raise InputError(f"{name} needs at least {fewest} shadows, not {asked}")
    return asked


def pool_size(trials: Iterable[Trial], budget: int) -> int:
    wanted = (
        t.attack.pooled_shadows(budget) for t in trials if t.attack.fewest_shadows and t.shown
    )
    return max(wanted, default=budget)


def plan_trials(
    attacks: Sequence[Choice], config: Attacking, with_added: bool, draws: Iterable[Draw]
) -> list[Trial]:
    """`blind` repeats each attack that reads outputs, or `mlp` if none does.

    `draws` has each sampling's first. Members that no known sampler drew may differ by their
    features, and those that failed their test by class.
    """

    def with_epochs(attack: Any) -> AnyAttack:
        has_epochs = "epochs" in getattr(attack, "__dataclass_fields__", ())
        if config.attack_epochs is None or not has_epochs:
            return attack
        return dataclasses.replace(attack, epochs=config.attack_epochs)

    verdicts, controls = [draw.verdict for draw in draws], ["degree"]
    if any(verdict.refuted for verdict in verdicts):
        controls.append("label")
    if any(verdict.tested for verdict in verdicts):
        controls.append("features")
    chosen: dict[str, AnyAttack] = {}
    for named in map(ATTACKS.resolve, [*attacks, *controls * config.degree_control]):
        chosen.setdefault(named.name, with_epochs(named.instance))
    asked = chosen.pop(BLIND, None) is not None
    trials = [Trial(name, attack, False) for name, attack in chosen.items()]
    real = {name: attack for name, attack in chosen.items() if not isinstance(attack, Control)}
    if asked and not real:
        real = {"mlp": with_epochs(ATTACKS["mlp"])}
    if asked or with_added:
        trials += [Trial(name, attack, True, asked) for name, attack in real.items()]
    if with_added:
        trials += [Trial(ADDED, ControlsAndOutputs(), blind, False) for blind in (False, True)]
    return trials


def attacked(
    targets: Iterable[tuple[Tag, list[View]]], trials: Sequence[Trial]
) -> Iterator[tuple[Tag, list[View]]]:
    """Fills in each target's views. A supervised trial is a stage that batches several targets."""
    for trial in trials:
        if isinstance(trial.attack, SupervisedAttack):
            targets = _supervised(trial, trial.attack, targets)
    plain = [trial for trial in trials if isinstance(trial.attack, Attack)]
    for knowledge, of_cell in itertools.groupby(targets, lambda t: [v.knowledge for v in t[1]]):
        # One for each attack under each of the cell's query graphs, serving its blind trial too.
        scorers: dict[tuple[int, Knowledge], Scorer] = {}
        # The first target shows whether waiting for more is of any use.
        window = list(itertools.islice(of_cell, 1))
        while window:
            for known, trial in itertools.product(knowledge, plain):
                views = [v for _, views in window for v in views if v.knowledge is known]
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
    trial: Trial, attack: SupervisedAttack, targets: Iterable[tuple[Tag, list[View]]]
) -> Iterator[tuple[Tag, list[View]]]:
    def jobs(view: View) -> Iterator[Job[tuple[View, int]]]:
        if outputs := view.seen_by(trial):
            for repeat, (known, _) in enumerate(view.draw.attack_splits):
                membership, identity = view.draw.split.members[known], (*view.identity, repeat)
                evidence = Evidence(outputs, view.knowledge, known.copy(), membership, identity)
                yield score_job(attack, evidence)._replace(tag=(view, repeat))

    groups = (((tag, views), [job for v in views for job in jobs(v)]) for tag, views in targets)
    for target, found in stream_groups(groups):
        for (view, repeat), scores in found.items():
            _keep(view, trial, repeat, scores)
        yield target


def _keep(view: View, trial: Trial, repeat: int, scores: Any) -> None:
    scores = np.asarray(scores)
    if scores.shape != view.knowledge.labels.shape or scores.dtype.kind not in "biuf":
        raise InputError(f"attack {trial.name} must return a number for each node")
    view.scores[trial, repeat] = scores if scores.dtype.kind == "f" else scores.astype(float)
