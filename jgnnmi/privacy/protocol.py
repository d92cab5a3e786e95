"""What a mechanism must declare. No code outside a mechanism asks which one it is.

The code that adds the noise and the accountant read the same record. Its noise is a traced leaf,
so that runs at several epsilons share a program. Every other field is static.
"""

import dataclasses
import math
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from flax import struct
from jaxtyping import Array

from jgnnmi.errors import InputError
from jgnnmi.keys import EdgeRng
from jgnnmi.options import is_traced, positive, whole
from jgnnmi.privacy.deferred import dp_accounting
from jgnnmi.privacy.noise import standard_normal

SUMS, GRADIENTS, EDGES = "sums", "gradients", "edges"  # the roles

KINDS: dict[str, type["Mechanism"]] = {}  # every class that names a kind, for saved models


def static(**options: Any) -> Any:
    return struct.field(pytree_node=False, **options)


def parse_fields(mechanism: Any, **parsers: Any) -> None:
    for name, parse in parsers.items():
        object.__setattr__(mechanism, name, parse(name, getattr(mechanism, name)))


class Mechanism(struct.PyTreeNode, kw_only=True):
    """A source of noise, with what its accounting needs.

    For Gaussian noise, subclass `Gaussian`. For any other, subclass this with a field `epsilon`,
    the pure epsilon of one run, which `Budget.spend` chooses. Either way, give the class a `kind`
    and define `why_unfit`.

    Attributes:
        count: How often one release runs it.
        kind: Its name in tables and saved models. It is never inherited.
        role: Which of `verify`'s games test it: `sums` if it is called as a `NoisySum` is,
            `gradients` for DP-SGD, and otherwise None. It must be `edges` if it defines `perturb`.
        per_query: Whether queries get it, and are charged for it.
        in_training: False if only queries run it.
        reads_edges: If no mechanism does, the guarantee needs no degree bound.
        balanced_degree: The degree of the balanced weights that it needs on the graph, if any.
        most_senders: How many incoming edges of a node it may read, if it needs the rest cut.
    """

    count: int = static()

    kind: ClassVar[str]
    role: ClassVar[str | None] = None
    gaussian: ClassVar[bool] = False
    per_query: ClassVar[bool] = True
    reads_edges: ClassVar[bool] = True
    in_training = True
    noise_std = math.nan

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "kind" in vars(cls):
            # The same class may be defined again, as in a notebook.
            if repr(other := KINDS.get(cls.kind, cls)) != repr(cls):
                raise InputError(f"the kind {cls.kind} is taken by {other.__name__}")
            KINDS[cls.kind] = cls

    def __post_init__(self) -> None:
        parse_fields(self, count=whole(0, 2**63))

    def why_unfit(self, unit: str, degree_bound: int | None) -> str | None:
        """Why its accounting does not hold for this unit and degree bound, or None if it does."""
        return "it defines no why_unfit, to say which units it protects"

    def sized(self, unit: str, degree_bound: int | None, nodes: int) -> Self:
        """`Budget.spend` calls this first, for a sensitivity that depends on these."""
        return self

    def balanced(self, degree: int | None) -> "Mechanism":
        """What takes its place under `degree_rule="balanced"`."""
        return self

    def perturb(
        self, rng: EdgeRng, adjacency: scipy.sparse.csr_array, unit: str
    ) -> scipy.sparse.csr_array:
        """For the role `edges`: the noisy edges, which a training or a query gets instead."""
        raise NotImplementedError

    @property
    def sensitivity(self) -> float:
        """For Gaussian noise: how far one unit can move one run's sum, in Euclidean norm."""
        return math.nan

    @property
    def balanced_degree(self) -> int | None:
        return None

    @property
    def most_senders(self) -> int | None:
        return None

    @property
    def built_in(self) -> bool:
        return type(self).__module__.startswith("jgnnmi.")


class Gaussian(Mechanism, kw_only=True):
    """Gaussian noise on `count` sums. A subclass defines `sensitivity`, and adds `noise`."""

    noise_std: Any = 0.0

    gaussian = True

    def noise(self, key: Array, shape: tuple[int, ...]) -> Array:
        """One run's noise. Its tails are longer than those of `jax.random.normal`."""
        return self.noise_std * standard_normal(key, shape)

    @property
    def samples(self) -> bool:
        """Whether it reads a random part of the data. If not, its curve is exactly Gaussian."""
        return False

    @property
    def multiplier(self) -> float:
        return float(self.noise_std) / self.sensitivity

    def with_multiplier(self, multiplier: float) -> Self:
        """The noise is a float32 on the device, so it is rounded up to one here."""
        wanted = multiplier * self.sensitivity
        std = np.float32(wanted)
        if float(std) < wanted:
            std = np.nextafter(std, np.float32(np.inf))
        return self.replace(noise_std=float(std))

    def event(self) -> "dp_accounting.DpEvent | None":
        """All its runs, by default without sampling. One that gives None must define `rdp`.

        Define it only to take credit for sampling: `sensitivity` must hold as it is without that.
        """
        return dp_accounting.GaussianDpEvent(self.multiplier / math.sqrt(self.count))

    def rdp(self, orders: np.ndarray) -> np.ndarray:
        """The Rényi divergence of all its runs at each order."""
        return dp_accounting.rdp.RdpAccountant(orders).compose(self.event()).rdp


def check_mechanism(mechanism: Any) -> Any:
    """A subclass that inherited its kind could add less noise than its parent's name promises."""
    if not isinstance(mechanism, Mechanism) or "kind" not in vars(type(mechanism)):
        name = type(mechanism).__name__
        raise InputError(f"a mechanism must be a Mechanism with a kind of its own, not {name}")
    return mechanism


def accountable(mechanism: Any) -> Any:
    """The mechanism with its noise as a plain number. It is refused if it cannot be accounted."""
    name = check_mechanism(mechanism).kind
    if mechanism.role == EDGES and not (mechanism.per_query and mechanism.in_training):
        raise InputError(f"{name} perturbs every graph, so it must be per_query and in_training")
    if mechanism.role != EDGES and is_users(mechanism, "perturb"):
        raise InputError(f'{name} defines perturb, which is run only under the role "{EDGES}"')
    if mechanism.gaussian and mechanism.count:
        positive(f"the sensitivity of {name}", mechanism.sensitivity)
        _check_curve(mechanism)
    field = "noise_std" if mechanism.gaussian else "epsilon"
    value = vars(mechanism).get(field)
    if value is None or is_traced(value) or np.ndim(value) or not 0 <= value <= math.inf:
        raise InputError(f"to be accounted, {field} must be one number, 0 or more, not {value}")
    return dataclasses.replace(mechanism, **{field: float(value)})


def is_users(mechanism: Mechanism, name: str) -> bool:
    """Whether the class that it has this attribute from is a user's."""
    owner = next(each for each in type(mechanism).__mro__ if name in vars(each))
    return not owner.__module__.startswith("jgnnmi.")


def _check_curve(mechanism: Gaussian) -> None:
    """The accountant takes the least of its bounds, so none may rest on a parent's curve."""
    name, event, rdp = mechanism.kind, is_users(mechanism, "event"), is_users(mechanism, "rdp")
    if (event or rdp) and not mechanism.samples:
        raise InputError(
            f"{name} does not sample, so its own event or rdp would be passed over; put its whole "
            "cost into count and sensitivity, or set samples"
        )
    if event != rdp and type(mechanism).rdp is not Gaussian.rdp:  # which follows the event
        raise InputError(f"{name} must define both event and rdp, or its parent's would be used")
