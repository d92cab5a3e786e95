"""`calibrate`: the noise for a budget, with no training."""

import dataclasses
from typing import Any

import pandas as pd

from jgnnmi.data.graph import Graph
from jgnnmi.engine.cells import check_batch_size, plan_cells, sample_guarantee, task_with
from jgnnmi.engine.columns import guarantee_table, with_joint, with_setting_columns
from jgnnmi.engine.configs import PRIVATE_SETTINGS, Privacy, method_settings
from jgnnmi.engine.notes import Notes
from jgnnmi.errors import InputError
from jgnnmi.methods.registry import METHODS
from jgnnmi.options import option, whole
from jgnnmi.privacy.budget import Sizes
from jgnnmi.privacy.guarantee import NODE, Guarantee
from jgnnmi.privacy.statement import headline
from jgnnmi.registry import Choice
from jgnnmi.results.tables import Results
from jgnnmi.splits.holdout import holdout_sizes

_CLASSES = 2  # no guarantee depends on it
_OF_A_TRAINING = ["for_release", "end_to_end", "secret_noise", "gaps"]
_NO_EFFECT_ON_NOISE = {"hidden", "layers", "dropout", "learning_rate", "weight_decay", "combiner"}
_NoiseSettings: Any = method_settings("NoiseSettings", PRIVATE_SETTINGS - _NO_EFFECT_ON_NOISE)


class CalibrateConfig(_NoiseSettings, Privacy):
    """Private methods and budgets, for which to find the noise."""

    models: tuple[Choice, ...] = option(("gap_edp",), METHODS.parse, "private methods")
    train_nodes: int | None = option(
        None, whole(1), "training nodes (default: 75% of the graph's nodes)"
    )


def calibrate(config: CalibrateConfig | None = None, graph: Graph | None = None) -> Results:
    """The noise that `train` would add: in `summary` by cell, and in `guarantees` by module.

    Args:
        config: The methods and budgets.
        graph: Gives the sizes that the config leaves open: the number of training nodes at node
            level, and the count behind a default delta. It is not read if none is left open.

    Examples:
        >>> config = CalibrateConfig(models="gap_edp", epsilons=4, delta=1e-7, hops=2)
        >>> round(calibrate(config).summary["noise_multiplier"].item(), 3)
        2.596
    """
    config, notes = config or CalibrateConfig(), Notes()
    sizes = _sizes(config, graph)
    planned = plan_cells(config.models, config, task_with(_CLASSES), sizes, notes)
    check_batch_size(config, planned)
    # No noise is drawn here, so the statement is the one that a release would carry.
    cells = [
        (cell.names, dataclasses.replace(cell.guarantee, secret_noise=True))
        for cell in planned
        if cell.guarantee
    ]
    summary = pd.DataFrame(
        names | headline(g) | {"train_nodes": sizes.train_nodes if g.batch_size else None}
        for names, g in cells
    ).astype({"train_nodes": "Int64"})
    tables = with_joint({"summary": summary, **guarantee_table(cells)}, [g for _, g in cells])
    tables = {name: t.drop(columns=_OF_A_TRAINING, errors="ignore") for name, t in tables.items()}
    return Results(with_setting_columns(tables, planned), notes.texts())


def _sizes(config: CalibrateConfig, graph: Graph | None) -> Sizes:
    samples = [_private_sample(model) for model in config.models]
    missing = []
    if config.train_nodes is None and any(sample.unit == NODE for sample in samples):
        missing.append("train_nodes")
    if config.delta is None and any(sample.delta for sample in samples):
        missing.append("delta")
    if not missing:
        nodes = config.train_nodes or 0
        return Sizes(nodes=nodes, train_nodes=nodes, directed_edges=0)
    # The command's default graph is generated, and noise for its sizes would suit no user's.
    if graph is None or graph.synthetic:
        raise InputError(
            f"give {' and '.join(missing)}, or a graph to take the sizes from, such as a dataset; "
            "a generated one's are not taken"
        )
    train_nodes = config.train_nodes or max(1, holdout_sizes(graph.num_nodes)[0])
    nodes = max(graph.num_nodes, train_nodes)
    return Sizes(nodes=nodes, train_nodes=train_nodes, directed_edges=2 * len(graph.edges))


def _private_sample(model: Choice) -> Guarantee:
    guarantee = sample_guarantee(model)
    if guarantee is None:
        raise InputError(f"{model} is not a private method, so it has no noise to calibrate")
    return guarantee
