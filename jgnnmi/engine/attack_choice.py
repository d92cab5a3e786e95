"""Chooses the attacks of a study or an audit, and records any needed one that is not run."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.defences.protocol import Defence, adapted_attacks, leaves_the_weights
from jgnnmi.defences.registry import as_text
from jgnnmi.engine import strongest
from jgnnmi.engine.attacking import Trial
from jgnnmi.engine.notes import Notes
from jgnnmi.registry import Choice


@dataclasses.dataclass(frozen=True)
class AttackChoice:
    """What the inputs allow, and what the targets call for.

    Attributes:
        lacks: Gives what one of our attacks still lacks to run, or "" if it can.
        trains_shadows: Whether the command can train as many shadows as it likes.
        defences: Those of the targets.
    """

    lacks: Callable[[str], str]
    trains_shadows: bool
    defences: Sequence[Defence] = ()

    def needed(self) -> list[str]:
        """The attacks without which no result shows that little leaks."""
        names = ["leave_one_out"]
        if self.trains_shadows or not self.lacks("learned"):
            names.append("learned")
        names += [name for defence in self.defences for name in adapted_attacks(defence)]
        return list(dict.fromkeys(names))

    def chosen(
        self, asked: Sequence[Choice] | None, usual: Iterable[str], gated: bool
    ) -> list[Choice]:
        """The attacks to run: those `asked` for, or else the `usual` ones.

        The `needed` attacks join them by default, under a gate, and under `strongest`.
        """
        with_strongest = strongest.is_wanted(asked or ())
        further = list(usual) if asked is None else []
        if with_strongest:
            further += strongest.CANDIDATES
        if asked is None or gated or with_strongest:
            further += self.needed()
        own = [choice for choice in asked or () if not strongest.is_wanted([choice])]
        return list(dict.fromkeys([*own, *(name for name in further if not self.lacks(name))]))

    def note_untried(self, trials: Sequence[Trial], inductive: bool, notes: Notes) -> None:
        """Notes each needed attack that is not among the trials, and each defence's limits."""
        # By class, since a user's own attack may have any name.
        ran = {ATTACKS.name_of(trial.attack) for trial in trials if trial.is_candidate}
        if "guided" in ran:  # its first round is `learned`
            ran.add("learned")
        for name in self.needed():
            if name not in ran:
                need = self.lacks(name)
                remedy = f"it needs {need}" if need else "leave out --attacks, or add it"
                notes.untried(f"the attack {name} was not run ({remedy})")
        for part in (part for defence in self.defences for part in defence.parts):
            if leaves_the_weights(part):
                notes.understate(f"whoever has the model's weights is not held by {as_text(part)}")
            if part.stores_training_rows and inductive:
                notes.untried(
                    f"the weights of {as_text(part)} give its members away, and no attack here "
                    "reads them"
                )
