"""A guarantee in columns and in plain words. Nothing here may depend on private data."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.special

from jgnnmi.privacy.accountant import epsilon_of
from jgnnmi.privacy.guarantee import DIRECTED_EDGE, NODE, Guarantee, compose
from jgnnmi.privacy.noise import LARGEST_DEVIATION
from jgnnmi.privacy.protocol import GRADIENTS

BEYOND_THE_NOISE = (
    "at so large an epsilon or so small a delta, the noise's finite tails may make the true delta "
    "larger than stated"
)


def headline(guarantee: Guarantee | None) -> dict[str, Any]:
    """The columns beside a result. A method without a guarantee has an infinite epsilon."""
    return {
        "epsilon": guarantee.budget if guarantee else math.inf,
        "delta": guarantee.delta if guarantee else math.nan,
        "noise_multiplier": guarantee.noise_multiplier if guarantee else math.nan,
        "epsilon_spent": guarantee.epsilon if guarantee else math.inf,
        "unit": guarantee.unit if guarantee else "none",
        "for_release": bool(guarantee and guarantee.for_release),
        "end_to_end": bool(guarantee and guarantee.end_to_end),
    }


def module_rows(guarantee: Guarantee) -> list[dict[str, Any]]:
    """A row for each module. `module_epsilon` is its cost alone; the total is under the sum."""
    return [
        {
            **headline(guarantee),
            "epsilon_replaced": guarantee.epsilon_replaced,
            "accountant": guarantee.accountant,
            "releases": guarantee.releases if guarantee.charges_queries else 0,
            "module": module,
            "mechanism": mechanism.kind,
            "count": mechanism.count,
            "sensitivity": mechanism.sensitivity,
            "noise_std": mechanism.noise_std,
            "module_epsilon": epsilon_of((mechanism,), guarantee.delta, guarantee.accountant),
            "secret_noise": guarantee.secret_noise,
            "gaps": " ".join(guarantee.gaps),
            "not_covered": " ".join(not_covered(guarantee)),
        }
        for module, mechanism in guarantee.spent.items()
    ]


def joint_columns(guarantees: Sequence[Guarantee], unit: str) -> dict[str, float]:
    """The joint epsilon and delta of the guarantees that protect this unit."""
    alike = [guarantee for guarantee in guarantees if guarantee.unit == unit]
    epsilon, delta = compose(alike) if alike else (math.inf, math.nan)
    return {"epsilon_joint": epsilon, "delta_joint": delta}


def not_covered(guarantee: Guarantee) -> list[str]:
    """Sentences on what the guarantee leaves out, to be published with it."""
    if guarantee.epsilon == math.inf:
        return ["At an infinite epsilon no noise is added, and nothing is covered."]
    sentences = [*guarantee.gaps, *guarantee.caveats]
    mechanisms: Any = guarantee.mechanisms.values()
    if own := dict.fromkeys(m.kind for m in mechanisms if not m.built_in):
        sentences.append(
            f"The epsilon holds only if the user's own mechanism {', '.join(own)} has the "
            "sensitivity and adds the noise that it declares, which jgnnmi has not proved."
        )
    if not guarantee.secret_noise:
        sentences.append(
            "Not for release: an experiment's noise comes from a seed, and whoever knows the seed "
            "can remove it. Models of one seed may share it, which no joint epsilon allows for."
        )
    elif guarantee.from_experiment:
        sentences.append(
            "Not for release: its noise is secret, but an experiment takes its split from a seed, "
            "and may read its delta, its classes and its scales off the data; train with release."
        )
    if outruns_the_noise(guarantee):
        sentences.append(f"{BEYOND_THE_NOISE.capitalize()}.")
    if guarantee.unit == NODE:
        sentences += [
            "What is hidden is a node's features, label and edges, not that its row exists: to "
            "leave a node out, blank its row and keep the others in place.",
            "A node's own prediction and cached rows are not private for that node; the weights "
            "and the other nodes' predictions are.",
            f"One label against another, or one node against another, costs more: at an epsilon "
            f"of {guarantee.epsilon:.3g}, up to {_rounded_up(guarantee.epsilon_replaced)} "
            "(epsilon_replaced).",
            "In a split of fixed size, as train and study draw, a node becomes a member in "
            "another's place, so epsilon_replaced is what bounds an attack on that membership.",
        ]
    else:
        sentences.append("Features, labels and which nodes were trained on are not protected.")
    if guarantee.reads_labels and guarantee.unit != NODE:
        sentences.append(
            "Known labels are sent to the neighbours, so predictions make them easier to read than "
            "other edge-level models do."
        )
    if guarantee.reads_labels and guarantee.unit == NODE:
        sentences.append(
            "Which nodes' labels a query uses must be chosen without reading the data."
        )
        if not guarantee.covers_withheld_labels:
            sentences.append(
                "Whether a node that stays in the graph had its label trained on or withheld is "
                "hidden only at epsilon_replaced. A votes_ndp model that is trained again hides it "
                "at epsilon."
            )
    unsampled = [m for m in mechanisms if m.gaussian and not m.samples]
    if len(unsampled) > 1 and any(m.role == GRADIENTS for m in unsampled):
        sentences.append(
            "A training may shift budget between modules that sample no batch, so only their total "
            "is guaranteed; each one's noise and epsilon are as planned."
        )
    if guarantee.balanced_degree:
        sentences.append(
            "The bound on balanced weights is proved in jgnnmi's manual, and is unpublished. Their "
            "degree must be chosen without looking at the graph, and an error from their solver "
            "is not private."
        )
    if guarantee.unit == DIRECTED_EDGE:
        sentences.append("One direction of an edge is protected; both together cost more.")
    if guarantee.degree_bound is not None:
        sentences.append(
            f"The guarantee holds only among graphs with no degree over {guarantee.degree_bound}, "
            "so that bound must be known without looking at the graph."
        )
    if guarantee.charges_queries:
        sentences.append("A cached answer shows that the graph has not changed since it was given.")
    return [
        *sentences,
        "Accuracies and attack figures are not covered.",
        "The numbers of nodes, training nodes, features and classes, and delta, count as public.",
        "So do a model's settings and the options that read its tables, which its folder holds; "
        "take none of them, such as first_year, from a private row.",
        "Nothing done to the data beforehand is covered: sampling, dropping small classes or "
        "isolated nodes, vocabularies, standardising.",
        "Epsilon is for one model, and epsilon_joint for one of each cell with this unit, provided "
        "that each is end to end; repeats and other runs on the same data add to it, and sharing a "
        "model with another unit may void it.",
        "The noise is floating-point, so it only approximates the proof.",
    ]


def _rounded_up(epsilon: float) -> str:
    return f"{np.ceil(10 * epsilon) / 10:g}"


def outruns_the_noise(guarantee: Guarantee) -> bool:
    """Whether an output that a neighbour could never give is likely enough to matter to delta."""
    chance = sum(
        m.count * scipy.special.ndtr(m.sensitivity / m.noise_std - LARGEST_DEVIATION)
        for m in guarantee.spent.values()
        if m.gaussian and m.noise_std
    )
    return bool(chance > guarantee.delta / 100)
