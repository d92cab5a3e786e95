"""What can be refused, or warned of, before anything is trained."""

import math
from collections.abc import Iterator

from jgnnmi.data.graph import Graph
from jgnnmi.engine.notes import Notes
from jgnnmi.errors import InputError
from jgnnmi.memory import check_room
from jgnnmi.methods.protocol import Method
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.privacy.statement import BEYOND_THE_NOISE, outruns_the_noise


def check_fits(graph: Graph, model: str, method: Method) -> None:
    """Refuses a model whose features, hidden rows and weights alone exceed the memory."""
    (nodes, features), settings = graph.features.shape, method.settings()
    sizes = {name: value for name, value in settings.items() if isinstance(value, int)}
    width = sizes.get("hidden", 0) * sizes.get("heads", 1) if sizes.get("layers", 2) > 1 else 0
    floats = nodes * ((features if method.dense_features else 0) + width + method.classes)
    check_room(
        4.0 * (floats + features * width), f"{model} on {nodes:,} nodes with {features:,} features"
    )


def check_guarantee(model: str, method: Method, budget: Budget, guarantee: Guarantee) -> None:
    """Tables name a cell by its budget, so the guarantee must keep to that budget."""
    if not (isinstance(guarantee, Guarantee) and method.traced):
        raise InputError(f"a private model such as {model} must be traced, and give a Guarantee")
    asked = budget.epsilon in (None, guarantee.budget) and guarantee.delta <= (budget.delta or 1)
    if not asked or guarantee.epsilon > guarantee.budget * (1 + 1e-9):
        raise InputError(f"{model} does not keep to its budget; return what budget.spend gives")
    if guarantee.reads_labels != method.reads_labels:
        raise InputError(f"{model} and its guarantee must agree on reads_labels")
    if guarantee.secret_noise or guarantee.releases != 1:
        raise InputError(f"{model} may not set secret_noise or releases; the commands do")


def check_release(model: str, guarantee: Guarantee, sizes: Sizes) -> None:
    """A private method is released with a guarantee that holds for the graph, or not at all."""
    reasons = list(guarantee.gaps)
    if guarantee.budget == math.inf:
        reasons.append("An infinite epsilon adds no noise; give a finite one.")
    reasons += [f"{fault[0].upper()}{fault[1:]}." for fault in _delta_faults(guarantee, sizes)]
    if reasons:
        raise InputError(
            f"{model} cannot be released, since it would have no guarantee for this graph, so "
            f"nothing was trained. {' '.join(reasons)}"
        )


def _delta_faults(guarantee: Guarantee, sizes: Sizes) -> Iterator[str]:
    units = sizes.units(guarantee.unit)
    if guarantee.delta * units >= 1 - 1e-12:
        yield (
            f"delta {guarantee.delta:g} is at least one over the {units:,} protected units "
            f"({guarantee.unit}), so it would allow publishing one of them outright; give a "
            "smaller delta"
        )
    if outruns_the_noise(guarantee):
        yield f"{BEYOND_THE_NOISE}; give a smaller epsilon"


def note_gaps(model: str, guarantee: Guarantee | None, notes: Notes) -> None:
    for gap in guarantee.gaps if guarantee else ():
        notes.warn(f"{model} has no guarantee for the graph as given. {gap.removesuffix('.')}")


def note_guarantee(
    model: str, method: Method, guarantee: Guarantee | None, sizes: Sizes, notes: Notes
) -> None:
    """Warns of a budget that `check_release` would refuse. An experiment may still try it."""
    if guarantee is None:
        return
    for fault in _delta_faults(guarantee, sizes):
        notes.warn(f"{model}, epsilon {guarantee.budget:g}: {fault}")
    if guarantee.batch_size == sizes.train_nodes and "batch_size" in method.settings():
        notes.tell(f"{model}: the batch is capped at the {sizes.train_nodes:,} training nodes")
