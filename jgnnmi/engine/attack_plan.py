"""Chooses the attacks and controls, and records any needed attack that is not run."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from jgnnmi.attacks.controls import ControlsAndOutputs
from jgnnmi.attacks.protocol import MODEL_ACCESS, OUTPUTS, QUERIES, WEIGHTS, AnyAttack
from jgnnmi.attacks.registry import ATTACKS, BLIND, STRONGEST
from jgnnmi.defences.protocol import Defence, adapted_attacks, leaves_the_weights
from jgnnmi.defences.registry import as_text
from jgnnmi.engine.configs import Attacking
from jgnnmi.engine.notes import Notes
from jgnnmi.errors import InputError
from jgnnmi.registry import Choice
from jgnnmi.splits.exchangeability import Verdict
from jgnnmi.tasks import Task

ADDED = "controls and outputs"
SHADOW_SOURCES = "models, a train function, read_shadows, or shadow_logits with shadow_members"
TO_TRAIN = "shadows to train: models, or a train function"
SIZE_CONTROLS = ("popularity", "size", "degree")  # a task gets the first that suits it

# What `strongest` chooses among. The others equal one of these, need thousands of queries, or are
# for defended outputs.
_STRONGEST_AMONG = (
    "mlp",
    "loss",
    "leave_one_out",
    "lira",
    "lira_offline",
    "base",
    "learned",
    "guided",
)


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """One attack in a plan.

    Attributes:
        blind: Whether it attacks a blind model, one that was trained on other members.
        shown: False for a trial that only measures what the target adds to the controls.
    """

    name: str
    attack: AnyAttack
    blind: bool = False
    shown: bool = True

    @property
    def is_control(self) -> bool:
        return self.blind or self.attack.is_control

    @property
    def is_candidate(self) -> bool:
        """Whether it is an attack on the target that was asked for, and no control."""
        return self.shown and not self.is_control


def allows(model_access: str, attack: AnyAttack) -> bool:
    if attack.needs_weights:
        return model_access == WEIGHTS
    return model_access != OUTPUTS or not attack.needs_queries


def model_accesses(config: Attacking, usual: str) -> tuple[str, ...]:
    """The config's, or else the `usual` one. Asking for an attack on the weights gives those."""
    asked = attacks_among(config.attacks or ())
    if not config.model_access:
        return (WEIGHTS if any(attack.needs_weights for attack in asked) else usual,)
    for access in config.model_access if len(config.model_access) > 1 else ():
        if asked and not any(allows(access, attack) for attack in asked):
            raise InputError(f"none of these attacks can run with model_access={access}")
    return config.model_access


def most_of(accesses: Iterable[str]) -> str:
    return max(accesses, key=MODEL_ACCESS.index)


@dataclasses.dataclass(frozen=True)
class Attacker:
    """What the inputs give the attacker.

    Attributes:
        shadows: How many shadows each attack may use; None for as many as it usually wants.
        can_train: Whether shadows can be trained here.
        model_access: The most that the inputs give of the target.
        allowed: The most that the user lets the attacker have of it.
        independent: Whether the shadows' members were drawn regardless of the target's.
        is_costly: Whether the shadows come from a user's own training function.
    """

    task: Task
    shadows: int | None
    can_train: bool = True
    model_access: str = WEIGHTS
    allowed: str = QUERIES
    independent: bool = True
    is_costly: bool = False

    def lacks(self, attack: AnyAttack) -> str:
        """What an attack still needs, or "" if it can run."""
        if not isinstance(self.task, attack.needs_task):
            return attack.needs_task.title
        if attack.learns_from_shadows and not self.independent:
            return "shadows whose members were drawn independently of the model's"
        if attack.trains_shadows and not self.can_train:
            return TO_TRAIN
        can_query, asks_shadows = self.model_access != OUTPUTS, attack.fewest_shadows > 0
        if attack.needs_queries and asks_shadows and not (can_query and self.can_train):
            return f"the model as a function, in Python, and {TO_TRAIN}"
        if attack.needs_queries and not can_query:
            return "the model as a function, in Python"
        if attack.needs_weights and self.model_access != WEIGHTS:
            return "the model's weights: a saved model, or a torch module"
        if attack.needs_weights and asks_shadows and not self.can_train:
            return TO_TRAIN
        if not allows(self.allowed, attack):
            return f"model_access={WEIGHTS if attack.needs_weights else QUERIES}"
        if self.shadows is not None and self.shadows < attack.fewest_shadows:
            return f"at least {attack.fewest_shadows} shadows" if self.shadows else "shadows"
        return ""

    def needs(self, asked: Iterable[Choice]) -> dict[str, str]:
        """`lacks` for each of our attacks, each of the user's, and the two options."""
        attacks = {**ATTACKS, **_by_name(asked)}
        needs = {name: self.lacks(attack) for name, attack in attacks.items()}
        return needs | {STRONGEST: "", BLIND: "" if self.can_train else TO_TRAIN}

    def suited(self, *names: str) -> str:
        """The first of these attacks that is for this kind of task."""
        return next(name for name in names if isinstance(self.task, ATTACKS[name].needs_task))


@dataclasses.dataclass(frozen=True)
class AttackPlan:
    """The trials, each one's budget of shadows, and whether the best is reported as `strongest`."""

    trials: Sequence[Trial]
    shadows: int
    strongest: bool

    @property
    def pooled_shadows(self) -> int:
        """How many shadows all of a cell's targets share."""
        users = (t.attack for t in self.trials if t.attack.fewest_shadows and t.shown)
        return max((attack.pooled_shadows(self.shadows) for attack in users), default=self.shadows)


def plan_attacks(
    config: Attacking,
    usual: Iterable[str],
    attacker: Attacker,
    defences: Sequence[Defence],
    verdicts: Sequence[Verdict],
    notes: Notes,
    with_added: bool = True,
) -> AttackPlan:
    """The config's attacks, or else the `usual` ones, with the controls.

    A low figure must be earned, so the strong attacks join them by default, under a gate, and
    under `strongest`.

    Args:
        config: Its attacks, gates and controls.
        usual: The command's default attacks.
        attacker: What the inputs allow.
        defences: Those of the targets. Each calls for the attacks that suit it.
        verdicts: Whether each sampler's members are exchangeable with its non-members.
        notes: They get each needed attack that is not run.
        with_added: Whether to measure what the target adds to the controls, if shadows are trained.
    """
    asked, missing_inputs = config.attacks or (), attacker.needs(config.attacks or ())
    _refuse_unmet(asked, missing_inputs)
    required = _required(attacker, defences)
    further = list(usual) if config.attacks is None else []
    if STRONGEST in asked:
        further += _STRONGEST_AMONG
        if missing_inputs["guided"] and (attacker.is_costly or not attacker.can_train):
            further.append("stand_in")
    if config.attacks is None or config.limits() or STRONGEST in asked:
        further += required
    if config.degree_control:
        further += _controls(attacker, verdicts)
    chosen = _by_name([*asked, *(name for name in further if not missing_inputs[name])])

    shadows = usual_shadows(chosen.values()) if attacker.shadows is None else attacker.shadows
    trials = [Trial(name, _with_epochs(a, config.attack_epochs)) for name, a in chosen.items()]
    real = [trial for trial in trials if not trial.is_control]
    if BLIND in asked and not real:
        name = attacker.suited("mlp", "loss")
        real = [Trial(name, _with_epochs(ATTACKS[name], config.attack_epochs))]
    # A blind model is one more training, which of a user's must be asked for.
    affordable = attacker.can_train and (BLIND in asked or not attacker.is_costly)
    with_added = with_added and affordable and shadows > 0
    if BLIND in asked or with_added:
        trials += [Trial(t.name, t.attack, blind=True, shown=BLIND in asked) for t in real]
    if with_added:
        trials += [
            Trial(ADDED, ControlsAndOutputs(), blind, shown=False) for blind in (False, True)
        ]

    # By class, since a user may give one of ours under any name.
    ran = {ATTACKS.name_of(trial.attack) for trial in trials if trial.is_candidate}
    if "guided" in ran:  # its first round is `learned`
        ran.add("learned")
    for name in required:
        if name not in ran:
            note_untried(name, missing_inputs[name], notes)
    return AttackPlan(trials, shadows, STRONGEST in asked)


def usual_shadows(attacks: Iterable[AnyAttack]) -> int:
    wanted = (max(a.usual_shadows, a.fewest_shadows) for a in attacks if a.fewest_shadows)
    return max(wanted, default=0)


def attacks_among(asked: Sequence[Choice]) -> list[AnyAttack]:
    """Those that were asked for, with all that `strongest` stands for."""
    return list(_by_name([*asked, *(_STRONGEST_AMONG if STRONGEST in asked else ())]).values())


def note_untried(name: str, need: str, notes: Notes) -> None:
    remedy = f"it needs {need}" if need else "leave out --attacks, or add it"
    notes.untried(f"the attack {name} was not run ({remedy})")


def note_defences(
    defences: Iterable[Defence], inductive: bool, notes: Notes, trials: Sequence[Trial] = ()
) -> None:
    """Notes what an attacker who has the weights would find, if no attack here reads them."""
    if any(trial.attack.needs_weights for trial in trials):
        return
    for part in (part for defence in defences for part in defence.parts):
        if leaves_the_weights(part):
            notes.understate(f"{as_text(part)} does not stop anyone who has the model's weights")
        if part.stores_training_rows and inductive:
            notes.untried(
                f"the weights of {as_text(part)} give its members away, and no attack here "
                "reads them (give model_access=weights)"
            )


def _required(attacker: Attacker, defences: Sequence[Defence]) -> list[str]:
    """The attacks without which no result shows that little leaks."""
    names = [attacker.suited("leave_one_out", "loss")]
    has_shadows = attacker.can_train or not attacker.lacks(ATTACKS["learned"])
    names.append("learned" if has_shadows or attacker.lacks(ATTACKS["stand_in"]) else "stand_in")
    if not attacker.lacks(ATTACKS["weights"]):
        names.append("weights")
    names += [name for defence in defences for name in adapted_attacks(defence)]
    return list(dict.fromkeys(names))


def _controls(attacker: Attacker, verdicts: Sequence[Verdict]) -> list[str]:
    """Members of no known sampler may differ by their features, and refuted ones by class."""
    controls = [attacker.suited(*SIZE_CONTROLS)]
    if any(verdict.refuted for verdict in verdicts):
        controls.append("label")
    if any(verdict.tested for verdict in verdicts):
        controls.append("features")
    return controls


def _by_name(choices: Iterable[Choice]) -> dict[str, AnyAttack]:
    """The first choice of each name."""
    attacks: dict[str, AnyAttack] = {}
    for named in (ATTACKS.resolve(each) for each in choices if each not in (STRONGEST, BLIND)):
        attacks.setdefault(named.name, named.instance)
    return attacks


def _with_epochs(attack: Any, epochs: int | None) -> AnyAttack:
    has_epochs = "epochs" in getattr(attack, "__dataclass_fields__", ())
    return dataclasses.replace(attack, epochs=epochs) if epochs and has_epochs else attack


def _refuse_unmet(asked: Sequence[Choice], needs: dict[str, str]) -> None:
    allowed = ", ".join(name for name, need in needs.items() if not need)
    for name in (choice if isinstance(choice, str) else choice.name for choice in asked):
        if need := needs[name]:
            sources = f" (from {SHADOW_SOURCES})" if need == "shadows" else ""
            raise InputError(f"{name} needs {need}{sources}; these inputs allow {allowed}")
