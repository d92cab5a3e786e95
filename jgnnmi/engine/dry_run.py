"""`dry_run`: the trainings that a plan needs, and their likely time from one of each kind."""

import collections
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from jgnnmi.engine.driver import Plan
from jgnnmi.engine.membership import Case, Membership
from jgnnmi.engine.shadow_checks import MOST_CHECKS
from jgnnmi.engine.shadows import ShadowPool
from jgnnmi.engine.targets import Target, Trainer
from jgnnmi.engine.views import is_run
from jgnnmi.report.terminal import show_dry_run
from jgnnmi.results.tables import Results

STAND_IN = "stand-in"


class Need(NamedTuple):
    """Some trainings for one purpose. They take as long as `like` does, and `kept` are done."""

    model: str
    purpose: str
    like: Target
    trainings: int
    kept: int = 0


def dry_run(trainer: Trainer, needs: Iterable[Need], shown: bool, *notes: str) -> Results:
    """It runs one training of each model. A user's is one that they need, and is kept."""
    needs = [need for need in needs if need.trainings]
    seconds: dict[str, float] = {}
    for need in needs:
        if need.model not in seconds:
            seconds[need.model] = _seconds(trainer, need.like)
    return _results(needs, seconds, shown, notes)


def dry_run_of(plan: Plan, shown: bool) -> Results:
    needs = [need for need in _needs(plan) if need.trainings]
    timed = dry_run(plan.trainer, needs, shown=False).summary
    seconds = dict(zip(timed["model"], timed["seconds_each"], strict=True))
    # Counted again, since the training that was timed may now be kept.
    return _results(list(_needs(plan)) if _is_kept_on_disk(plan) else needs, seconds, shown, ())


def _is_kept_on_disk(plan: Plan) -> bool:
    sources: Any = (case.shadows for case in _membership(plan).cases.values())
    return any(source.is_users and source.parent for source in sources)


def _results(
    needs: list[Need], seconds: Mapping[str, float], shown: bool, notes: Iterable[str]
) -> Results:
    columns = ["model", "purpose", "trainings", "kept"]
    rows = [{name: getattr(need, name) for name in columns} for need in needs if need.trainings]
    table = (
        pd.DataFrame(rows, columns=columns).groupby(columns[:2], sort=False, as_index=False).sum()
    )
    table["seconds_each"] = table["model"].map(seconds).astype(float)
    table["seconds"] = (table["trainings"] - table["kept"]) * table["seconds_each"]
    caveat = "the times are for one training after another, without compiling or the attacks"
    results = Results({"summary": table}, (*notes, caveat))
    if shown:
        show_dry_run(results)
    return results


def _seconds(trainer: Trainer, target: Target) -> float:
    if (kept := trainer.kept_seconds(target)) is not None:
        return kept
    for _ in range(2 if target.cell.method.traced else 1):  # the first of ours compiles
        start = time.perf_counter()
        list(trainer.trained([target]))
    return time.perf_counter() - start


def _membership(plan: Plan) -> Membership:
    assert isinstance(plan.measurement, Membership)
    return plan.measurement


def _needs(plan: Plan) -> Iterator[Need]:
    trainer, membership = plan.trainer, _membership(plan)
    by_source: dict[Any, list[Case]] = collections.defaultdict(list)
    counted: set[Any] = set()  # defences of the answers share a user's trainings

    def need(purpose: str, target: Target, is_saved: bool = False) -> Need:
        key = trainer.name_of(target)
        is_new, is_kept = key not in counted, is_saved or trainer.kept_seconds(target) is not None
        counted.add(key)
        return Need(target.cell.model, purpose, target, is_new, is_new and is_kept)

    for case in membership.cases.values():
        by_source[case.shadows].append(case)
    for source, cases in by_source.items():
        if isinstance(source, ShadowPool):
            for purpose, targets in _pooled(membership, source, cases).items():
                folder = source.folder(purpose)
                for index, target in enumerate(targets):
                    yield need(purpose, target, bool(folder and folder.has(index)))
        yield from _chosen_by_attacks(membership, source, cases)
    for target, case in membership.cases.items():
        if not target.supplied:
            yield need("retraining" if case.is_retraining else "target", target)


def _pooled(membership: Membership, pool: ShadowPool, cases: list[Case]) -> dict[str, list[Target]]:
    size, splits = membership.attacks.pooled_shadows, membership.blind_splits(pool)
    blind = pool.planned("blind", len(splits), splits)[: len(splits)]
    return {"shadow": pool.planned("shadow", size)[:size], "blind": blind}


def _chosen_by_attacks(membership: Membership, source: Any, cases: list[Case]) -> Iterator[Need]:
    attacks, first = membership.attacks, cases[0]
    if source.is_users and source.check_training and attacks.pooled_shadows > 1:
        yield Need(source.cell.model, "check, at most", source.planned("shadow", 1)[0], MOST_CHECKS)
    for trial in attacks.trials:
        for access in membership.edge_access:
            attack = trial.attack
            targets = sum(
                is_run(trial, c.draw, access, c.model_access, c.is_retraining) for c in cases
            )
            if targets and attack.trains_shadows:
                each = attacks.shadows - attack.pooled_shadows(attacks.shadows)
                like = source.planned("shadow", 1)[0]
                yield Need(source.cell.model, f"shadow for {trial.name}", like, targets * each)
            if targets and attack.needs_stand_ins:
                count = attack.stand_in_trainings(
                    len(first.draw.split.members), len(first.stand_ins.recipes), targets
                )
                like = first.stand_ins.pool(next(iter(first.stand_ins.recipes)), access).planned(
                    "shadow", 1
                )[0]
                yield Need(STAND_IN, f"{trial.name}, at most", like, count)
