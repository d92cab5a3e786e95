"""A guarantee in columns and in plain words. Nothing here may depend on private data."""

import math
from typing import Any

from jgnnmi.privacy.accounting import epsilon_of
from jgnnmi.privacy.guarantee import DIRECTED_EDGE, NODE, Guarantee
from jgnnmi.privacy.mechanisms import Gaussian


def headline(guarantee: Guarantee | None) -> dict[str, Any]:
    """The columns beside a result. A method without a guarantee has an infinite epsilon."""
    return {
        "epsilon": guarantee.budget if guarantee else math.inf,
        "delta": guarantee.delta if guarantee else math.nan,
        "noise_multiplier": guarantee.noise_multiplier if guarantee else math.nan,
        "epsilon_spent": guarantee.epsilon if guarantee else math.inf,
        "unit": guarantee.unit if guarantee else "none",
        "for_release": bool(guarantee and guarantee.for_release),
    }


def module_rows(guarantee: Guarantee) -> list[dict[str, Any]]:
    """A row a module. `module_epsilon` is its cost alone; together they cost less than the sum."""
    return [
        {
            **headline(guarantee),
            "accountant": guarantee.accountant,
            "releases": guarantee.releases if guarantee.charges_queries else 0,
            "module": module,
            "mechanism": mechanism.kind,
            "count": mechanism.count,
            "sensitivity": mechanism.sensitivity if isinstance(mechanism, Gaussian) else math.nan,
            "noise_std": mechanism.noise_std if isinstance(mechanism, Gaussian) else math.nan,
            "module_epsilon": epsilon_of((mechanism,), guarantee.delta, guarantee.accountant),
            "not_covered": " ".join(not_covered(guarantee)),
        }
        for module, mechanism in guarantee.spent.items()
    ]


def not_covered(guarantee: Guarantee) -> list[str]:
    if guarantee.epsilon == math.inf:
        return ["At an infinite epsilon no noise is added, and nothing is covered."]
    sentences = []
    if not guarantee.for_release:
        sentences.append(
            "Not for release: an experiment's noise comes from a seed, and whoever knows the seed "
            "can remove it."
        )
    if guarantee.unit == NODE:
        sentences += [
            "A node's own prediction and cached rows are not private for that node; the weights "
            "and the other nodes' predictions are.",
            "Accuracies and attack figures are exact, and not covered.",
        ]
    else:
        sentences.append(
            "Features, labels and which nodes were trained on are not protected at all."
        )
    if guarantee.unit == DIRECTED_EDGE:
        sentences.append("One direction of an edge is protected; both together cost more.")
    if guarantee.max_degree is not None:
        sentences.append(
            f"The guarantee is for the graph after it is cut to degree {guarantee.max_degree}; it "
            "holds for the graph as given only if that was within the bound already."
        )
    return [
        *sentences,
        "The numbers of nodes, training nodes, features and classes, and a default delta, count as "
        "public, and so does the choice of training nodes. Filtering or sampling of the graph "
        "beforehand is not covered.",
        "Epsilon is for one model: repeats and other settings on the same data add up.",
        "The noise is floating-point and its generator is not cryptographic, so it only "
        "approximates the proof.",
    ]
