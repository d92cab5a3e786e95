"""A graph or a `Data`, and perhaps a user's training and its model, as `harden` is given them."""

from typing import Any, NamedTuple

import numpy as np

from jgnnmi.adapters.pyg_forward import Call
from jgnnmi.adapters.pyg_model import as_function, as_training
from jgnnmi.data.graph import UNLABELLED
from jgnnmi.data.libraries import is_pyg_data
from jgnnmi.data.tables.alignment import Order
from jgnnmi.defences.training_functions import why_not_answerable
from jgnnmi.engine.notes import Notes
from jgnnmi.errors import InputError
from jgnnmi.methods.functions import FunctionMethod, Train
from jgnnmi.supplied.config import AuditConfig
from jgnnmi.supplied.links import edge_groups
from jgnnmi.supplied.members import groups_of, of_unknown_class
from jgnnmi.supplied.model import supplied_model
from jgnnmi.supplied.opened import Opened, opened
from jgnnmi.tasks import NodeClassification, Task


class Subject(NamedTuple):
    """The task, with what the user's inputs say of how their model is trained.

    Attributes:
        opened: Their data, as it was given.
        method: Their training function, if they gave one.
        train_fraction: The members' share of the nodes that could be members.
        validation: Nodes that every training holds out.
        setting: Inductive or transductive.
        why_not_answerable: Why their module can take no defence of its answers, if it cannot.
        members: Those of their own model, if they gave any.
    """

    task: Task
    opened: Opened
    method: FunctionMethod | None
    train_fraction: float = 0.5
    validation: np.ndarray | None = None
    setting: str = "inductive"
    why_not_answerable: str = ""
    members: np.ndarray | None = None


def subject_of(
    given: Any,
    members: Any,
    model: Any,
    train: Train | None,
    call: Call | None,
    validation: Any,
    config: AuditConfig,
    notes: Notes,
) -> Subject:
    """The arguments are `harden`'s. `config` has its seed, its task and its query graph."""
    if train is None and (model is not None or call is not None):
        raise InputError("for a model of your own, give train, the function that trains it")
    data = opened(given, members, validation, config.task, config.member_type, Order())
    if data.label_sets is not None:
        raise InputError("this command takes one label a node")
    task, holder = data.task, data.holder
    own = train and as_training(train, [task.width], holder, call, model)
    subject = Subject(task, data, FunctionMethod(own) if own else None)
    has_mask = is_pyg_data(given) and task.graph.parts
    if members is None and model is None and not has_mask:
        if validation is not None:
            raise InputError("validation needs the members too")
        return subject

    if task.has_labels:
        groups = groups_of(task.graph, data.members, data.validation, Order())
        task = task.without_labels(of_unknown_class(task.graph, groups, notes))
    else:
        groups = edge_groups(data, None)
    labelled = task.examples.labels != UNLABELLED
    share = groups.members[labelled & (groups.members | groups.non_members)].mean()
    # A `Data` with a mask is given to `train` whole, and so it will be once it is defended.
    setting = "transductive" if has_mask else "inductive"
    facts = round(float(share), 6), groups.validation, setting
    subject = Subject(task, data, subject.method, *facts, members=groups.members)
    if model is None or train is None:
        return subject
    supplied = supplied_model(given, members, model, config, validation, None, call)
    notes.restore(supplied.notes.saved())
    reason = ""
    if holder.data is not None and type(task) is NodeClassification:
        reason = why_not_answerable(as_function(model, [task.width], holder, call), task.graph)
    return subject._replace(method=supplied.shadow_method(train), why_not_answerable=reason)
