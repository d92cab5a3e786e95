"""What `harden` tries: defences, private methods, and the best of them joined."""

import dataclasses
import math
from collections.abc import Iterable, Iterator

from jgnnmi.attacks.protocol import QUERIES, WEIGHTS
from jgnnmi.defences.protocol import Combined, Defence, changes_training, leaves_the_weights
from jgnnmi.defences.registry import DEFENCES, NONE, as_text, from_text, is_ours
from jgnnmi.errors import InputError
from jgnnmi.methods.protocol import Method
from jgnnmi.registry import Choice
from jgnnmi.tasks import Task

PRIVATE_MODELS, PRIVATE_EPSILONS = ("votes_ndp", "mlp_dp"), (8.0, 2.0)

# A budget may end the search, so the likeliest help and the commonest advice come first.
_USUAL = """
noisy_training:0.5:4:4 distillation early_stopping:10
noisy_training:1:4:4 label_only weight_decay:0.02 noisy_training:2:4:4 noisy_training:0.25:4:4
noisy_training:0.5:0 noisy_training:2:0 noisy_training:0.5:2:2 noisy_training:1:2:2
dropout:0.8 narrowing:8 early_stopping:50 drop_edges label_smoothing rounding top_k:1 output_noise
"""


@dataclasses.dataclass(frozen=True)
class Candidate:
    """The user's model under a defence, or a private model in its place."""

    defence: Choice = NONE
    private: Choice | None = None
    epsilon: float | None = None

    @property
    def name(self) -> str:
        if self.private:
            return f"{getattr(self.private, 'name', self.private)} at epsilon {self.epsilon:g}"
        return DEFENCES.resolve(self.defence).name

    @property
    def parts(self) -> tuple[Defence, ...]:
        return DEFENCES.resolve(self.defence).instance.parts


def why_undone(candidate: Candidate, model_access: str) -> str:
    """How an attacker with that access gets around a part of it; nothing if they cannot."""
    for part in candidate.parts:
        if part.stores_training_rows:
            return (
                f"{as_text(part)} stores a summary of the members' features, which gives them away"
            )
        if model_access == WEIGHTS and leaves_the_weights(part):
            return (
                f"{as_text(part)} leaves the weights as they are, so whoever has the model's file "
                f"undoes it; if the weights stay with you, give --model_access={QUERIES}"
            )
    return ""


def usual_defences(task: Task, method: Method, model_access: str) -> list[Candidate]:
    """The default candidates, less any part that would change nothing in this method."""

    def applies(part: Defence) -> bool:
        if not isinstance(task, part.needs_task):
            return False
        try:
            return part.configure(method) != method or type(part).configure is Defence.configure
        except InputError:
            return False

    found = (_of(filter(applies, from_text(text).parts)) for text in _USUAL.split())
    return [
        each for each in dict.fromkeys(found) if each.parts and not why_undone(each, model_access)
    ]


def joined(best: Candidate, others: Iterable[Candidate]) -> Iterator[Candidate]:
    """`best` with each of the others that adds a new kind of part, and no second answer."""
    for other in others:
        parts = best.parts + other.parts
        answering = [part for part in parts if not changes_training(part)]
        replaced = any(part.order < 0 for part in parts)
        unheeded = replaced and sum(type(p).configure is not Defence.configure for p in parts) > 1
        if len(set(map(type, parts))) == len(parts) and len(answering) < 2 and not unheeded:
            yield _of(sorted(parts, key=lambda p: (p in answering, p.order)))


def between(first: Candidate, second: Candidate) -> Candidate | None:
    """Halfway on a log scale, if they are one defence and differ in its first number alone."""
    if len(first.parts) != 1 or list(map(type, first.parts)) != list(map(type, second.parts)):
        return None
    (one,), (other,) = first.parts, second.parts
    if not (is_ours(one) and (fields := dataclasses.fields(one))):
        return None
    name, ends = fields[0].name, [getattr(part, fields[0].name) for part in (one, other)]
    if dataclasses.replace(one, **{name: ends[1]}) != other:
        return None
    middle = float(f"{math.sqrt(math.prod(ends)):.2g}")
    return _of([dataclasses.replace(one, **{name: type(ends[0])(middle)})])


def _of(parts: Iterable[Defence]) -> Candidate:
    return Candidate(DEFENCES.parse_one("defences", Combined(tuple(parts))))
