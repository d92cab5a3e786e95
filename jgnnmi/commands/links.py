"""`links`: which edges a trained model gives away."""

import functools
import os
from collections.abc import Sequence

import numpy as np

from jgnnmi.attacks.links import FEATURES, LINK_ATTACKS, LinkAttack
from jgnnmi.data.graph import Graph
from jgnnmi.defences.protocol import adapted_attacks
from jgnnmi.defences.registry import as_text
from jgnnmi.engine.attack_plan import note_defences, note_untried
from jgnnmi.engine.cells import Cell, check_batch_size, for_task, plan_cells
from jgnnmi.engine.configs import MOST_RUNS, Gates, Grid, executed_as_configured
from jgnnmi.engine.driver import Plan, run
from jgnnmi.engine.holdout import Holdout, labelled_task
from jgnnmi.engine.link_stealing import LinkStealing
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.preflight import note_gaps
from jgnnmi.engine.results_folder import graph_flags, run_in_folder
from jgnnmi.engine.scaler_choice import attackers_features
from jgnnmi.engine.targets import Trainer
from jgnnmi.errors import InputError
from jgnnmi.methods.registry import METHODS
from jgnnmi.options import option, whole
from jgnnmi.registry import Choice, Named
from jgnnmi.results.tables import Results
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.holdout import holdout_split


class LinkConfig(Grid, Gates):
    """A grid of methods, defences and budgets, and the attacks on their edges."""

    models: tuple[Choice, ...] = option(("gcn",), METHODS.parse, f"methods: {', '.join(METHODS)}")
    attacks: tuple[Choice, ...] | None = option(
        None,
        LINK_ATTACKS.parse,
        "posterior, influence, averaged (default: the first two, and averaged against noisy "
        "answers); the control features is always run",
    )
    repeats: int = option(5, whole(1, MOST_RUNS), "trainings of each cell, each with its own pairs")
    probed_edges: int = option(
        250, whole(2, 2500), "random edges whose ends are attacked, in every pair"
    )


@executed_as_configured
def infer_links(
    graph: Graph,
    config: LinkConfig | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Trains as `train` does, and attacks the edges among some nodes, drawn anew for each repeat.

    The nodes are the ends of `probed_edges` random edges, and every pair of them is scored. The
    columns that begin with `same_class` are for the pairs of one class alone. The control
    `features` reads no model. The arguments are as in `study`.

    Examples:
        >>> graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))
        >>> config = LinkConfig(models="gcn", attacks="influence", repeats=1, probed_edges=20)
        >>> aucs = infer_links(graph, config).summary.set_index("attack")["auc"]
        >>> bool(aucs["influence"] > 0.9)
        True
    """
    config, notes, task = config or LinkConfig(), Notes(), labelled_task(graph)
    parts = holdout_split(seeded_rng(config.seed, "holdout"), graph)
    holdout, trainer = (
        Holdout.transductive(graph, parts, config.seed),
        Trainer(task, config.chunk_size),
    )
    sizes = trainer.sizes([holdout.split], holdout.setting)
    cells = plan_cells(config.models, config, task, sizes, notes, defences=config.defences)
    check_batch_size(config, cells)
    cells = for_task(cells, task, config, notes)
    for cell in cells:
        note_gaps(cell.model, cell.guarantee, notes)
    probed = [_probed_nodes(graph, config, repeat) for repeat in range(config.repeats)]
    features, attacks = attackers_features(graph, config), _attacks(config, cells, notes)
    stealing = LinkStealing(graph, features, holdout, cells, attacks, probed)
    targets = holdout.targets(cells, config.repeats)
    plan = Plan(trainer, cells, targets, stealing, notes, config.limits(), ablations=True)
    work = functools.partial(run, plan)
    return run_in_folder(out, "links", config, work, [graph], graph_flags(graph), progress=progress)


def _attacks(config: LinkConfig, cells: Sequence[Cell], notes: Notes) -> list[Named[LinkAttack]]:
    """A low figure must be earned, so the strong attacks join by default and under a gate."""
    needed = ["posterior", "influence"]
    if any(
        cell.answers_with_noise or "averaged" in adapted_attacks(cell.defence) for cell in cells
    ):
        needed.append("averaged")
    asked = [*(config.attacks or needed), *(needed if config.limits() else ()), FEATURES]
    attacks = list(dict.fromkeys(map(LINK_ATTACKS.resolve, asked)))
    ran = {LINK_ATTACKS.name_of(attack.instance) for attack in attacks}
    for name in needed:
        if name not in ran:
            note_untried(name, "", notes)
    note_defences((cell.defence for cell in cells), False, notes)
    for part in (part for cell in cells for part in cell.defence.parts):
        if set(part.attacks) - set(LINK_ATTACKS):
            notes.untried(f"no link attack here is made for the coarse answers of {as_text(part)}")
    if ran & {"influence", "averaged"} and any(cell.guarantee for cell in cells):
        notes.tell(
            "influence queries a private model once for each node, with fresh noise; "
            "epsilon_spent charges every query"
        )
    if any(cell.method.reads_labels for cell in cells):
        notes.untried(
            "these attacks change features alone, and under votes a known label is sent whatever "
            "the features; one who can change the known labels may find more edges"
        )
    return attacks


def _probed_nodes(graph: Graph, config: LinkConfig, repeat: int) -> np.ndarray:
    rng, count = (
        seeded_rng(config.seed, "links", repeat),
        min(config.probed_edges, len(graph.edges)),
    )
    nodes = np.unique(graph.edges[rng.choice(len(graph.edges), count, replace=False)])
    if graph.adjacency[nodes][:, nodes].nnz == len(nodes) * (len(nodes) - 1):
        raise InputError(
            f"link inference needs both edges and pairs without one, and the ends of {count} "
            f"edges of {graph.name} do not have both"
        )
    return nodes
