"""A review's facts, and the page that is drawn from those alone."""

import importlib.resources
from collections.abc import Sequence
from typing import Any

import jinja2

from jgnnmi.report.review_facts import ATTRIBUTE, CLAIM, DELETION, LINKS, MEMBERSHIP, PEOPLE, Facts

FORMAT_VERSION = 1

# Paragraph 55 of the EDPB's Opinion 28/2024, with its first item in two; and our tests of each.
_KINDS_OF_ATTACK = {
    "attribute inference": (ATTRIBUTE,),
    "membership inference": (MEMBERSHIP, DELETION, PEOPLE),
    "exfiltration": (),
    "regurgitation of training data": (),
    "model inversion": (),
    "reconstruction attacks": (LINKS,),
}
_NOT_TESTED = {
    MEMBERSHIP: "whether the model gives away what it was trained on",
    DELETION: "whether deleted examples are gone",
    ATTRIBUTE: "whether the model gives away an attribute",
    LINKS: "whether a node classifier gives away its graph's edges",
    PEOPLE: "how exposed the worst-off members are",
}
STATEMENTS = (
    "This review claims no compliance with any law, and does not show that a model is anonymous.",
    "A low figure shows that these attacks failed. It does not show that others would.",
    "The figures are not themselves differentially private.",
    "It holds no id, no row about one example, no hash of the data, and no figure for a group of "
    "under ten.",
)


def review_of(folders: Sequence[Facts]) -> Facts:
    kinds = {test["kind"] for folder in folders for test in folder["tests"] if "result" in test}
    kinds |= {MEMBERSHIP} if PEOPLE in kinds else set()
    return {
        "format_version": FORMAT_VERSION,
        "statements": list(STATEMENTS),
        "kinds_of_attack": [
            {"kind": kind, "tested": bool(by := [t for t in tests if t in kinds]), "by": by}
            for kind, tests in _KINDS_OF_ATTACK.items()
        ],
        "not_tested": [text for kind, text in _NOT_TESTED.items() if kind not in kinds],
        "folders": list(folders),
    }


def page_of(review: Facts) -> str:
    template = importlib.resources.files("jgnnmi.report").joinpath("review.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.filters["figure"] = _figure
    names = {"ATTRIBUTE": ATTRIBUTE, "CLAIM": CLAIM, "DELETION": DELETION, "LINKS": LINKS}
    return environment.from_string(template).render(**review, **names)


def _figure(figure: Any, style: str = "z.2f") -> str:
    value = format(figure["value"], style)
    if figure["low"] is None:
        return f"{value} (no interval)"
    return f"{value} ({figure['low']:{style}} to {figure['high']:{style}})"
