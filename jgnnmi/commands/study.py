"""`study`: train a grid of targets, attack them, and tabulate."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.data.graph import Graph, node_ids
from jgnnmi.engine.columns import with_setting_columns
from jgnnmi.engine.draws import draw_splits
from jgnnmi.engine.membership import Study
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.pools import pool_parent
from jgnnmi.engine.preflight import check_graph
from jgnnmi.engine.progress import progress_bars
from jgnnmi.engine.recording import Pieces, digest_of, graph_flags, recorded
from jgnnmi.engine.saving import model_folder, save
from jgnnmi.engine.settings import (
    MOST_RUNS,
    Defending,
    Drawing,
    FeatureScaling,
    Gates,
    MethodSettings,
    Privacy,
    executed_as_configured,
)
from jgnnmi.engine.split_tables import sampling_tables
from jgnnmi.engine.targets import Target, with_secret_noise
from jgnnmi.errors import InputError
from jgnnmi.methods.querying import TrainedModel
from jgnnmi.methods.registry import METHODS
from jgnnmi.options import option, switch, whole
from jgnnmi.registry import Choice
from jgnnmi.results.tables import Results
from jgnnmi.training.hosts import is_writer


@dataclasses.dataclass(frozen=True, kw_only=True)
class StudyConfig(Drawing, Defending, Gates, MethodSettings, FeatureScaling, Privacy):
    """A grid of targets and attacks. A list may also be one value or comma-separated text.

    `models`, `samplers` and `attacks` take instances and functions too, beside names or in a dict
    by name. A method's setting, such as `weight_decay`, takes a list, and is then a column.
    """

    models: tuple[Choice, ...] = option(("gcn",), METHODS.parse, f"targets: {', '.join(METHODS)}")
    attacks: tuple[Choice, ...] | None = option(
        None,
        ATTACKS.parse,
        f"{', '.join(ATTACKS)} (default: mlp, leave_one_out, learned, and any that suit a defence)",
    )
    seeds: int = option(1, whole(1, MOST_RUNS), "initialisations for each split")
    save_models: bool = option(False, switch, "keep each target under models/, with its members")


@executed_as_configured
def study(
    graph: Graph,
    config: StudyConfig | None = None,
    *,
    splits: Sequence[Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Trains each target of the grid, attacks it on each query graph, and tabulates.

    Args:
        graph: The whole graph, from which members are drawn.
        config: The grid and the protocol.
        splits: Ready-made splits, each the members' ids or a Boolean mask. They replace the
            config's samplers, train fractions and number of splits.
        out: A folder for the results: new, empty, or this same run's, which is then resumed.
            Without it nothing is written.
        progress: Whether a terminal or notebook shows progress bars.

    Raises:
        InputError: Before any training, if the grid does not fit the graph or `out` is taken.
    """
    config = config or StudyConfig()
    planned = Study(graph, config, splits)
    if config.save_models and (
        out is None or not all(t.cell.method.traced for t in planned.targets)
    ):
        raise InputError("save_models needs `out`, and models whose weights are arrays")
    folder, cells = Path(out or "").expanduser(), dict.fromkeys(t.cell for t in planned.targets)

    def keep(target: Target, model: TrainedModel) -> None:
        if config.save_models and not model.diverged:
            others = [cell for cell in cells if cell is not target.cell]
            target, model = with_secret_noise(target, model)
            if is_writer() and not model.diverged:
                save(folder / _model_folder(target), target, model, others)

    def work(pieces: Pieces) -> Results:
        with progress_bars(progress) as new_bar:
            results = planned.run(new_bar, pieces, pool_parent(config, out), keep=keep)
        saved = _saved_tables(planned, folder) if config.save_models else {}
        return Results({**results.tables, **saved}, results.notes)

    flags, inputs = dict(graph_flags(graph)), {}
    if splits is not None:
        flags["samplers"] = ""  # no flag gives these splits, and none may stand in for them
    draws = [draw for alike in planned.drawn for draw in alike]
    if splits is not None or not all(draw.sampling.repeatable for draw in draws):
        inputs["the splits"] = digest_of(*(draw.split.members for draw in draws))
    return recorded(out, "study", config, work, [graph], flags, inputs=inputs)


def examine_splits(
    graph: Graph, config: StudyConfig | None = None, *, splits: Sequence[Any] | None = None
) -> Results:
    """Draws the splits that `study` would, and describes them without training.

    The tables are `sampling`, which is also `summary`; `degree_distribution`; `class_coverage`;
    and `exchangeability`. Every study has them too.
    """
    config, notes = config or StudyConfig(), Notes()
    check_graph(graph)
    drawn = draw_splits(graph, config, splits, notes)
    tables = sampling_tables(drawn, config.setting, config.edge_access)
    return Results({"summary": tables["sampling"], **tables}, notes.texts())


def _model_folder(target: Target) -> str:
    place = ("setting", "sampler", "train_fraction", "split", "seed")
    return model_folder(target.cell, {name: target.names[name] for name in place})


def _saved_tables(planned: Study, out: Path) -> dict[str, pd.DataFrame]:
    """`models` names each target's folder, unless it diverged. `members` has its split."""
    graph = planned.graph
    models = pd.DataFrame(
        {"dataset": graph.name, **target.names, "saved_model": path * (out / path).exists()}
        for target in planned.targets
        for path in [_model_folder(target)]
    )
    members = [
        pd.DataFrame(
            {"dataset": graph.name, "train_fraction": draw.sampling.fraction}
            | {"sampler": draw.sampling.name, "split": draw.index}
            | {"node": node_ids(graph)[draw.split.members]}
        )
        for alike in planned.drawn
        for draw in alike
    ]
    cells = [target.cell for target in planned.targets]
    models = with_setting_columns({"models": models}, cells, ablations=False)["models"]
    return {"models": models, "members": pd.concat(members, ignore_index=True)}
