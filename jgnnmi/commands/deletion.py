"""`deletion`: whether the examples that were deleted from a model are gone."""

import dataclasses
import os
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from jgnnmi.adapters.pyg_forward import Call
from jgnnmi.attacks.older_model import OlderModelAttack
from jgnnmi.attacks.protocol import OUTPUTS, QUERIES
from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.commands.own_study import OneModel, audit_config, in_folder, study_config, subject_for
from jgnnmi.commands.study import plan_study
from jgnnmi.data.graph import UNLABELLED, is_path
from jgnnmi.engine.cells import Cell
from jgnnmi.engine.configs import MOST_RUNS, Shadowing, executed_as_configured
from jgnnmi.engine.deletion_draws import FEWEST_DELETED, USUAL_DELETED, deletion_draws
from jgnnmi.engine.deletion_tables import OLDER, REMAINING, deletion_results
from jgnnmi.engine.driver import Plan, run
from jgnnmi.engine.dry_run import dry_run_of
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.progress import NewBar
from jgnnmi.engine.results_folder import Pieces
from jgnnmi.engine.shadows import pool_parent
from jgnnmi.engine.user_trainings import NOTHING_TO_EXECUTE, Store
from jgnnmi.errors import InputError, known_name
from jgnnmi.hardening.subject import Subject
from jgnnmi.methods.functions import Train
from jgnnmi.methods.own_unlearning import OwnUnlearning
from jgnnmi.methods.unlearning import NONE, RETRAIN, WAYS, Unlearned, can_be_tuned
from jgnnmi.options import non_negative, option, path, positive, several, whole
from jgnnmi.registry import Named
from jgnnmi.results.tables import Results
from jgnnmi.supplied.model import example_mask, supplied_model

_OUR_SHADOWS, _OUR_SPLITS, _USERS_SHADOWS, _USERS_SPLITS = 32, 5, 8, 1


def _count_or_file(name: str, value: Any) -> int | str:
    is_count = isinstance(value, int | np.integer) or str(value).strip().lstrip("-").isdecimal()
    return (whole(FEWEST_DELETED) if is_count else path)(name, value)


class DeletionConfig(Shadowing, OneModel):
    """One model, and the ways in which it unlearns. `retrain` is always added, as the control."""

    unlearning: tuple[str, ...] | None = option(
        None,
        several(lambda _, way: known_name("way of unlearning", way, WAYS)),
        f"{', '.join(WAYS)} (default: all that the model allows)",
    )
    deleted: Any = option(
        None,
        _count_or_file,
        f"how many to delete (default: up to {USUAL_DELETED}); or a file of those really deleted",
    )
    unlearning_epochs: int = option(10, whole(1, 1_000_000), "of fine_tune and gradient_ascent")
    unlearning_rate: float = option(0.001, positive, "their step size")
    ascent_weight: float = option(
        0.1, non_negative, "the share of the deleted examples' loss that gradient_ascent subtracts"
    )
    splits: int | None = option(
        None,
        whole(1, MOST_RUNS),
        f"targets for each way (default: {_OUR_SPLITS}; of your own training, {_USERS_SPLITS})",
    )
    shadows: int | None = option(
        None,
        whole(4, 10_000),
        f"shadows for each way (default: {_OUR_SHADOWS}; of your own training, {_USERS_SHADOWS})",
    )


@executed_as_configured
def audit_deletion(
    graph: Any,
    config: DeletionConfig | None = None,
    *,
    train: Train | None = None,
    unlearn: Callable[..., Any] | None = None,
    call: Call | None = None,
    members: Any = None,
    deleted: Any = None,
    model: Any = None,
    executor: Executor | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Tells deleted examples from those never seen, with shadows that unlearn as the target did.

    `summary` has a row for each way and attack, and `deletion` one for each way: its leak, utility
    and cost, the AUC of an attacker who kept the older model, and that on the remaining members.

    Args:
        graph: As in `harden`.
        config: The model, and the built-in ways.
        train: Your own training function, as in `audit`, in place of the config's `models`.
        unlearn: Your own way, for `train`'s models: `unlearn(model, kept, deleted)` returns the
            new model. It gets a copy of the model, and for each part what `train` would get.
        call: As in `audit`.
        members: As in `audit`: those that stay. By default they are drawn.
        deleted: For a real deletion, its examples, given as `members` are.
        model: For a real deletion, the model after it, as in `audit`. Name its one way.
        executor: As in `audit`.
        out: As in `study`.
        progress: As in `study`.

    Examples:
        >>> graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))
        >>> config = DeletionConfig(unlearning="none", splits=1, shadows=4)
        >>> audit_deletion(graph, config).tables["deletion"]["unlearning"].tolist()
        ['none', 'retrain']
    """
    config, notes = config or DeletionConfig(), Notes()
    if isinstance(config.deleted, str) and deleted is None:
        deleted = config.deleted
    elif deleted is not None and config.deleted is not None:
        raise InputError("give the deleted examples once, as an argument or in the config")
    if (deleted is None) != (model is None):
        raise InputError("a real deletion needs both the deleted examples and the model after it")
    if (unlearn and not (train and callable(unlearn))) or (executor and not train):
        raise InputError(
            NOTHING_TO_EXECUTE if executor else "unlearn is a function, and needs train"
        )
    subject = subject_for(graph, config, members, train, call if train else None, notes)
    task, real, outputs = subject.task, None, None
    if model is not None:
        if subject.members is None:
            raise InputError("a real deletion needs the members too")
        real = example_mask(subject.opened, deleted, "deleted")
        supplied = supplied_model(
            graph, members, model, audit_config(config, edge_access="all_edges"), None, None, call
        )
        if not (task.has_labels or callable(model)):
            raise InputError(
                "saved embeddings cannot be asked about the deleted edges; give the model"
            )
        notes.restore(supplied.notes.saved())
        outputs = supplied.outputs
        subject = subject._replace(method=train and supplied.shadow_method(train))
    own = unlearn and train and OwnUnlearning(unlearn, train, task, subject.opened.holder, call)
    store = Store(config, pool_parent(config, out), executor)
    plan = _plan(config, subject, own or None, real, outputs, store)
    plan.notes.restore(notes.saved())
    if config.dry_run:
        return dry_run_of(plan, progress)

    def work(pieces: Pieces, new_bar: NewBar) -> Results:
        return deletion_results(plan, run(plan, pieces, new_bar), config.limits())

    is_saved = is_path(model) and Path(model).expanduser().is_dir()
    given = {"members": members, "model" if is_saved else "logits": model, "unlearn": unlearn}
    given |= {"deleted": deleted, "real": real, "answers": outputs and outputs.logits}
    return in_folder(out, "deletion", config, subject, work, progress, given)


def _plan(
    config: DeletionConfig,
    subject: Subject,
    own: OwnUnlearning | None,
    real: np.ndarray | None,
    outputs: Any,
    store: Store,
) -> Plan:
    task, is_users = subject.task, subject.method is not None
    access = OUTPUTS if outputs and not outputs.ask else QUERIES
    usual = ["loss", "leave_one_out", "lira", "learned"]
    attacks: list[Any] = [name for name in usual if isinstance(task, ATTACKS[name].needs_task)]
    attacks += [Named(OLDER, OlderModelAttack(), True)] if access == QUERIES else []
    shadows = config.shadows or (_USERS_SHADOWS if is_users else _OUR_SHADOWS)
    splits = config.splits or (_USERS_SPLITS if is_users else _OUR_SPLITS)
    fields = {"attacks": attacks, "shadows": shadows, "edge_access": "all_edges"}
    study = study_config(
        config, subject, **fields, model_access=OUTPUTS if access == OUTPUTS else None
    )
    examples = task.examples
    if subject.validation is not None:
        examples = task.without_labels(subject.validation).examples
    deleted = config.deleted if real is None else real
    draws = deletion_draws(
        examples, study, splits, study.train_fractions[0], deleted, subject.members
    )

    def with_ways(cells: list[Cell]) -> list[Cell]:
        if len(cells) > 1 or cells[0].guarantee:
            raise InputError(
                "deletion takes one model, with one value of each setting and no privacy"
            )
        return list(_cells(cells[0], config, own, real is not None))

    facts: Any = {"validation": subject.validation, "canaries": {}, "with_cells": with_ways}
    plan = plan_study(task, study, None, None, store, drawn=[draws], **facts)
    measurement: Any = plan.measurement
    compared: Any = draws[0].split.compared
    others = np.flatnonzero((examples.labels != UNLABELLED) & ~compared)
    keeping = measurement.keeping._replace(canaries={REMAINING: others}, errors=len(draws) == 1)
    cases = dict(measurement.cases)
    if outputs:
        first, case = next(iter(cases.items()))
        del cases[first]
        cases = {dataclasses.replace(first, supplied=outputs): case} | cases
    measurement = dataclasses.replace(measurement, keeping=keeping, cases=cases)
    return dataclasses.replace(plan, targets=list(cases), measurement=measurement)


def _cells(
    cell: Cell, config: DeletionConfig, own: OwnUnlearning | None, is_real: bool
) -> Iterable[Cell]:
    usual = () if own or is_real else WAYS if can_be_tuned(cell.method) else (NONE,)
    name = getattr(own and own.unlearn, "__name__", "own")
    name = "own" if name in WAYS or not name.isidentifier() else name
    ways = [*([name] if own else []), *(config.unlearning or usual)]
    if is_real and len({*ways} - {RETRAIN} or ways) != 1:
        raise InputError("for a real deletion, name the one way that was used, or give unlearn")
    numbers = config.unlearning_epochs, config.unlearning_rate, config.ascent_weight
    for way in dict.fromkeys([*(each for each in ways if each != RETRAIN), RETRAIN]):
        function = None if way in WAYS else own
        method = Unlearned(cell.method, way, function, *numbers, classes=cell.method.classes)
        method.check(cell.model)
        yield dataclasses.replace(cell, method=method, varied={"unlearning": way}, repeatable=False)
