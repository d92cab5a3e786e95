"""Guarantees, trainings, link attacks and verifications, in sentences from their tables."""

import math
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from jgnnmi.report.export import cell_text
from jgnnmi.report.labels import counted, groups, rounded_down, with_interval
from jgnnmi.results.tables import VIOLATED, Results

_SETTINGS = ("hops", "max_degree", "encoder")
_PROTECTS = {
    "node": "each node",
    "undirected_edge": "each edge, and no node's membership",
    "directed_edge": "one direction of each edge, and no node's membership",
}

Findings = Iterator[tuple[str, str]]


def guarantee_finding(results: Results) -> str:
    cells = results.summary
    private = cells[cells["epsilon_spent"] < math.inf]
    if private.empty:
        if (cells["model"] == "audited").all():
            return "None is known for a model that was trained elsewhere."
        return "None: no model here was trained with differential privacy."
    sentences = []
    for first, rows in groups(private, ["model", "unit"]):
        delta = f" and δ = {rows['delta'].max():g}" * bool(rows["delta"].max())
        sentences.append(
            f"{first['model']} protects {_PROTECTS[first['unit']]}, with a budget of ε = "
            f"{_span(rows['epsilon'])}{delta}; with its queries it has spent "
            f"{_span(rows['epsilon_spent'])}."
        )
    if len(private) < len(cells):
        sentences.append("The other cells have no guarantee.")
    if not private.get("for_release", pd.Series(False)).all():
        sentences.append("This run's noise comes from a seed, so its models are not for release.")
    return "\n".join(sentences)


def limits_of(guarantees: pd.DataFrame) -> list[str]:
    """What is not covered. A sentence that holds for only some models names them."""
    models_of: dict[str, dict[str, None]] = {}
    for model, text in zip(guarantees["model"], guarantees["not_covered"], strict=True):
        for sentence in re.split(r"(?<=\.) ", text):
            models_of.setdefault(sentence, {})[model] = None
    count = guarantees["model"].nunique()
    return [
        sentence if len(models) == count else f"{', '.join(models)}: {sentence}"
        for sentence, models in models_of.items()
    ]


def _span(values: pd.Series) -> str:
    return " to ".join(dict.fromkeys(map(cell_text, (values.min(), values.max()))))


def _cell(row: Any, cells: pd.DataFrame) -> str:
    same = cells[cells["model"] == row["model"]]
    settings = ", ".join(f"{name} {row[name]}" for name in _SETTINGS if same[name].nunique() > 1)
    budget = f" at ε = {row['epsilon']:g}" * bool(same["epsilon"].min() < math.inf)
    return f"{row['model']}{budget.replace('inf', '∞')}" + f" ({settings})" * bool(settings)


def _best_at_each_end(cells: pd.DataFrame, figure: str) -> Iterator[pd.Series]:
    """Each model's best row at its smallest budget, and at its largest."""
    for _, rows in groups(cells, ["model"]):
        for end in dict.fromkeys((rows["epsilon"].min(), rows["epsilon"].max())):
            yield rows.loc[rows[rows["epsilon"] == end][figure].idxmax()]


def training_findings(results: Results) -> Findings:
    cells = results.summary.dropna(subset="test_acc")
    sentences = [
        f"{_cell(row, cells)} classifies {with_interval(row, 'test_acc', percent=True)} of the "
        "test nodes rightly."
        for row in _best_at_each_end(cells, "val_acc")
    ]
    yield "How accurate the models are", "\n".join(sentences) or "Every training diverged."
    repeats = results.summary["repeats"].max()
    yield (
        "How sure that is",
        (
            f"Each figure is from {counted(repeats, 'training')} on one split, and another split "
            "could move it further than any interval here says. Where settings vary, the one that "
            "is best on the validation nodes is named."
        ),
    )
    yield "How much leaks", "No attack was run; the commands study and links run them."
    yield "What guarantee holds", guarantee_finding(results)


def prediction_findings(results: Results) -> Findings:
    first, nodes = results.summary.iloc[0], len(results.tables["predictions"])
    origin = "from its cache, at no further cost" if first["cached"] else "anew"
    yield (
        "What was predicted",
        (
            f"{first['model']} classified {counted(nodes, 'node')} of {first['dataset']} {origin}. "
            "predictions.csv has a row for each."
        ),
    )
    yield "What guarantee holds", guarantee_finding(results)


def link_findings(results: Results) -> Findings:
    cells = results.summary.dropna(subset="auc")
    control, attacks = cells[cells["attack"] == "features"], cells[cells["attack"] != "features"]
    sentences = [
        f"Against {_cell(best, cells)}, the {best['attack']} attack finds edges with an AUC of "
        f"{with_interval(best, 'auc')}. {best['precision']:.0%} of its best guesses are edges, "
        f"where {best['chance_precision']:.1%} of the pairs are."
        for best in _best_at_each_end(attacks, "auc")
    ]
    yield "How much leaks", "\n".join(sentences) or "No attack on a model has a result."
    yield (
        "How sure that is",
        (
            "Each figure is the highest at that budget, and a mean over "
            f"{counted(results.summary['repeats'].max(), 'training')}, each attacked on other "
            "nodes. A low figure shows that these attacks fail, not that a model is private."
        ),
    )
    if len(control):
        yield (
            "How much of it is the model's",
            (
                f"The features alone give an AUC of {with_interval(control.iloc[0], 'auc')}. Nodes "
                "that are alike tend to be linked, and no guarantee hides that; a model that has "
                "learnt the classes can beat this control without reading any edge."
            ),
        )
    yield "What guarantee holds", guarantee_finding(results)


def verification_findings(results: Results) -> Findings:
    cells, checks, sentences = results.summary, results.runs, []
    for (_, row), (_, own) in zip(
        cells.iterrows(), groups(checks, ["model", "epsilon", *_SETTINGS]), strict=True
    ):
        broken = own[own["verdict"] == VIOLATED]["check"]
        where = f" in the {' and '.join(broken)} check" * bool(len(broken))
        assuming = ", given a Gaussian trade-off curve" * (row["bound"] == "gaussian")
        sentences.append(
            f"{_cell(row, cells)}: {row['verdict']}{where}. Its epsilon is at least "
            f"{rounded_down(row['epsilon_lower']):.2f}{assuming}."
        )
    first = cells.iloc[0]
    yield "The verdict", "\n".join(sentences)
    yield (
        "How sure that is",
        (
            f"Each verdict holds with {100 * first['confidence']:g}% confidence, from "
            f"{first['trials']:,} {'trials a side' if first['game'] == 'pair' else 'canaries'}. A "
            "test can refute a guarantee, and cannot prove one."
        ),
    )
