"""`people`: how exposed some named people are, over repeated trainings."""

import dataclasses
import os
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from jgnnmi.adapters.pyg_forward import Call
from jgnnmi.commands.own_study import OneModel, in_folder, study_config, subject_for
from jgnnmi.commands.study import plan_study
from jgnnmi.data.graph import UNLABELLED, node_ids
from jgnnmi.data.tables.members import member_mask
from jgnnmi.engine.configs import MOST_RUNS, Defending, Privacy, Shadowing, executed_as_configured
from jgnnmi.engine.driver import run
from jgnnmi.engine.dry_run import dry_run_of
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.people import People
from jgnnmi.engine.shadows import pool_parent
from jgnnmi.engine.user_trainings import NOTHING_TO_EXECUTE, Store
from jgnnmi.errors import InputError
from jgnnmi.methods.functions import Train
from jgnnmi.options import option, several, text, whole
from jgnnmi.results.tables import Results
from jgnnmi.tasks import Owners, Task
from jgnnmi.tasks.protocol import anonymous_examples

_OUR_SPLITS, _USERS_SPLITS = 40, 16


class PeopleConfig(Shadowing, OneModel, Defending, Privacy):
    """The people, and the one model that is trained again and again. Gates judge each person."""

    ids: tuple[str, ...] | None = option(
        None, several(text), "the people: ids of nodes, graphs or users; or one file of those"
    )
    splits: int | None = option(
        None,
        whole(4, MOST_RUNS),
        f"trainings (default: {_OUR_SPLITS}; by a function of your own, {_USERS_SPLITS})",
    )


@executed_as_configured
def audit_people(
    graph: Any,
    config: PeopleConfig,
    *,
    train: Train | None = None,
    call: Call | None = None,
    members: Any = None,
    executor: Executor | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Trains on many random splits, and attacks each person whenever they are a member.

    So a person need not be a member of your own model. `summary` has a row a person: `auc` is the
    share of non-members that they outscore, and `tpr_at_1pct` how often they are flagged. In link
    prediction those are means over a user's edges. `worst_off` has the most exposed, and everyone.

    Args:
        graph: As in `harden`.
        config: With the `ids`.
        train: As in `harden`.
        call: As in `audit`.
        members: Those of your own model. Each split has as many, and `worst_off` is among them.
        executor: As in `audit`.
        out: As in `study`.
        progress: As in `study`.

    Examples:
        >>> graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))
        >>> audit_people(graph, PeopleConfig(ids=[3, 8], splits=8)).summary["person"].tolist()
        ['3', '8']
    """
    if executor and not train:
        raise InputError(NOTHING_TO_EXECUTE)
    subject = subject_for(graph, config, members, train, call, notes := Notes())
    task, splits = subject.task, config.splits or (_USERS_SPLITS if train else _OUR_SPLITS)
    scored = task if subject.validation is None else task.without_labels(subject.validation)
    everyone = task.owners() or _one_each(task)
    asked = _places(scored, everyone, config.ids)
    study = study_config(config, subject, splits=splits, edge_access=task.usual_query)
    store = Store(config, pool_parent(config, out), executor)
    plan = plan_study(
        task, study, None, store.parent, store, validation=subject.validation, canaries={}
    )
    if len(plan.cells) > 1:
        raise InputError("people takes one model, with one value of each setting")
    plan.notes.restore(notes.saved())
    if config.dry_run:
        return dry_run_of(plan, progress)
    own = None if subject.members is None else everyone.examples @ subject.members > 0
    people = People(plan.measurement, everyone, asked, own)  # type: ignore[arg-type]
    plan = dataclasses.replace(plan, measurement=people, limits=config.limits())
    given = {"members": members, "asked": asked}
    return in_folder(out, "people", config, subject, lambda *own: run(plan, *own), progress, given)


def _one_each(task: Task) -> Owners:
    ids = node_ids(task.examples)
    return Owners(ids, scipy.sparse.eye_array(len(ids), dtype=np.float32, format="csr"))


def _places(task: Task, everyone: Owners, ids: tuple[str, ...] | None) -> np.ndarray:
    if not ids:
        raise InputError("name the people, as in --ids=17,42")
    names = everyone.ids.astype(str)
    if getattr(task, "users", 0):
        names = np.char.partition(names, " ")[:, 2]  # without the word user
    listed = anonymous_examples(task.graph, len(names), ids=names)
    is_file = len(ids) == 1 and ids[0] not in names and Path(ids[0]).expanduser().is_file()
    places = np.flatnonzero(member_mask(listed, ids[0] if is_file else list(ids), what="ids"))
    has_some = everyone.examples[places] @ (task.examples.labels != UNLABELLED) > 0
    if not has_some.all():
        raise InputError(
            f"{names[places[~has_some][0]]} has no label or no edge to train on, or is held out"
        )
    return places
