"""What the commands share that take one model, ours or a user's: its config and its study."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jgnnmi.adapters.pyg_forward import Call
from jgnnmi.commands.study import StudyConfig
from jgnnmi.engine.configs import FeatureScaling, MethodSettings, Sweeping, train_fraction
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.progress import NewBar
from jgnnmi.engine.results_folder import (
    Pieces,
    digest_of,
    file_flags,
    run_in_folder,
    task_flags,
)
from jgnnmi.hardening.subject import Subject, subject_of
from jgnnmi.methods.functions import Train
from jgnnmi.methods.registry import METHODS
from jgnnmi.options import one_of, option
from jgnnmi.registry import Choice, Named
from jgnnmi.results.tables import Results
from jgnnmi.splits.split import SETTINGS
from jgnnmi.supplied.config import AuditConfig, MemberType


class OneModel(Sweeping, MemberType, MethodSettings, FeatureScaling):
    models: Choice = option("gcn", METHODS.parse_one, "the one model")
    train_fractions: float | None = option(
        None, train_fraction, "the one share that are members (default: that of yours, or 0.5)"
    )
    setting: str | None = option(
        None,
        one_of("setting", SETTINGS),
        "inductive or transductive (default: inductive, but for a Data with a mask)",
    )


def audit_config(config: OneModel, **own: Any) -> AuditConfig:
    """For opening the user's data and model."""
    shared = ("seed", "task", "member_type", "setting", "encoding")
    fields: dict[str, Any] = {name: getattr(config, name, None) for name in shared}
    return AuditConfig(**fields | own)


def subject_for(
    graph: Any, config: OneModel, members: Any, train: Train | None, call: Call | None, notes: Notes
) -> Subject:
    subject = subject_of(graph, members, None, train, call, None, audit_config(config), notes)
    subject.task.check()
    return subject


def study_config(config: OneModel, subject: Subject, **own: Any) -> StudyConfig:
    shared = {name: value for name, value in config.given().items() if hasattr(StudyConfig, name)}
    usual = {"train_fractions": subject.train_fraction, "setting": subject.setting}
    usual |= {"samplers": "random", "attack_splits": 1, "degree_control": False}
    models = Named("audited", subject.method, repeatable=False) if subject.method else config.models
    fields: dict[str, Any] = usual | shared | {"models": [models], "max_auc": None, "max_tpr": None}
    return StudyConfig(**fields | own)


def in_folder(
    out: str | os.PathLike[str] | None,
    command: str,
    config: OneModel,
    subject: Subject,
    work: Callable[[Pieces, NewBar], Results],
    progress: bool,
    given: Mapping[str, Any],
) -> Results:
    """`given` has the further arguments by name: files become flags, and arrays are hashed."""
    task = subject.task
    flags = task_flags(task) | file_flags(given)
    arrays = [each for each in (subject.members, *given.values()) if isinstance(each, np.ndarray)]
    own_code = bool(subject.method) or any(map(callable, given.values()))
    facts: Any = {"inputs": {"the inputs": digest_of(*arrays)}, "own_code": own_code}
    return run_in_folder(
        out, command, config, work, [task.graph], flags, **facts, progress=progress
    )
