"""`attributes`: whether a model gives away one column of its members."""

import dataclasses
import os
from typing import Any

import numpy as np

from jgnnmi.adapters.pyg_forward import Call
from jgnnmi.adapters.user_functions import are_alike
from jgnnmi.attacks.attributes import Attribute, AttributeAttack
from jgnnmi.commands.own_study import OneModel, audit_config, in_folder, study_config, subject_for
from jgnnmi.commands.study import plan_study
from jgnnmi.data.graph import as_dense
from jgnnmi.engine.attribute_inference import AttributeInference
from jgnnmi.engine.cells import Cell
from jgnnmi.engine.configs import MOST_RUNS, Defending, OwnCode, Privacy, executed_as_configured
from jgnnmi.engine.driver import Plan, run
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.targets import Target, Trainer
from jgnnmi.errors import InputError
from jgnnmi.methods.protocol import Method
from jgnnmi.options import number, one_of, option, text, whole
from jgnnmi.results.tables import Results
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.split import Split
from jgnnmi.supplied.base import Supplied
from jgnnmi.supplied.model import supplied_model
from jgnnmi.tasks import NodeTask
from jgnnmi.tasks.registry import TASKS

_share = number(lambda share: 0 <= share <= 1, "from 0 to 1")


class AttributeConfig(OneModel, OwnCode, Defending, Privacy):
    """The column, and the model that is trained unless one is given."""

    attribute: str | None = option(None, text, "the column of the features that is to be inferred")
    task: str | None = option(
        None, one_of("task", TASKS), "node_classification or node_regression (default: the data's)"
    )
    splits: int = option(10, whole(1, MOST_RUNS), "models that are trained, each on other members")
    max_leak: float | None = option(
        None, _share, "end with status 1 unless the training's leak is clearly under this"
    )
    max_auc: float | None = option(None, _share, "likewise for the AUC on members, with the model")


@executed_as_configured
def infer_attributes(
    graph: Any,
    config: AttributeConfig,
    *,
    members: Any = None,
    model: Any = None,
    call: Call | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Infers a column from all else that is known of a node, and from the model's answers.

    In `summary`, `auc` is on members with the model, `imputation_auc` on members without it, and
    `non_member_auc` on the others with it. `lead` is the first less the second. `leak` is that
    lead less the same on non-members, and is all that the training itself gives away.

    Args:
        graph: As in `audit`.
        config: With the `attribute`.
        members: With `model`, as in `audit`.
        model: Your own, as in `audit`, in place of the config's `models`. It must answer queries.
        call: As in `audit`.
        out: As in `study`.
        progress: As in `study`.

    Examples:
        >>> graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))
        >>> found = infer_attributes(graph, AttributeConfig(attribute="0", splits=2)).summary
        >>> bool(found["leak_high"].item() > found["leak"].item())
        True
    """
    if config.attribute is None:
        raise InputError("name the attribute, as in --attribute=Gender")
    if model is None and (members is not None or call is not None):
        raise InputError("members and call go with a model of your own")
    subject = subject_for(graph, config, members, None, None, Notes())
    subject.task.refuse_unless(NodeTask, "attributes")
    task: Any = subject.task
    if model is None:
        study = study_config(config, subject, attacks="loss", edge_access="all_edges")
        plan = dataclasses.replace(
            plan_study(task, study), trainer=Trainer(task, config.chunk_size)
        )
        plan, answers = dataclasses.replace(plan, notes=Notes()), None
    else:
        supplied = supplied_model(graph, members, model, audit_config(config), None, None, call)
        task, plan, answers = supplied.scored, _of_supplied(supplied), supplied.outputs.logits
    attribute = Attribute.of(task, config.attribute)
    attack = AttributeAttack(task, attribute, seeded_rng(config.seed, "attribute"))
    limits = {"leak": config.max_leak, "auc": config.max_auc}
    plan = dataclasses.replace(
        plan,
        measurement=AttributeInference(task, attribute, attack, plan.notes),
        limits={figure: limit for figure, limit in limits.items() if limit is not None},
    )
    given = {"members": members, "model": model, "answers": answers}
    return in_folder(
        out, "attributes", config, subject, lambda *own: run(plan, *own), progress, given
    )


def _of_supplied(supplied: Supplied) -> Plan:
    if supplied.outputs.ask is None:
        raise InputError(
            "the attack asks the model about each value, so saved outputs will not do; give a "
            "function, a module or a saved model"
        )
    features = np.roll(as_dense(supplied.task.graph.features), 1, axis=0)
    (others,) = supplied.outputs.ask([dataclasses.replace(supplied.query, features=features)])
    if are_alike(supplied.outputs.logits, others):
        raise InputError(
            "the model ignores the features that it is asked about; have it read those"
        )
    trainer, saved = Trainer(supplied.task, None), supplied.saved
    split, setting = (
        Split.induced(supplied.task.graph, supplied.groups.members),
        supplied.setting or "",
    )
    name, guarantee = (saved.name, saved.guarantee) if saved else ("audited", None)
    cell = Cell(name, Method(), {}, False, trainer.sizes([split], "transductive"), None, guarantee)
    names = {"setting": setting, "train_fraction": split.share, "sampler": "given"}
    names |= {**cell.names, "split": 0, "seed": 0}
    target = Target(cell, split, setting, ("audited",), names, supplied=supplied.outputs)
    return Plan(trainer, [cell], [target], None, supplied.notes)  # type: ignore[arg-type]
