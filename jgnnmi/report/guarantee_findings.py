"""Guarantees, trainings, link attacks and verifications, in sentences from their tables."""

import math
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from jgnnmi.report.export import cell_text
from jgnnmi.report.labels import counted, groups, rounded_down, with_interval
from jgnnmi.results.caveats import understated, untried
from jgnnmi.results.tables import NOT_END_TO_END, VIOLATED, Results
from jgnnmi.results.variants import labelled

OVER_BOUND = "Over the degree bound"
AUDIENCE = "Who may see the predictions"

# The values of a prediction's column `audience`.
PUBLIC, OWN_NODE, OWNER = "public", "own_node", "owner"

_AUDIENCES = {
    PUBLIC: (
        "predictions.csv is for release, as far as the edges go. It does not hide any node's "
        "features, label or membership."
    ),
    OWN_NODE: (
        "predictions.csv is private, and not for release. A node's own row can give away its "
        "features and edges, so each row may go only to its own node. The guarantee hides a node "
        "from all the other nodes' rows together (joint differential privacy)."
    ),
    OWNER: "predictions.csv is private: the model is not for release, so neither are its answers.",
}

_PROTECTS = {
    "node": "each node",
    "undirected_edge": "each edge, and no node's membership",
    "directed_edge": "one direction of each edge, and no node's membership",
}

_NOT_RECORDED = (
    "This folder does not record whether the classes and categories were declared, or whether the "
    "graph was within any degree bound."
)

Findings = Iterator[tuple[str, str]]


def guarantee_finding(results: Results) -> str:
    cells = results.summary
    private = cells[cells["epsilon_spent"] < math.inf]
    if private.empty:
        if (cells["model"] == "audited").all():
            return "None is known for a model that was trained elsewhere."
        return "None: no model here was trained with differential privacy."
    modules = results.tables["guarantees"]
    private = private.assign(end_to_end=private.get("end_to_end", private["unit"] != "node"))
    sentences = [
        _promise(rows, modules[modules["model"] == first["model"]])
        for first, rows in groups(private, ["model", "unit", "end_to_end"])
    ]
    sentences += joint_findings(cells)
    if len(private) < len(cells):
        sentences.append("The other cells have no guarantee.")
    noisy = modules[modules["epsilon_spent"] < math.inf]
    if not noisy.get("secret_noise", noisy["for_release"]).all():
        sentences.append("This run's noise comes from a seed, so its models are not for release.")
    return "\n".join(sentences)


def _promise(cells: pd.DataFrame, modules: pd.DataFrame) -> str:
    first, delta = cells.iloc[0], cells["delta"].max()
    budget = (
        f"a budget of ε = {_span(cells['epsilon'])}{f' and δ = {delta:g}' * bool(delta)}; with its "
        f"queries, one model alone costs {_span(cells['epsilon_spent'])}."
    )
    if first["end_to_end"]:
        where = " where end_to_end is true" * any(modules.get("gaps", ()))
        return f"{first['model']} protects {_PROTECTS[first['unit']]}{where}, with {budget}"
    gaps = " ".join(modules["gaps"].unique()).strip() if "gaps" in modules else _NOT_RECORDED
    return (
        f"{first['model']} has no proved guarantee for this graph as it was given (end_to_end is "
        f"false), and is not for release. {gaps} Its noise was set for {budget}"
    )


def joint_findings(cells: pd.DataFrame) -> list[str]:
    """Where the models of one unit cost more together than any does alone."""
    if "epsilon_joint" not in cells:
        return []
    sentences = []
    for first, rows in groups(cells[cells["epsilon_spent"] < math.inf], ["unit"]):
        joint, models = first["epsilon_joint"], f"{first['unit'].replace('_', ' ')} level models"
        if joint == math.inf:
            sentences.append(f"Together the {models} have no guarantee, since one has no noise.")
        elif joint > 1.000001 * rows["epsilon_spent"].max():
            unproved = not rows.get("end_to_end", pd.Series(True)).all()
            limit = ", which is not proved for this graph as it was given" * unproved
            if "cached" in cells:  # a prediction, which knows the others only as they were trained
                limit += ", if the others are end to end and have not been queried since"
            sentences.append(
                f"Together the {models} have spent ε = {joint:.2f} at δ = "
                f"{first['delta_joint']:g} (epsilon_joint){limit}."
            )
    return sentences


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
    settings = row["variant"]
    budget = f" at ε = {row['epsilon']:g}" * bool(same["epsilon"].min() < math.inf)
    where = f" on {row['dataset']}" if "dataset" in row and cells["dataset"].nunique() > 1 else ""
    return f"{row['model']}{where}{budget.replace('inf', '∞')}" + f" ({settings})" * bool(settings)


def _best_at_each_end(cells: pd.DataFrame, figure: str) -> Iterator[pd.Series]:
    """Each model's best row at its smallest budget, and at its largest."""
    for _, rows in groups(
        cells, [name for name in ("source", "dataset", "model") if name in cells]
    ):
        for end in dict.fromkeys((rows["epsilon"].min(), rows["epsilon"].max())):
            yield rows.loc[rows[rows["epsilon"] == end][figure].idxmax()]


def training_findings(results: Results) -> Findings:
    cells = labelled(results).summary.dropna(subset="test_acc")
    # A model that was trained as a study's target has no validation nodes.
    validated = cells["val_acc"].notna().all()
    sentences = [
        f"{_cell(row, cells)} classifies {with_interval(row, 'test_acc', percent=True)} of the "
        "test nodes rightly."
        for row in _best_at_each_end(cells, "val_acc" if validated else "train_acc")
    ]
    yield "How accurate the models are", "\n".join(sentences) or "Every training diverged."
    repeats = results.summary["repeats"].max()
    yield (
        "How sure that is",
        (
            f"Each figure is from {counted(repeats, 'training')} on one split, and another split "
            "could move it further than any interval here says. Where settings vary, the one that "
            f"is best on the {'validation' if validated else 'training'} nodes is named."
        ),
    )
    yield "How much leaks", "No attack was run; the commands study and links run them."
    yield "What guarantee holds", guarantee_finding(results)


def audience_finding(results: Results) -> str:
    first = results.summary.iloc[0]
    if "audience" in first:
        return _AUDIENCES[first["audience"]]
    # Older folders have no such column, and their for_release is the model's.
    if not first["for_release"]:
        return _AUDIENCES[OWNER]
    return _AUDIENCES[OWN_NODE if first["unit"] == "node" else PUBLIC]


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
    yield AUDIENCE, audience_finding(results)
    yield "What guarantee holds", guarantee_finding(results)


def link_findings(results: Results) -> Findings:
    cells = labelled(results).summary.dropna(subset="auc")
    control, attacks = cells[cells["attack"] == "features"], cells[cells["attack"] != "features"]
    sentences = [
        f"Against {_cell(best, cells)}, the {best['attack']} attack finds edges with an AUC of "
        f"{with_interval(best, 'auc')}. {best['precision']:.0%} of its best guesses are edges, "
        f"where {best['chance_precision']:.1%} of the pairs are.{_more_link_figures(best)}"
        for best in _best_at_each_end(attacks, "auc")
    ]
    if "control" in cells:  # folders of earlier releases recorded no such reasons
        sentences += [f"The leak may be far larger: {reason}." for reason in untried(results)]
        sentences += [f"The leak may be larger: {reason}." for reason in understated(results)]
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


def _more_link_figures(cell: pd.Series) -> str:
    """Folders of earlier releases have neither figure."""
    text = ""
    if cell.get("tpr_at_1pct_resolved"):
        text += f" Its TPR at 1% FPR is {cell['tpr_at_1pct']:.0%}."
    if pd.notna(cell.get("same_class_auc")):
        text += f" Among pairs of one class its AUC is {with_interval(cell, 'same_class_auc')}."
    return text


def over_bound_findings(results: Results) -> list[str]:
    rows, sentences = labelled(results).tables.get("over_bound", pd.DataFrame()), []
    for _, row in rows.iterrows():
        if row.get("end_to_end", False):
            sentences.append(
                f"{_cell(row, rows)} claims its guarantee on any graph. Against the canary that "
                f"breaks a cut to the degree bound, its verdict is: {row['verdict']}."
            )
            continue
        lower, claimed = rounded_down(row["epsilon_lower"]), row["claimed_epsilon"]
        assuming = " if the true one is Gaussian" * row["bound"].endswith("gaussian")
        shown = (
            f"beats the claimed trade-off curve, with an epsilon of at least {lower:.2f}"
            f"{assuming}, where {claimed:.2f} is claimed for the sums"
        )
        if row["verdict"] != NOT_END_TO_END:
            shown = "did not show it in these trials"
        sentences.append(
            f"{_cell(row, rows)} is not end to end on a graph over its degree bound. A canary "
            f"whose neighbours must each drop an edge {shown}. The verdict is for graphs within "
            "the bound."
        )
    return sentences


def verification_findings(results: Results) -> Findings:
    results = labelled(results)
    cells, checks, sentences = results.summary, results.runs, []
    for (_, row), (_, own) in zip(
        cells.iterrows(), groups(checks, ["model", "epsilon", "variant"]), strict=True
    ):
        broken = own[own["verdict"] == VIOLATED]
        where = f" in the {' and '.join(broken['check'])} check" * bool(len(broken))
        where += "".join(f" ({fault})" for fault in broken.get("fault", ()) if fault)
        assuming = ", given a Gaussian trade-off curve" * row["bound"].endswith("gaussian")
        sentences.append(
            f"{_cell(row, cells)}: {row['verdict']}{where}. Its epsilon is at least "
            f"{rounded_down(row['epsilon_lower']):.2f}{assuming}."
        )
    first = cells.iloc[0]
    yield "The verdict", "\n".join(sentences)
    if beyond := over_bound_findings(results):
        yield OVER_BOUND, "\n".join(beyond)
    yield (
        "How sure that is",
        (
            f"Each verdict holds with {100 * first['confidence']:g}% confidence, from "
            f"{first['trials']:,} {'trials a side' if first['game'] == 'pair' else 'canaries'}. A "
            "test can refute a guarantee, and cannot prove one."
        ),
    )
