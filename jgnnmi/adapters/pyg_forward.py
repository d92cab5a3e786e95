"""How a module is run when the user does not say: only where its `forward` leaves no choice."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from jgnnmi.errors import InputError

# From a model and a `Data` to the model's outputs.
Call = Callable[[Any, Any], Any]

SAY_HOW = (
    "say how you run it, as in audit(..., call=lambda model, data: model(data.x, data.edge_index))"
    ", or give a function of features and edges in its place"
)
_WHOLE_DATA = ("data", "batch", "graph")


def plain_call(module: Any, data: Any) -> Call:
    """Passes what `forward` requires. Refuses if it might also be given more of `data`."""
    title = f"{type(module).__name__}.forward"
    try:
        parameters = list(inspect.signature(module.forward).parameters.values())
    except ValueError as error:  # as for TorchScript
        raise InputError(f"the parameters of {title} cannot be read; {SAY_HOW}") from error
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        raise InputError(f"{title} does not name its parameters; {SAY_HOW}")
    required = [p for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    sources = [_source(p.name, place, len(required), data) for place, p in enumerate(required)]
    if missing := [name for name in sources if name and name not in data]:
        raise InputError(f"{title} needs {missing[0]}, and the data has none; {SAY_HOW}")

    unused = [] if None in sources else [name for name in _inputs(data) if name not in sources]
    optional = [
        p.name
        for p in parameters
        if p not in required and (p.default is None or p.default is p.empty or p.name in unused)
    ]
    if optional and unused:
        raise InputError(
            f"{title} may be run with or without {', '.join(optional[:2])}, and the data has "
            f"{', '.join(unused)}; {SAY_HOW}"
        )

    def call(model: Any, data: Any) -> Any:
        values = [data[name] if name else data for name in sources]
        named = {
            p.name: value
            for p, value in zip(required, values, strict=True)
            if p.kind is p.KEYWORD_ONLY
        }
        return model(*values[: len(values) - len(named)], **named)

    return call


def class_scores(answer: Any, nodes: int, widths: Collection[int]) -> Any:
    """Of several outputs, the only one with a row a node and one of these numbers of columns."""
    if not isinstance(answer, tuple | list | Mapping):
        return answer
    shapes: set[tuple[int, ...]] = {(nodes, width) for width in widths}
    if 2 in widths:  # one logit will do for two classes
        shapes |= {(nodes,), (nodes, 1)}
    parts = answer.values() if isinstance(answer, Mapping) else answer
    fitting = [part for part in parts if tuple(getattr(part, "shape", ())) in shapes]
    if len(fitting) != 1:
        raise InputError(
            f"the module returns {len(answer)} things, of which {len(fitting)} have the shape of "
            "logits; pick them, as in audit(..., call=lambda model, data: model(data)[0])"
        )
    return fitting[0]


def _source(name: str, place: int, count: int, data: Any) -> str | None:
    """The attribute that a required parameter gets, or None for the whole `Data`."""
    if place == 0 and name in _WHOLE_DATA:
        return None
    if name in data or place > 1:
        return name
    if place == 0:
        return "x" if count > 1 else None
    return "edge_index" if "edge_index" in data else "adj_t"


def _inputs(data: Any) -> list[str]:
    """The arrays that a model might read, but for the labels and masks."""
    return sorted(
        name
        for name, value in data.to_dict().items()
        if getattr(value, "ndim", 0) and name != "y" and not name.endswith("_mask")
    )
