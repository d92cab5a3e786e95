"""What an attack sees and gives. It never sees a method, so any model is attacked alike.

A score is one number for each example, and a higher one says "member". The score of an example
with the label -1 is never read.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jgnnmi.data.graph import Features, Graph
from jgnnmi.options import is_traced
from jgnnmi.seeds import Identity
from jgnnmi.splits.split import QueryGraph
from jgnnmi.tasks import NodeClassification, Task
from jgnnmi.training.jobs import Job, stream, stream_groups
from jgnnmi.training.resident import Resident

# What an attacker is given: one answer, any answers that they ask for, or the model itself.
OUTPUTS, QUERIES, WEIGHTS = MODEL_ACCESS = ("outputs", "queries", "weights")

MOST_KNOWN = 100_000  # examples that a small network is trained on, which bounds its time

Ask = Callable[[Sequence[QueryGraph]], Iterable[np.ndarray]]
Arrays = Mapping[str, np.ndarray]


class Internals(NamedTuple):
    """What whoever has a model's weights can read. Each part is computed when it is called.

    Attributes:
        outputs: Gives the model's `Outputs` without any defence of its answers.
        parameters: Gives its arrays by name. There are none for a plain function.
        hidden_rows: Gives, on a query graph, each layer's output that has a row a node.
        gradients: Takes a query graph and `slopes`, an array in the shape of the logits. Gives
            the gradient of `(slopes * logits).sum()` by each parameter.
    """

    outputs: Callable[[], "Outputs"]
    parameters: Callable[[], Arrays]
    hidden_rows: Callable[[QueryGraph], Arrays]
    gradients: Callable[[QueryGraph, np.ndarray], Arrays]


@dataclasses.dataclass(frozen=True, eq=False)
class Outputs:
    """A model as an attacker sees it.

    Attributes:
        graph: The edges that the attacker has.
        logits: The model's answer on those, a row a node.
        ask: Gives its logits on further graphs, which may have other edges or features; None if
            it cannot be queried.
        internals: None unless the attacker has the weights.
    """

    graph: QueryGraph
    logits: np.ndarray
    ask: Ask | None = None
    internals: Internals | None = None

    def __post_init__(self) -> None:
        if is_traced(self.logits):
            return
        shared = np.asarray(self.logits).view()  # by every attack, so none may change them
        shared.flags.writeable = False
        object.__setattr__(self, "logits", shared)


def with_device_logits(outputs: Outputs, logits: Any) -> Outputs:
    """Remembers the padded logits that are still on the device, so that jobs can reuse them."""
    if isinstance(logits, Resident):
        object.__setattr__(outputs, "_resident", logits)
    return outputs


def limited(outputs: Outputs, model_access: str) -> Outputs:
    """Only as much of a model as that access gives."""
    ask = None if model_access == OUTPUTS else outputs.ask
    internals = outputs.internals if model_access == WEIGHTS else None
    return with_device_logits(
        dataclasses.replace(outputs, ask=ask, internals=internals), logits_for_job(outputs)
    )


def logits_for_job(outputs: Outputs) -> Any:
    """Returns the logits, with any padding rows."""
    return getattr(outputs, "_resident", outputs.logits)


@dataclasses.dataclass(frozen=True)
class JobAsk:
    """An `Ask` whose queries are jobs, so that several models' can share a program."""

    jobs: Callable[[Sequence[QueryGraph]], Iterable[Job[Any]]]
    trimmed: Callable[[np.ndarray], np.ndarray]

    def __call__(self, graphs: Sequence[QueryGraph]) -> Iterator[np.ndarray]:
        return (self.trimmed(padded) for _, padded in stream(self.jobs(list(graphs))))


def ask_each(questions: Iterable[tuple[Any, Sequence[QueryGraph]]]) -> Iterator[list[np.ndarray]]:
    """Asks several models at once. Yields each one's logits on each of its graphs."""

    def jobs(ask: Any, graphs: Sequence[QueryGraph]) -> list[Job[int]]:
        if isinstance(ask, JobAsk):
            return [job._replace(tag=at) for at, job in enumerate(ask.jobs(graphs))]
        return [Job(at, np.asarray, each, traced=False) for at, each in enumerate(ask(graphs))]

    groups = ((getattr(ask, "trimmed", np.asarray), jobs(ask, own)) for ask, own in questions)
    return (list(map(trimmed, found.values())) for trimmed, found in stream_groups(groups))


def without_edges(models: Sequence[Outputs]) -> list[np.ndarray]:
    """Each model's logits on a graph with no edge; its given ones, if it cannot be queried."""
    asked = [each for each in models if each.ask and each.graph.adjacency.nnz]
    answers = ask_each((each.ask, [each.graph.without_edges()]) for each in asked)
    alone = {each: logits for each, (logits,) in zip(asked, answers, strict=True)}
    return [alone.get(each, each.logits) for each in models]


class Shadow(NamedTuple):
    """A model trained as the target was, on a split of its own, with the mask of its members."""

    outputs: Outputs
    members: np.ndarray


TrainShadows = Callable[[Sequence[np.ndarray], Identity], list[Shadow]]


class StandIns(NamedTuple):
    """Shadows from one of our own fast recipes, for a target whose training cannot be repeated.

    Attributes:
        recipe: Its name.
        shadows: Gives the first so many, which all targets share.
        train: As `Knowledge.train_shadows`.
    """

    recipe: str
    shadows: Callable[[int], list[Shadow]]
    train: TrainShadows


@dataclasses.dataclass(frozen=True, eq=False)
class Knowledge:
    """What the attacker has before it meets a target. No target's membership is in here.

    Attributes:
        features: A row for each example.
        labels: Each example's class, with -1 for none.
        shadows: Models whose members it knows.
        task: Gives the loss and the signal of any outputs. By default they are class logits.
        prior: Gives the chance that the sampler picks each example; by default the same for all.
        reach: How many hops away a node can change another's output.
        train_shadows: Trains a further shadow on each of some masks of members, as the target was
            trained, and leaves out any that diverge. Its second argument, a tuple of numbers and
            words, seeds them. None where shadows cannot be trained.
        budget: How many shadows an attack may use on one target, those given here included.
        identity: Numbers and words from which to seed the attack's randomness.
        stand_ins: One for each recipe that is on offer.
        fixed_questions: Whether the models answer only on their own graph, on that without
            edges, and the attack's `questions`. A user's trainings are kept as just those answers.
        contested: A mask of the examples that are scored, if all models agree on the others.
    """

    features: Features
    labels: np.ndarray
    shadows: Sequence[Shadow] = ()
    _: dataclasses.KW_ONLY
    task: Any = None
    prior: Callable[[], np.ndarray] | None = None
    reach: int = 3
    train_shadows: TrainShadows | None = None
    budget: int = 0
    identity: Identity = ()
    stand_ins: Sequence[StandIns] = ()
    fixed_questions: bool = False
    contested: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.task is None:
            blank, edges = np.ones((len(self.labels), 1)), np.empty((0, 2))
            labelled = Graph(features=blank, labels=self.labels, edges=edges)
            object.__setattr__(self, "task", NodeClassification(labelled))

    def chances(self) -> np.ndarray:
        """Each example's chance to be a member."""
        return self.prior() if self.prior else np.full(len(self.labels), 0.5)


@dataclasses.dataclass(frozen=True, eq=False)
class Evidence:
    """A target's outputs, with the membership of the rows `known` and of no others."""

    outputs: Outputs
    knowledge: Knowledge
    known: np.ndarray
    known_membership: np.ndarray
    identity: Identity = ()


Scorer = Callable[[Outputs], np.ndarray]


@dataclasses.dataclass(frozen=True)
class BatchScorer:
    """A `Scorer` that is faster on several targets at once."""

    each: Callable[[Sequence[Outputs]], list[np.ndarray]]

    def __call__(self, outputs: Outputs) -> np.ndarray:
        return self.each([outputs])[0]


class AnyAttack:
    """What every attack declares. Commands plan by these attributes alone.

    Attributes:
        needs_task: The kind of task that it can attack.
        fewest_shadows: With this above 0, commands train shadows for it.
        usual_shadows: How many, unless the user says.
        needs_queries: Whether it calls `Outputs.ask`. Each query of a private model is charged.
        needs_weights: Whether it reads `Outputs.internals`.
        trains_shadows: Whether it calls `Knowledge.train_shadows`.
        needs_stand_ins: Whether it calls `Knowledge.stand_ins`.
        learns_from_shadows: Whether it trains a classifier on the shadows' membership, which must
            then be independent of the target's.
        knows_members: Whether it is told some examples' membership, and scored on the others.
        is_control: Whether it never reads the target, and so shows what leaks without the model.
    """

    needs_task: ClassVar[type[Task]] = Task
    fewest_shadows: ClassVar[int] = 0
    usual_shadows: ClassVar[int] = 8
    needs_queries: ClassVar[bool] = False
    needs_weights: ClassVar[bool] = False
    trains_shadows: ClassVar[bool] = False
    needs_stand_ins: ClassVar[bool] = False
    learns_from_shadows: ClassVar[bool] = False
    knows_members: ClassVar[bool] = False
    is_control: ClassVar[bool] = False

    def pooled_shadows(self, budget: int) -> int:
        """How many of its budget it wants as `Knowledge.shadows`, which all targets share."""
        return budget

    def stand_in_trainings(self, nodes: int, recipes: int, targets: int) -> int:
        """The most stand-ins that it trains for so many targets, which a dry run reports."""
        return 0

    def questions(self, graph: QueryGraph, features: int) -> list[QueryGraph] | None:
        """All that it will ask a model whose query graph this is, or None if that is not known.

        A user's trainings can be kept, and run on an executor, only if every attack says.
        """
        return None if self.needs_queries or self.needs_weights else []


class Attack(AnyAttack):
    """An attack that knows no membership, and is scored on all examples. Define `prepare`."""

    def prepare(self, knowledge: Knowledge) -> Scorer:
        """Does once the work that serves every target, and returns what scores one's `Outputs`."""
        raise NotImplementedError


class SupervisedAttack(AnyAttack):
    """An attack that knows some membership, and is scored on the rest. Define `score`."""

    knows_members = True

    def score(self, evidence: Evidence) -> np.ndarray:
        """A number for each example."""
        raise NotImplementedError


class CompiledAttack(SupervisedAttack):
    """A supervised attack whose scores come from a job, so that many can share a program."""

    def job(self, evidence: Evidence) -> Job[Any]:
        raise NotImplementedError

    def score(self, evidence: Evidence) -> np.ndarray:
        ((_, scores),) = stream([self.job(evidence)._replace(chunk_size=1)])
        return scores


def score_job(attack: SupervisedAttack, evidence: Evidence) -> Job[Any]:
    if isinstance(attack, CompiledAttack) and type(attack).score is CompiledAttack.score:
        return attack.job(evidence)
    return Job(None, attack.score, evidence, traced=False)
