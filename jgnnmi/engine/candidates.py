"""What `harden` tries: defences, private methods, and the best of them joined."""

import dataclasses
import math
from collections.abc import Iterable, Iterator

from jgnnmi.defences.data import Distillation, DropEdges, Projection
from jgnnmi.defences.noisy import NoisyTraining
from jgnnmi.defences.protocol import Combined, Defence, changes_training
from jgnnmi.defences.registry import DEFENCES, NONE, from_text, is_ours
from jgnnmi.errors import InputError
from jgnnmi.methods.protocol import Method
from jgnnmi.registry import Choice

PRIVATE_MODELS, PRIVATE_EPSILONS = ("votes_ndp", "mlp_dp"), (8.0, 2.0)

# A budget may end the search, so the likeliest help and the commonest advice come first.
_USUAL = """
noisy_training:0.5:4:4 projection:{most}:2+narrowing+early_stopping:60 early_stopping:10
noisy_training:1:4:4 label_only weight_decay:0.02 projection:{most}:2 projection:{quarter}:2
noisy_training:2:4:4 noisy_training:0.25:4:4 noisy_training:0.5:0 noisy_training:2:0 distillation
dropout:0.8 narrowing:8 early_stopping:50 drop_edges label_smoothing rounding top_k:1 output_noise
"""
_MOST_DIRECTIONS = 64
# A replaced model has none of the earlier settings, and a later wrapper is the outer one.
_PLACES = {NoisyTraining: -1, Distillation: 1, DropEdges: 2, Projection: 3}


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


def usual_defences(method: Method, features: int) -> list[Candidate]:
    """Each without the parts that change a setting which the method lacks, or has already."""
    most = min(_MOST_DIRECTIONS, max(1, features // 2))
    texts = _USUAL.format(most=most, quarter=max(1, most // 4)).split()

    def applies(part: Defence) -> bool:
        try:
            return part.configure(method) != method or type(part).configure is Defence.configure
        except InputError:
            return False

    found = (_of(filter(applies, from_text(text).parts)) for text in texts)
    return [each for each in dict.fromkeys(found) if each.parts]


def joined(best: Candidate, others: Iterable[Candidate]) -> Iterator[Candidate]:
    """`best` with each of the others that adds a new kind of part, and no second answer."""
    for other in others:
        parts = best.parts + other.parts
        answering = [part for part in parts if not changes_training(part)]
        replaced = any(isinstance(part, NoisyTraining) for part in parts)
        unheeded = replaced and sum(type(p).configure is not Defence.configure for p in parts) > 1
        if len(set(map(type, parts))) == len(parts) and len(answering) < 2 and not unheeded:
            yield _of(sorted(parts, key=lambda p: (p in answering, _PLACES.get(type(p), 0))))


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
