"""Guarantees, and what `train`, `predict` and `verify` found, in sentences from their tables."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from jgnnmi.report import wording
from jgnnmi.report.export import cell_text
from jgnnmi.report.selection import groups, highest
from jgnnmi.report.wording import Findings, counted, rounded_down, with_interval
from jgnnmi.results.tables import NOT_END_TO_END, VIOLATED, Results
from jgnnmi.results.variants import labelled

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
    sentences += _joint_spending(cells)
    if len(private) < len(cells):
        sentences.append("The other cells have no guarantee.")
    noisy = modules[modules["epsilon_spent"] < math.inf]
    if not noisy.get("secret_noise", noisy["for_release"]).all():
        sentences.append("This run's noise comes from a seed, so its models are not for release.")
    return "\n".join(sentences)


def calibration_findings(results: Results) -> Findings:
    if sentences := _joint_spending(results.summary):
        yield "In all", "\n".join(sentences)


def _promise(cells: pd.DataFrame, modules: pd.DataFrame) -> str:
    first, delta = cells.iloc[0], cells["delta"].max()
    slack = f" and δ = {delta:g}" if delta else ""
    budget = (
        f"a budget of ε = {_span(cells['epsilon'])}{slack}; with its queries, one model alone "
        f"spends {_span(cells['epsilon_spent'])}."
    )
    if first["end_to_end"]:
        where = " where end_to_end is true" if any(modules.get("gaps", ())) else ""
        return f"{first['model']} protects {_PROTECTS[first['unit']]}{where}, with {budget}"
    gaps = " ".join(modules["gaps"].unique()).strip() if "gaps" in modules else _NOT_RECORDED
    return (
        f"{first['model']} has no proved guarantee for this graph as it was given (end_to_end is "
        f"false), and is not for release. {gaps} Its noise was set for {budget}"
    )


def _joint_spending(cells: pd.DataFrame) -> list[str]:
    """A sentence for each unit whose models spend more together than any one does alone."""
    if "epsilon_joint" not in cells:
        return []
    sentences = []
    for first, rows in groups(cells[cells["epsilon_spent"] < math.inf], ["unit"]):
        joint, models = first["epsilon_joint"], f"{first['unit'].replace('_', ' ')} level models"
        if joint == math.inf:
            sentences.append(f"Together the {models} have no guarantee, since one has no noise.")
        elif joint > 1.000001 * rows["epsilon_spent"].max():
            proved = rows.get("end_to_end", pd.Series(True)).all()
            limit = "" if proved else ", which is not proved for this graph as it was given"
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


def name_among(row: Any, cells: pd.DataFrame) -> str:
    """The model's name, with whatever tells this row from the others in `cells`."""
    name = row["model"]
    if "dataset" in row and cells["dataset"].nunique() > 1:
        name += f" on {row['dataset']}"
    if cells[cells["model"] == row["model"]]["epsilon"].min() < math.inf:
        name += f" at ε = {row['epsilon']:g}".replace("inf", "∞")
    return f"{name} ({row['variant']})" if row["variant"] else name


def at_each_end(cells: pd.DataFrame, apart: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
    """Each model's rows at its smallest budget and at its largest, for each value of `apart`."""
    keys = [name for name in ("source", "dataset", "model", *apart) if name in cells]
    for _, rows in groups(cells, keys):
        for end in dict.fromkeys((rows["epsilon"].min(), rows["epsilon"].max())):
            yield rows[rows["epsilon"] == end]


def training_findings(results: Results) -> Findings:
    cells = labelled(results).summary.dropna(subset="test_acc")
    # A model that was trained as a study's target has no validation nodes.
    chosen_by = "val_acc" if cells["val_acc"].notna().all() else "train_acc"
    sentences = [
        f"{name_among(row, cells)} has a test accuracy of {with_interval(row, 'test_acc', '.1%')}."
        for row in (highest(rows, chosen_by) for rows in at_each_end(cells))
    ]
    yield "How accurate the models are", "\n".join(sentences) or "Every training diverged."
    yield (
        wording.SURENESS,
        f"Each figure is from {counted(results.summary['repeats'].max(), 'training')} on one "
        "split, and another split could move it beyond its interval. Where settings vary, the one "
        f"with the best {wording.column_name(chosen_by)} is named.",
    )
    yield wording.LEAK, "No attack was run; the commands study and links run them."
    yield wording.GUARANTEE, guarantee_finding(results)


def gap_paper_findings(results: Results) -> Findings:
    sentences = []
    for first, cells in groups(results.tables["table_2"].dropna(subset="test_acc"), ["dataset"]):
        apart = 100 * cells["test_acc_difference"].abs()
        other = f", which stands in for the paper's {first['graph']}," if first["stand_in"] else ""
        sentences.append(
            f"On {first['dataset']}{other} our {counted(len(cells), 'cell')} of Table 2 differ "
            f"from the published accuracy by {apart.mean():.1f} points on average, and by "
            f"{apart.max():.1f} for {cells['model'][apart.idxmax()]}."
        )
    yield "Agreement with the paper", "\n".join(sentences) or "No cell of Table 2 was run."
    yield (
        wording.SURENESS,
        f"Each figure is from {counted(results.summary['repeats'].max(), 'training')} on one "
        "split. Settings were chosen by validation accuracy, or for sage_ndp by training accuracy.",
    )
    yield (
        wording.GUARANTEE,
        "None: the noise comes from a seed, and no model is saved. The notes and guarantees.csv "
        "say what each epsilon leaves out.",
    )


def _audience(row: pd.Series) -> str:
    if "audience" in row:
        return row["audience"]
    # Older folders have no such column, and their for_release is the model's.
    if not row["for_release"]:
        return OWNER
    return OWN_NODE if row["unit"] == "node" else PUBLIC


def prediction_findings(results: Results) -> Findings:
    first, nodes = results.summary.iloc[0], len(results.tables["predictions"])
    origin = " from its cache, at no further cost" if first["cached"] else ""
    yield (
        "What was predicted",
        f"{first['model']} classified {counted(nodes, 'node')} of {first['dataset']}{origin}. "
        "predictions.csv has a row for each.",
    )
    yield "Who may see the predictions", _AUDIENCES[_audience(first)]
    yield wording.GUARANTEE, guarantee_finding(results)


def _over_bound(row: pd.Series, name: str) -> str:
    if row.get("end_to_end", False):
        return (
            f"{name} claims its guarantee on any graph. Against the canary that breaks a cut to "
            f"the degree bound, its verdict is: {row['verdict']}."
        )
    shown = "did not show it in these trials"
    if row["verdict"] == NOT_END_TO_END:
        shown = (
            f"beats the claimed trade-off curve, with an epsilon of {_at_least(row)}, where "
            f"{row['claimed_epsilon']:.2f} is claimed for the sums"
        )
    return (
        f"{name} is not end to end on a graph over its degree bound. A canary whose neighbours "
        f"must each drop an edge {shown}. The verdict is for graphs within the bound."
    )


def _at_least(row: pd.Series) -> str:
    assuming = " if the true trade-off is Gaussian" if row["bound"].endswith("gaussian") else ""
    return f"at least {rounded_down(row['epsilon_lower']):.2f}{assuming}"


def verification_findings(results: Results) -> Findings:
    results = labelled(results)
    cells, sentences = results.summary, []
    checks = groups(results.runs, ["model", "epsilon", "variant"])
    for (_, row), (_, own) in zip(cells.iterrows(), checks, strict=True):
        broken = own[own["verdict"] == VIOLATED]
        where = f" in the {' and '.join(broken['check'])} check" if len(broken) else ""
        where += "".join(f" ({fault})" for fault in broken.get("fault", ()) if fault)
        sentences.append(
            f"{name_among(row, cells)}: {row['verdict']}{where}. Its epsilon is {_at_least(row)}."
        )
    yield wording.VERDICT, "\n".join(sentences)
    if len(over := results.tables.get("over_bound", pd.DataFrame())):
        lines = (_over_bound(row, name_among(row, over)) for _, row in over.iterrows())
        yield "Over the degree bound", "\n".join(lines)
    first = cells.iloc[0]
    yield (
        wording.SURENESS,
        "For each method, budget and setting, the verdicts and bounds hold together with "
        f"{100 * first['confidence']:g}% confidence, from {first['trials']:,} "
        f"{'trials a side' if first['game'] == 'pair' else 'canaries'}. A violation is an attack "
        "that beats the claimed trade-off curve. A test can refute a guarantee, but not prove one.",
    )
