"""`audit`: the attacks, on a model that was trained elsewhere."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.attacks import signals
from jgnnmi.attacks.learned import LearnedAttack
from jgnnmi.attacks.protocol import AnyAttack, Shadow
from jgnnmi.attacks.registry import ATTACKS, BLIND, STRONGEST
from jgnnmi.data.answers import KINDS
from jgnnmi.data.graph import Graph, is_path, title
from jgnnmi.data.tables.alignment import ROW_ORDERS
from jgnnmi.data.text import encoding_option
from jgnnmi.defences.protocol import changes_training, undefended
from jgnnmi.defences.registry import DEFENCES
from jgnnmi.engine import strongest
from jgnnmi.engine.attack_choice import AttackChoice
from jgnnmi.engine.attacking import (
    DEFAULT_SHADOWS,
    View,
    attacked,
    plan_trials,
    pool_size,
    shadow_count,
)
from jgnnmi.engine.audited import Audited, Unstated
from jgnnmi.engine.bounding import with_bounds
from jgnnmi.engine.columns import guarantee_table, with_defence_column, with_joint
from jgnnmi.engine.gates import gate_table, limits_of
from jgnnmi.engine.pools import pool_parent
from jgnnmi.engine.progress import Advance, lazy_bar, progress_bars
from jgnnmi.engine.recording import Pieces, digest_of, graph_flags, recorded
from jgnnmi.engine.scoring import Keeping, target_piece
from jgnnmi.engine.settings import (
    Attacking,
    Defending,
    FeatureScaling,
    Gates,
    MethodSettings,
    Privacy,
    executed_as_configured,
)
from jgnnmi.engine.split_tables import sampling_tables
from jgnnmi.engine.subject import Subject
from jgnnmi.engine.tabulating import attack_tables, retrained_table
from jgnnmi.errors import InputError
from jgnnmi.methods.functions import Predict, Train
from jgnnmi.methods.geometric_calls import Call
from jgnnmi.methods.registry import METHODS
from jgnnmi.options import one_of, option, path, several, text, whole
from jgnnmi.privacy.guarantee import uncached
from jgnnmi.registry import Choice, Named
from jgnnmi.results.models import SavedModel
from jgnnmi.results.tables import TARGET, Results
from jgnnmi.splits.registry import SAMPLERS
from jgnnmi.splits.split import EDGE_ACCESS, SETTINGS

# They need many queries or trainings, or add a row for each other attack.
_ONLY_IF_ASKED = ("gbase", "gbase_informed", "guided", "label_only", "averaged", STRONGEST, BLIND)
_SHADOW_SOURCES = "models, a train function, or shadow_logits with shadow_members"


def _setting(name: str, value: Any) -> str:
    return value if isinstance(value, Unstated) else one_of("setting", SETTINGS)(name, value)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditConfig(Attacking, Defending, Gates, MethodSettings, FeatureScaling, Privacy):
    """The attacks on a model trained elsewhere, and how to train shadows like it."""

    attacks: tuple[Choice, ...] | None = option(
        None,
        ATTACKS.parse,
        "attacks (default: all that the inputs allow, but the slow ones and blind)",
    )
    edge_access: str = option(
        "all_edges", one_of("edge access", EDGE_ACCESS), "the query graph of the model's outputs"
    )
    models: Choice | None = option(
        None, METHODS.parse_one, "the one method that trains the shadows"
    )
    samplers: Choice = option(
        "random", SAMPLERS.parse_one, "the one sampler that draws the shadows' members"
    )
    setting: str = option(
        Unstated("inductive"),
        _setting,
        "how the model was trained; if it is left out, shadows take the setting that fits",
    )
    class_order: tuple[str, ...] | None = option(
        None, several(text), "the class of each column of outputs that have no header"
    )
    row_order: str | None = option(
        None,
        one_of("row order", ROW_ORDERS),
        "whether outputs and masks without ids follow the node table or the ids: table or id",
    )
    outputs: str | None = option(
        None, one_of("form of outputs", KINDS), f"{', '.join(KINDS)} (default: as they look)"
    )
    encoding: str | None = encoding_option()
    private_file: str | None = option(None, path, "a saved model's, if it is not beside it")
    retrainings: int = option(
        4, whole(0, 1000), "further trainings, like the shadows', that show how the figures vary"
    )

    def given(self) -> dict[str, Any]:
        return {k: v for k, v in super().given().items() if not isinstance(v, Unstated)}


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
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Attacks one model. The tables are those of `study`, and `attacks`, what the inputs allow.

    Args:
        graph: The whole graph, members and non-members; or PyTorch Geometric's `Data`.
        members: The nodes that it was trained on: ids, a Boolean mask, or a file of those. None
            takes the graph's own training mask, or a saved model's.
        model: A function from dense features and edges, of shape (2, directed edges), to its
            outputs; those outputs, as an array or a file; a PyTorch Geometric module; or the
            folder of a model that `train` or `study` saved.
        config: The attacks. Its `models` is a method to train shadows with.
        train: Or your own training: a function from features, edges and labels to such a model.
            A label of -1 marks a node that must not be trained on. With a `Data` it may instead be
            a function from a like one to a module.
        call: How you run the module, and those that `train` returns: a function of one and a
            `Data`, as in `lambda model, data: model(data.x, data.edge_index, data.edge_attr)`.
            Without it, a module that could be run in more than one way is refused.
        shadow_logits: Or saved shadows' outputs, of shape (shadows, nodes, classes),
        shadow_members: with their members, as masks of shape (shadows, nodes).
        validation: Nodes that are neither members nor non-members, given as `members` are.
        label_sets: For several labels a node: a row of 0 and 1 for each, as an array or a file.
        out: As in `study`.
        progress: As in `study`.
    """
    config = config or AuditConfig()
    subject = Subject(graph, members, model, config, validation, label_sets, call)
    work, graph, target = Audited(subject, config), subject.scored, subject.target
    saved = None
    if shadow_logits is not None or shadow_members is not None:
        saved = subject.foreign.saved_shadows(shadow_logits, shadow_members, subject.query_of)
        # An attack must learn from the shadows what it asks the target.
        target = dataclasses.replace(target, ask=None)
    if sum(source is not None for source in (config.models, train, saved)) > 1:
        raise InputError(f"shadows come from only one of {_SHADOW_SOURCES}")
    trainer: Any = config.models
    if train:
        trainer = Named("shadow", subject.shadow_method(train), False)
    elif subject.saved and not saved:
        trainer = Named(subject.saved.name, subject.saved.method, False)
    trainable, asked = bool(trainer), list(map(ATTACKS.resolve, config.attacks or ()))
    if config.shadows and not trainable:
        raise InputError("shadows is how many to train, so it needs models, as in --models=gcn")
    usual = max(DEFAULT_SHADOWS, shadow_count(config.attacks or (), None))
    count = len(saved) if saved else trainable * (config.shadows or usual)
    candidates = {**ATTACKS, **{named.name: named.instance for named in asked}}
    needs = {
        k: _need(k, a, count, trainable, target.ask is not None) for k, a in candidates.items()
    }
    if saved and _counts_reveal(saved, work.split.members):
        trained_on_them = (k for k, a in candidates.items() if isinstance(a, LearnedAttack))
        needs |= dict.fromkeys(
            trained_on_them, "shadows whose members were drawn independently of the model's"
        )
    if saved:
        work.check_saved_shadows(target, saved)
    built_in = undefended(subject.saved.method)[1] if subject.saved else subject.withheld
    adapted = [DEFENCES.parse_one("defences", built_in), *(config.defences or ())]
    _refuse_unmet(config, needs)
    choice = AttackChoice(
        needs.__getitem__, trainable, [DEFENCES.resolve(each).instance for each in adapted]
    )
    usual_attacks = [name for name in ATTACKS if name not in _ONLY_IF_ASKED]
    chosen = choice.chosen(config.attacks, usual_attacks, gated=bool(limits_of(config)))
    with_strongest = strongest.is_wanted(config.attacks or ())
    trials = plan_trials(chosen, config, trainable, [work.draw])
    choice.note_untried(trials, work.setting == "inductive", work.notes)
    defences = config.defences or [None]
    for defence in defences:
        if trainer:
            work.pools(trainer, work.setting, defence)  # which refuses what cannot be trained
        elif defence and changes_training(DEFENCES.resolve(defence).instance):
            raise InputError(
                f"{defence} changes the training, so it needs models or a train function"
            )

    files = {"members": members, "model" if subject.saved else "logits": model}
    files |= {"validation": validation, "label_sets": label_sets}
    files |= {"shadow_logits": shadow_logits, "shadow_members": shadow_members}
    flags = {
        name: Path(file).expanduser().resolve() for name, file in files.items() if is_path(file)
    }
    inputs = {"the members and outputs": digest_of(work.split.members, target.logits)}
    inputs |= {"the labels": digest_of(graph.labels)}
    if saved:
        inputs["the shadows"] = digest_of(
            signals.shadow_members(saved), signals.shadow_logits(saved)
        )

    def views(on_shadow: Advance) -> Iterator[View]:
        for defence in defences:
            if not trainer:
                yield work.view_with_saved_shadows(target, saved or [], defence)
                continue
            pools = work.pools(trainer, work.setting, defence, pool_parent(config, out))
            pooled = pool_size(trials, count)
            yield (
                own := work.view_with_new_shadows(target, pools, defence, count, pooled, on_shadow)
            )
            yield from work.retrained(own, pools, trials)

    def attack(pieces: Pieces) -> Results:
        for doubt in subject.doubts:
            work.notes.doubt(doubt)
        if trainer:
            work.find_setting(target, trainer)
        own, others = [], []
        keeping = Keeping(
            config.save_scores, halves=with_strongest, errors=True, figures=subject.figures
        )
        with progress_bars(progress) as new_bar:
            total = len(defences) * (1 + trainable * config.retrainings)
            on_attacked = new_bar(f"{title(graph)}: attacks", total)
            on_shadow = lazy_bar(new_bar, f"{title(graph)}: shadows for this model")
            for is_own, seen in attacked(
                ((v.draw is work.draw, [v]) for v in views(on_shadow)), trials
            ):
                if is_own:
                    own.append(target_piece(graph, seen, trials, work.notes, keeping))
                else:
                    others.append(
                        target_piece(graph, seen, trials, work.notes, Keeping(risk=False))
                    )
                on_attacked()
        tables = attack_tables(graph, own, work.notes, with_strongest) | retrained_table(others)
        tables |= sampling_tables([[work.draw]], [work.setting], [config.edge_access])
        allowed = [{"attack": name, "allowed": not n, "needs": n} for name, n in needs.items()]
        tables["attacks"] = pd.DataFrame(allowed)
        tables = with_defence_column(_with_guarantee(tables, subject.saved)) | work.notes.tables()
        return Results(tables | gate_table(tables, config), work.notes.texts())

    flags, own = {**graph_flags(graph), **flags}, any(map(callable, (model, train, call)))
    return recorded(
        out, "audit", config, attack, [subject.graph], flags, inputs=inputs, own_code=own
    )


def _with_guarantee(tables: dict[str, pd.DataFrame], saved: SavedModel | None) -> Any:
    """A saved model's, with the audit's own queries and none that `predict` has made."""
    if not (saved and saved.guarantee):
        return with_joint(with_bounds(tables, {}), [])
    spent = uncached(saved.guarantee, int(tables["runs"]["queries"].max()))
    names = tables["summary"][list(TARGET)].drop_duplicates().to_dict("records")
    modules = guarantee_table((each, spent) for each in names)
    return with_joint(with_bounds(tables, {}) | modules, [spent])


def _need(name: str, attack: AnyAttack, shadows: int, trainable: bool, queryable: bool) -> str:
    """What an attack still lacks, if anything."""
    to_train = "shadows to train: models, or a train function"
    if (name == BLIND or attack.trains_shadows) and not trainable:
        return to_train
    if attack.needs_queries and not (queryable and (trainable or not attack.fewest_shadows)):
        return "the model as a function, in Python" + f", and {to_train}" * bool(
            attack.fewest_shadows
        )
    if shadows < attack.fewest_shadows:
        return f"{attack.fewest_shadows} shadows" if shadows else "shadows"
    return ""


def _counts_reveal(shadows: list[Shadow], members: np.ndarray) -> bool:
    """Whether the target was drawn in one design with the shadows, each node IN equally often."""
    masks = signals.shadow_members(shadows)
    if len(same := np.flatnonzero((masks == members).all(axis=1))):
        raise InputError(f"shadow {same[0]} has the model's own members; leave it out")
    return bool(np.ptp(masks.sum(axis=0) + members) == 0)


def _refuse_unmet(config: AuditConfig, needs: dict[str, str]) -> None:
    allowed = [name for name, need in needs.items() if not need]
    for name in (ATTACKS.resolve(choice).name for choice in config.attacks or ()):
        if needs[name]:
            sources = f" (from {_SHADOW_SOURCES})" * (needs[name] == "shadows")
            raise InputError(
                f"{name} needs {needs[name]}{sources}; these inputs allow {', '.join(allowed)}"
            )
