"""`audit`: the attacks, on a model that was trained elsewhere."""

import os
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import pandas as pd

from jgnnmi.adapters.pyg_forward import Call
from jgnnmi.attacks.protocol import Shadow
from jgnnmi.data.graph import Graph
from jgnnmi.engine.configs import executed_as_configured
from jgnnmi.engine.driver import run
from jgnnmi.engine.dry_run import dry_run_of
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.progress import NewBar
from jgnnmi.engine.results_folder import (
    Pieces,
    digest_of,
    file_flags,
    run_in_folder,
    task_flags,
)
from jgnnmi.engine.shadows import pool_parent
from jgnnmi.engine.user_trainings import NOTHING_TO_EXECUTE, Store
from jgnnmi.errors import InputError
from jgnnmi.methods.functions import Predict, Train
from jgnnmi.results.tables import Results
from jgnnmi.supplied import batch_queue
from jgnnmi.supplied.base import Supplied
from jgnnmi.supplied.config import AuditConfig
from jgnnmi.supplied.model import supplied_model
from jgnnmi.supplied.plan import Audit
from jgnnmi.supplied.scores import SuppliedScores, opened_scores


@executed_as_configured
def audit(
    graph: Graph | Any,
    members: Any,
    model: Predict | Any,
    config: AuditConfig | None = None,
    *,
    train: Train | None = None,
    call: Call | None = None,
    shadow_logits: Any = None,
    shadow_members: Any = None,
    validation: Any = None,
    label_sets: Any = None,
    executor: Executor | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Attacks one model. The tables are those of `study`, and `attacks`, what the inputs allow.

    Args:
        graph: The whole graph, members and non-members; or PyTorch Geometric's `Data`,
            `HeteroData`, or list of graphs. The manual's page on tasks says what each takes.
        members: The examples that it was trained on: ids, a Boolean mask, or a file of those. None
            takes the graph's own training mask, or a saved model's.
        model: A function from dense features and edges, of shape (2, directed edges), to its
            outputs; those outputs, as an array or a file; a PyTorch Geometric module; or the
            folder of a model that `train` or `study` saved.
        config: The attacks. Its `models` is a method to train shadows with.
        train: Your training function, which trains the shadows in place of `models`. It takes
            features, edges and labels, and returns such a model. A label of -1 marks a node that
            must not be trained on. With a `Data`, it may instead take one and return a module.
        call: How you run the module, and those that `train` returns: a function of one and a
            `Data`, as in `lambda model, data: model(data.x, data.edge_index, data.edge_attr)`.
            Without it, a module that could be run in more than one way is refused.
        shadow_logits: Or saved shadows' outputs, of shape (shadows, nodes, classes),
        shadow_members: with their members, as masks of shape (shadows, nodes).
        validation: Nodes that are neither members nor non-members, given as `members` are.
        label_sets: For several labels a node: a row of 0 and 1 for each, as an array or a file.
        executor: Runs `train`, in place of this process.
        out: As in `study`.
        progress: As in `study`.

    Examples:
        >>> graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))
        >>> members = np.arange(200) % 2 == 0
        >>> noise = np.random.default_rng(0).normal(size=(200, 3))
        >>> logits = noise + np.eye(3)[graph.labels] * np.where(members, 6, 2)[:, None]
        >>> audit(graph, members, logits, AuditConfig(attacks="loss", max_auc=0.6)).passed
        False
    """
    config = config or AuditConfig()
    supplied = supplied_model(graph, members, model, config, validation, label_sets, call)
    files = {"members": members, "model" if supplied.saved else "logits": model}
    files |= {"validation": validation, "label_sets": label_sets}
    files |= {"shadow_logits": shadow_logits, "shadow_members": shadow_members}
    given = supplied.reader.given_shadows(shadow_logits, shadow_members, supplied.edge_access)
    flags = task_flags(supplied.task) | file_flags(files)
    own_code = any(map(callable, (model, train, call)))
    return _audited(supplied, given, train, executor, out, progress, flags, own_code)


@executed_as_configured
def audit_scores(
    members: Any,
    scores: Any,
    config: AuditConfig | None = None,
    *,
    shadow_scores: Any = None,
    shadow_members: Any = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Attacks any model, by one number for each example. The tables are those of `audit`.

    Args:
        members: The examples that it was trained on: a Boolean mask, ids, or a file of those.
        scores: Higher for a better fit, such as minus the loss: an array, whose examples count
            from 0; or a series, a frame or a table, with their ids.
        config: The attacks, and any gates.
        shadow_scores: The same from models that were trained alike on other members, of shape
            (shadows, examples). With fewer than four, no verdict says that little leaks.
        shadow_members: Their members, as masks of that shape.
        out: As in `study`.
        progress: As in `study`.

    Examples:
        >>> members = np.arange(400) % 2 == 0
        >>> scores = np.random.default_rng(0).normal(size=400) + 2 * members
        >>> bool(audit_scores(members, scores).summary["auc"].max() > 0.9)
        True
    """
    config = config or AuditConfig()
    if (shadow_scores is None) != (shadow_members is None):
        raise InputError("give shadow_scores and shadow_members together")
    data, column, shadows = opened_scores(
        members, scores, shadow_scores, shadow_members, config.encoding
    )
    supplied = SuppliedScores(data, column, config, None, Notes())
    given = supplied.reader.given_shadows(*shadows, supplied.edge_access)
    files = {"members": members, "scores": scores}
    flags = file_flags(files | {"shadow_scores": shadow_scores, "shadow_members": shadow_members})
    return _audited(supplied, given, None, None, out, progress, flags, own_code=False)


def _audited(
    supplied: Supplied,
    given: list[Shadow],
    train: Train | None,
    executor: Executor | None,
    out: str | os.PathLike[str] | None,
    progress: bool,
    flags: dict[str, Any],
    own_code: bool,
) -> Results:
    config = supplied.config
    if executor and not train:
        raise InputError(NOTHING_TO_EXECUTE)
    if config.read_shadows:
        if given:
            raise InputError("give read_shadows or shadow_logits, not both")
        folder = Path(config.read_shadows).expanduser()
        given = batch_queue.read_outputs(folder, supplied, config)
    if config.write_shadows:
        return batch_queue.write_lists(Path(config.write_shadows).expanduser(), supplied, config)
    store = Store(config, pool_parent(config, out), executor)
    planner = Audit(supplied, config, train, given, store)
    if config.dry_run:
        return dry_run_of(planner.plan(), progress)

    def work(pieces: Pieces, new_bar: NewBar) -> Results:
        results = run(planner.plan(), pieces, new_bar)
        rows = ({"attack": name, "allowed": not n, "needs": n} for name, n in planner.needs.items())
        return Results({**results.tables, "attacks": pd.DataFrame(rows)}, results.notes)

    # What tells this audit from any other.
    scored = supplied.scored
    inputs = {
        "the members and outputs": digest_of(supplied.groups.members, supplied.outputs.logits),
        "the labels": digest_of(getattr(scored, "labels", scored.examples.labels)),
        "the shadows": digest_of(*(a for s in given for a in (s.members, s.outputs.logits))),
    }
    facts: Any = {"inputs": inputs, "own_code": own_code, "progress": progress}
    return run_in_folder(out, "audit", config, work, [supplied.task.graph], flags, **facts)
