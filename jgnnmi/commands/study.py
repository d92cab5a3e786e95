"""`study`: train a grid of targets, attack them, and tabulate."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.attacks.protocol import QUERIES
from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.data.graph import Graph, node_ids
from jgnnmi.defences.protocol import of_answers
from jgnnmi.engine.attack_plan import Attacker, model_accesses, most_of, note_defences, plan_attacks
from jgnnmi.engine.attack_rows import Keeping
from jgnnmi.engine.cells import Cell, for_task, plan_cells
from jgnnmi.engine.columns import with_setting_columns
from jgnnmi.engine.configs import (
    MOST_RUNS,
    PUBLISHED_SAMPLERS,
    Drawing,
    Grid,
    executed_as_configured,
)
from jgnnmi.engine.draws import Draw, draw_splits, target_identity
from jgnnmi.engine.driver import Plan, run
from jgnnmi.engine.dry_run import dry_run_of
from jgnnmi.engine.membership import Case, Membership
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.progress import NewBar
from jgnnmi.engine.results_folder import (
    Pieces,
    digest_of,
    run_in_folder,
    task_flags,
)
from jgnnmi.engine.saved_models import model_folder, save
from jgnnmi.engine.shadows import ShadowPool, pool_parent
from jgnnmi.engine.split_tables import sampling_tables
from jgnnmi.engine.stand_ins import StandInSource
from jgnnmi.engine.targets import Target, Trainer
from jgnnmi.engine.user_trainings import NOTHING_TO_EXECUTE, Store
from jgnnmi.errors import InputError
from jgnnmi.methods.registry import METHODS
from jgnnmi.methods.trained_model import TrainedModel
from jgnnmi.metrics.utility import Utility
from jgnnmi.options import option, switch, whole
from jgnnmi.registry import Choice
from jgnnmi.results.tables import Results
from jgnnmi.results.variants import ACCESS
from jgnnmi.splits.split import EDGE_ACCESS
from jgnnmi.tasks import NodeClassification, Task
from jgnnmi.tasks.registry import as_task, task_facts
from jgnnmi.training.hosts import is_writer

_PLACE = ("setting", "sampler", "train_fraction", "split", "seed")  # of a saved target


class StudyConfig(Drawing, Grid):
    """A grid of targets and attacks. A list may also be one value or comma-separated text.

    `models`, `samplers` and `attacks` take instances and functions too, beside names or in a dict
    by name. A method's setting, such as `weight_decay`, takes a list, and is then a column.
    """

    models: tuple[Choice, ...] = option(("gcn",), METHODS.parse, f"targets: {', '.join(METHODS)}")
    seeds: int = option(1, whole(1, MOST_RUNS), "initialisations for each split")
    save_models: bool = option(False, switch, "keep each target under models/, with its members")


@executed_as_configured
def study(
    graph: Graph | Task,
    config: StudyConfig | None = None,
    *,
    splits: Sequence[Any] | None = None,
    executor: Executor | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Trains each target of the grid, attacks it on each query graph, and tabulates.

    Args:
        graph: The whole graph, or PyTorch Geometric's, for the config's `task`; or any `Task`.
        config: The grid and the protocol.
        splits: Ready-made splits, each the members' ids, a Boolean mask, or a sampler's `Split`.
            They replace the config's samplers, train fractions and number of splits.
        executor: Runs the trainings of a function of your own, in place of this process.
        out: A folder for the results: new, empty, or this same run's, which is then resumed.
            Without it nothing is written.
        progress: Whether a terminal or notebook shows progress bars.

    Raises:
        InputError: Before any training, if the grid does not fit the graph or `out` is taken.

    Examples:
        >>> graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))
        >>> config = StudyConfig(samplers="random", splits=2, attacks="loss", degree_control=False)
        >>> study(graph, config).summary["edge_access"].tolist()
        ['orig', 'all_edges', 'no_graph']
    """
    config = config or StudyConfig()
    task, pools = as_task(graph, config.task), pool_parent(config, out)
    plan = plan_study(task, config, splits, pools, Store(config, pools, executor))
    if executor and all(cell.method.traced for cell in plan.cells):
        raise InputError(NOTHING_TO_EXECUTE)
    if config.dry_run:
        return dry_run_of(plan, progress)
    if config.save_models:
        task.refuse_unless(NodeClassification, "save_models")
        if out is None or not all(cell.method.traced for cell in plan.cells):
            raise InputError("save_models needs `out`, and models whose weights are arrays")
    folder = Path(out or "").expanduser()

    def keep(target: Target, model: TrainedModel) -> None:
        if not model.diverged:
            others = [cell for cell in plan.cells if cell is not target.cell]
            target, model = plan.trainer.with_secret_noise(target, model)
            if is_writer() and not model.diverged:
                save(folder / _model_folder(target), target, model, others)

    def work(pieces: Pieces, new_bar: NewBar) -> Results:
        if not config.save_models:
            return run(plan, pieces, new_bar)
        results = run(plan, pieces, new_bar, keep)
        return Results({**results.tables, **_saved_tables(plan, folder)}, results.notes)

    flags, inputs = task_flags(task), {}
    if splits is not None:
        flags["samplers"] = ""  # no flag gives these splits, and none may stand in for them
    if splits is not None or any(not isinstance(each, str) for each in config.samplers):
        drawn = dict.fromkeys(target.split for target in plan.targets)
        parts = (part for split in drawn for part in vars(split).values() if part is not None)
        inputs["the splits"] = digest_of(*parts)
    inputs |= {"the task": task.name} if task_facts(task) else {}
    facts: Any = {"inputs": inputs, "own_code": not task.repeatable, "progress": progress}
    return run_in_folder(out, "study", config, work, [task.graph], flags, **facts)


def examine_splits(
    graph: Graph | Task, config: StudyConfig | None = None, *, splits: Sequence[Any] | None = None
) -> Results:
    """Draws the splits that `study` would, and describes them without training.

    The tables are `sampling`, which is also `summary`; `degree_distribution`; `class_coverage`;
    and `exchangeability`. Every study has them too.
    """
    config, notes = config or StudyConfig(), Notes()
    task = as_task(graph, config.task)
    config = _fitted(config, task)
    drawn = _drawn(task, config, splits, notes)
    tables = sampling_tables(itertools.chain(*drawn), config.setting, config.edge_access)
    return Results({"summary": tables["sampling"], **tables}, notes.texts())


def plan_study(
    graph: Graph | Task,
    config: StudyConfig,
    splits: Sequence[Any] | None = None,
    pools: Path | None = None,
    store: Store | None = None,
    *,
    validation: np.ndarray | None = None,
    utility: Utility | None = None,
    canaries: Mapping[str, np.ndarray] | None = None,
    with_risk: bool = True,
    drawn: list[list[Draw]] | None = None,
    with_cells: Callable[[list[Cell]], list[Cell]] = list,
) -> Plan:
    """Draws the splits, and chooses the cells and attacks. Other commands use it too.

    Args:
        graph: As in `study`.
        config: As in `study`.
        splits: As in `study`.
        pools: The folder of the saved shadows.
        store: Where the trainings of a user's function run, and are kept.
        validation: Nodes that every training holds out, and that are not scored.
        utility: What the column `utility` is, in place of the task's own figure.
        canaries: By kind, the nodes that `harden` has planted. They are scored apart.
        with_risk: Whether each member's risk is kept.
        drawn: Splits with their own way to draw the shadows', in place of the config's.
        with_cells: Changes the cells, as `deletion` does.
    """
    task = as_task(graph, config.task)
    config = _fitted(config, task)
    scored, notes, trainer = task, Notes(), Trainer(task, config.chunk_size)
    if canaries:
        planted = np.concatenate(list(canaries.values()))
        scored = task.without_labels(np.isin(np.arange(task.examples.num_nodes), planted))
    if validation is not None:
        scored = scored.without_labels(validation)
    drawn = drawn or _drawn(scored, config, splits, notes)
    accesses = model_accesses(config, QUERIES)
    grid = [
        (setting, draws, cell, access)
        for setting, draws in itertools.product(config.setting, drawn)
        for cell in with_cells(_cells(trainer, config, setting, draws, validation, notes))
        for access in accesses
    ]
    defences = [cell.defence for _, _, cell, _ in grid]
    is_costly = not all(cell.method.traced for _, _, cell, _ in grid)
    attacker = Attacker(task, config.shadows, allowed=most_of(accesses), is_costly=is_costly)
    usual = ["loss", "lira"] if attacker.lacks(ATTACKS["mlp"]) else ["mlp"]
    verdicts = [own[0].exchangeability for own in drawn]
    attacks = plan_attacks(config, usual, attacker, defences, verdicts, notes, canaries is None)
    note_defences(defences, "inductive" in config.setting, notes, attacks.trials)
    if is_costly:
        store = store or Store(config, pools, None)
        trainer = store.trainer(trainer, attacks.trials, config.edge_access)

    cases: dict[Target, Case] = {}
    stand_ins = functools.cache(
        functools.partial(StandInSource, trainer, scaling=config, validation=validation)
    )
    for setting, draws, cell, access in grid:
        if config.model_access:
            cell = dataclasses.replace(cell, varied={**cell.varied, ACCESS: access})
        sampling = draws[0].sampling
        pool = ShadowPool(
            trainer,
            cell,
            sampling,
            setting,
            config.edge_access,
            pools,
            validation,
            access,
            check_training=config.check_training,
        )
        sources = pool, stand_ins(sampling, setting, of_answers(cell.defence), access)
        for draw, seed in itertools.product(draws, range(config.seeds)):
            case = Case(draw, *sources, access, pool.identity("attacker", 0), cell.guarantee)
            cases[_target(cell, setting, draw, seed, validation)] = case
    cells = list(dict.fromkeys(target.cell for target in cases))

    # One split has no spread between splits, so a gate takes its interval over the examples.
    lone = len(drawn[0]) == 1
    halves, errors = lone and attacks.strongest, lone and bool(config.limits())
    keeping = Keeping(
        config.save_scores, with_risk, halves, errors, canaries or {}, utility=utility
    )
    measurement = Membership(
        task, scored, cases, attacks, config.edge_access, config, keeping, notes
    )
    return Plan(trainer, cells, list(cases), measurement, notes, config.limits())


def _fitted(config: StudyConfig, task: Task) -> StudyConfig:
    """With defaults cut to what the task has. Anything else that it lacks is refused."""
    changes: dict[str, Any] = {}
    if config.edge_access == EDGE_ACCESS:
        changes["edge_access"] = task.edge_access
    if config.samplers == PUBLISHED_SAMPLERS and task.example != "node":
        changes["samplers"] = "random"
    elif task.example != "node" and "snowball" in config.samplers:
        raise InputError(f"snowball draws nodes, and the examples of {task.title} are not those")
    config = dataclasses.replace(config, **changes)
    task.refuse_lacking(config.edge_access, config.setting)
    return config


def _drawn(
    task: Task, config: StudyConfig, splits: Sequence[Any] | None, notes: Notes
) -> list[list[Draw]]:
    own = None if splits is not None else task.own_members(config.train_fractions[0])
    if own is not None:
        if len(config.train_fractions) > 1:
            raise InputError("a split by time takes one of train_fractions")
        notes.tell("the members are the earliest edges, which is one split")
    return draw_splits(task.examples, config, splits if own is None else [own], notes)


def _cells(
    trainer: Trainer,
    config: StudyConfig,
    setting: str,
    draws: list[Draw],
    validation: Any,
    notes: Notes,
) -> list[Cell]:
    task, sizes = trainer.task, trainer.sizes((draw.split for draw in draws), setting, validation)
    cells = plan_cells(config.models, config, task, sizes, notes, defences=config.defences)
    cells = for_task(cells, task, config, notes)
    for cell in cells:
        if cell.guarantee:
            notes.tell(
                "private targets keep their last epoch, and answer each query with fresh noise "
                "on every node; epsilon_spent is for training and that row's queries"
            )
            if bound := cell.guarantee.degree_bound:
                notes.tell(f"{cell.model}: training and query graphs are cut to degree {bound}")
    return cells


def _target(cell: Cell, setting: str, draw: Draw, seed: int, validation: Any) -> Target:
    sampling = draw.sampling
    names = {"setting": setting, "train_fraction": sampling.fraction, "sampler": sampling.name}
    names |= {**cell.names, "split": draw.index, "seed": seed}
    return Target(
        cell, draw.split, setting, target_identity(sampling, setting, names), names, validation
    )


def _model_folder(target: Target) -> str:
    return model_folder(target.cell, {name: target.names[name] for name in _PLACE})


def _saved_tables(plan: Plan, out: Path) -> dict[str, pd.DataFrame]:
    """`models` names each target's folder, unless it diverged. `members` has its split."""
    graph, models, members = plan.trainer.task.graph, [], {}
    for target in plan.targets:
        path, names = _model_folder(target), {"dataset": graph.name, **target.names}
        models.append(names | {"saved_model": path if (out / path).exists() else ""})
        split = {name: names[name] for name in ("dataset", "train_fraction", "sampler", "split")}
        members[target.split] = pd.DataFrame(
            split | {"node": node_ids(graph)[target.split.members]}
        )
    named = with_setting_columns({"models": pd.DataFrame(models)}, plan.cells, ablations=False)
    return {"models": named["models"], "members": pd.concat(members.values(), ignore_index=True)}
