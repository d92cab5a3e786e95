"""Groups of config fields that several commands share. Each field is also a flag of that name."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

from jgnnmi._cpu.switch import KERNELS, use_kernels_of
from jgnnmi.adapters.beside_torch import leave_room_for_torch
from jgnnmi.attacks.protocol import MODEL_ACCESS
from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.defences.registry import DEFENCES
from jgnnmi.devices import deterministic
from jgnnmi.methods.fields import declared
from jgnnmi.methods.protocol import Method
from jgnnmi.methods.registry import METHODS
from jgnnmi.options import (
    Options,
    Parser,
    number,
    one_of,
    one_or_several,
    option,
    path,
    positive,
    several,
    switch,
    text,
    whole,
)
from jgnnmi.privacy.accountant import ACCOUNTANTS, parse_delta, parse_epsilon
from jgnnmi.registry import Choice
from jgnnmi.splits.registry import SAMPLERS
from jgnnmi.splits.samplers import Sampler, Snowball
from jgnnmi.splits.split import EDGE_ACCESS, SETTINGS
from jgnnmi.tasks.registry import TASKS

Command = TypeVar("Command", bound=Callable[..., Any])

MOST_RUNS = 1_000_000
PUBLISHED_SAMPLERS = ("random", "snowball")

train_fraction = number(
    lambda share: 0 < share < 1, "above 0 and below 1, to leave both members and non-members"
)


def _up_to_one(least: float) -> Parser:
    return number(lambda share: least <= share <= 1, f"from {least} to 1")


class Reporting(Options):
    report: bool = option(True, switch, "draw figures and report.html; --noreport omits them")


class Computing(Reporting):
    kernels: str = option(
        "auto", one_of("kernels setting", KERNELS), "the CPU kernels: auto, on or off"
    )


class Execution(Computing):
    seed: int = option(0, whole(0, 2**63 - 1), "the root of all randomness")
    deterministic: bool = option(False, switch, "on a GPU, repeat exactly, and run more slowly")


class Sweeping(Execution):
    chunk_size: int | None = option(
        None,
        whole(1, MOST_RUNS),
        "targets in one vmap on each device (default: 1 on a CPU, else what the memory holds)",
    )


class OwnCode(Options):
    same_code: bool = option(
        False, switch, "go on from what code of your own has made, which you vouch has not changed"
    )


class UsersTrainings(OwnCode):
    """For a training function of the user's own, which is given in Python."""

    train_name: str | None = option(
        None, text, "names your training's code, in place of its hash; change the two together"
    )
    check_training: bool = option(
        False, switch, "run your training up to 17 more times, to check it and find its setting"
    )
    max_training_minutes: float | None = option(
        None, positive, "on an executor, stop if no training finishes for so long"
    )


class Snowballing(Execution):
    snowball_seeds: int = option(10, whole(1), "snowball's starting nodes from each class")
    snowball_neighbours: int = option(3, whole(1), "neighbours that each snowball node draws")
    snowball_restart: bool = option(False, switch, "draw new seeds when snowball runs dry")

    def configured(self, sampler: Sampler) -> Sampler:
        """These fields set up the default snowball sampler, and leave any other as it is."""
        own = Snowball(self.snowball_seeds, self.snowball_neighbours, self.snowball_restart)
        return own if sampler == Snowball() else sampler


class FeatureScaling(Options):
    feature_scaling: str = option(
        "auto",
        one_of("feature scaling", ("auto", "on", "off")),
        "scale very large or small columns: on, off, or auto, which is on but for named sets",
    )


class Defending(Options):
    defences: tuple[Choice, ...] | None = option(
        None,
        DEFENCES.parse,
        f"each is NAME or NAME:NUMBER, or several joined by +: {', '.join(DEFENCES)}",
    )


class Gates(Options):
    """Limits on the leak. A result fails unless it is shown to be under them."""

    max_auc: float | None = option(
        None, _up_to_one(0.5), "end with status 1 unless every attack's AUC is clearly under this"
    )
    max_tpr: float | None = option(None, _up_to_one(0), "likewise for the TPR at 1% FPR")

    def limits(self) -> dict[str, float]:
        """By the column that each applies to."""
        limits = {"auc": self.max_auc, "tpr_at_1pct": self.max_tpr}
        return {figure: limit for figure, limit in limits.items() if limit is not None}


class Shadowing(Snowballing, Gates, UsersTrainings):
    """What `study`, `audit` and `harden` share: the shadows, and the attacker's training."""

    task: str | None = option(
        None, one_of("task", TASKS), f"{', '.join(TASKS)} (default: what the data is for)"
    )
    shadows: int | None = option(
        None,
        whole(2, 10_000),
        "shadow models for each cell (default: 8 if an attack needs any; 128 for guided)",
    )
    shadow_dir: str | None = option(
        None, path, "where shadows are saved, and found again (default: OUT/shadows)"
    )
    dry_run: bool = option(
        False, switch, "print the trainings that it needs, and their likely time from one, and stop"
    )
    scored_share: float = option(
        0.2,
        number(lambda share: 0 < share < 1, "above 0 and below 1"),
        "the share of nodes whose membership an attacker does not know",
    )
    attack_epochs: int | None = option(
        None, whole(1, 100_000), "epochs of mlp and shadow_mlp (default: 200), and gap_mlp (100)"
    )


class Attacking(Shadowing):
    """What `study` and `audit` share: which attacks are run, and what is kept of them."""

    attacks: tuple[Choice, ...] | None = option(
        None,
        ATTACKS.parse,
        f"{', '.join(ATTACKS)}, strongest, blind (default: mlp, leave_one_out, learned, and any "
        "that suit a defence)",
    )
    model_access: tuple[str, ...] | None = option(
        None,
        several(one_of("model access", MODEL_ACCESS)),
        "what the attacker gets: outputs, queries or weights (default: queries; in an audit, all "
        "that you give)",
    )
    degree_control: bool = option(True, switch, "add the controls; --nodegree_control omits them")
    save_scores: bool = option(False, switch, "keep each node's score, as the table scores")
    attack_splits: int = option(3, whole(1, MOST_RUNS), "the attacker's 80/20 splits for a target")


class Drawing(Attacking):
    """A study's splits, and the graphs that its trainings and queries see."""

    samplers: tuple[Choice, ...] = option(PUBLISHED_SAMPLERS, SAMPLERS.parse, ", ".join(SAMPLERS))
    train_fractions: tuple[float, ...] = option(
        (0.5,), several(train_fraction), "shares of the nodes that are members"
    )
    setting: tuple[str, ...] = option(
        ("inductive",), several(one_of("setting", SETTINGS)), "inductive, transductive"
    )
    edge_access: tuple[str, ...] = option(
        EDGE_ACCESS, several(one_of("edge access", EDGE_ACCESS)), "query graphs"
    )
    splits: int = option(5, whole(1, MOST_RUNS), "training graphs drawn for each cell")


class Privacy(Options):
    """The budget of private methods. Others ignore it."""

    epsilons: tuple[float, ...] | None = option(
        None,
        several(parse_epsilon),
        "budgets (default: 4 at edge level, 8 at node level)",
    )
    delta: float | None = option(
        None,
        parse_delta,
        "(default: the power of ten below one over the number of nodes, or of directed edges)",
    )
    edge_unit: str = option(
        "undirected",
        one_of("edge unit", ("undirected", "directed")),
        "protect an undirected edge whole, or one directed edge as the GAP paper does",
    )
    accountant: str = option("tight", one_of("accountant", ACCOUNTANTS), ", ".join(ACCOUNTANTS))


def method_settings(name: str, settings: Collection[str]) -> Any:
    """A group with a field for each of these settings. A list of values is an axis of the grid."""
    fields = {}
    for setting in (each for each in METHOD_SETTINGS if each in settings):
        having: dict[Any, list[str]] = {}
        for model, method in METHODS.items():
            if setting in method.settings():
                having.setdefault(method.settings()[setting], []).append(model)
        defaults = "; ".join(f"{value} for {', '.join(names)}" for value, names in having.items())
        parse, meaning = METHOD_SETTINGS[setting]
        fields[setting] = option(None, one_or_several(parse), f"{meaning} (default: {defaults})")
    return type(name, (Options,), {"__annotations__": dict.fromkeys(fields, Any), **fields})


METHOD_SETTINGS = {k: v for method in METHODS.values() for k, v in declared(method).items()}
PRIVATE_SETTINGS = {
    setting
    for method in METHODS.values()
    if type(method).guarantee is not Method.guarantee
    for setting in declared(method)
}
MethodSettings: Any = method_settings("MethodSettings", METHOD_SETTINGS)


class Grid(Sweeping, OwnCode, Defending, MethodSettings, FeatureScaling, Privacy):
    """With a command's `models`, all that decides what is trained."""


def executed_as_configured(command: Command) -> Command:
    """Runs a command under its config's `kernels` and `deterministic`."""

    @functools.wraps(command)
    def run(*arguments: Any, **options: Any) -> Any:
        leave_room_for_torch()
        config = inspect.signature(command).bind(*arguments, **options).arguments.get("config")
        kernels = use_kernels_of(getattr(config, "kernels", "auto"))
        with kernels, deterministic(getattr(config, "deterministic", False)):
            return command(*arguments, **options)

    return cast(Command, run)
