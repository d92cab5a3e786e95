"""Names and numbers as the findings, the figures and the tables write them."""

import math
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

Findings = Iterator[tuple[str, str]]  # each finding's heading, and its text with a line a paragraph

VERDICT, LEAK, NEXT = "The verdict", "How much leaks", "What to do next"
SURENESS, GUARANTEE = "How sure that is", "What guarantee holds"
MODELS_SHARE = "How much of it is the model's"
NO_PROOF = "A low figure shows that these attacks fail, not that a model is private."

# Parts of columns' names, and what a reader sees in their place.
_SPELLED = {
    "null advantage": "null level",
    "edge access": "query graph",
    "tpr at 1pct": "TPR at 1% FPR",
    "same class": "same-class",
    "heldout": "held-out",
    "acc": "accuracy",
    "val": "validation",
    "auc": "AUC",
}


def column_name(column: str) -> str:
    words = rf"\b({'|'.join(_SPELLED)})\b"
    return re.sub(words, lambda found: _SPELLED[found[0]], column.replace("_", " "))


def split_name(row: Any) -> str:
    """Short, for a figure."""
    sample = f"{shortened(row['sampler'])} {100 * row['train_fraction']:.3g}%"
    name = f"{shortened(row['dataset'], 22)}, {sample}"
    return f"{name}, transductive" if row.get("setting") == "transductive" else name


def model_name(row: Any) -> str:
    """Short, for a figure."""
    budget = f" ε={row['epsilon']:g}" if row["epsilon"] < math.inf else ""
    return shortened(row["model"]) + budget


def cell_name(row: Any) -> str:
    """Short, for a figure, with a line for each of its own settings."""
    return with_variant(model_name(row), row)


def dataset_title(row: Any, detail: str) -> str:
    return f"{shortened(row['dataset'], 30)}\n{detail}"


def target_title(row: Any, *details: str) -> str:
    return with_variant(f"{split_name(row)}\n{', '.join([model_name(row), *details])}", row)


def with_variant(name: str, row: Any, separator: str = "\n") -> str:
    """`name`, followed by each setting that tells the row from its model's other rows."""
    parts = filter(None, row["variant"].split(", "))
    return separator.join([name, *(shortened(part, 60) for part in parts)])


def target_name(row: Any) -> str:
    """In full, for a sentence."""
    budget = f" at ε = {row['epsilon']:g}" if row["epsilon"] < math.inf else ""
    model = "the audited model" if row["model"] == "audited" else row["model"]
    return f"{model} with {row['variant']}{budget}" if row["variant"] else model + budget


def view_name(row: Any) -> str:
    """The target's name, with its split and query graph if the row has those."""
    if "edge_access" not in row:
        return target_name(row)
    return (
        f"{target_name(row)} ({row['dataset']}, {row['setting']}, {row['sampler']} "
        f"{100 * row['train_fraction']:.3g}%, queried on {row['edge_access']})"
    )


def shortened(name: object, length: int = 14) -> str:
    """Cuts the middle out of a long name, since names in a series differ at their ends."""
    text = printable(name)
    return text if len(text) <= length else f"{text[: length - 5]}…{text[-4:]}"


def printable(name: object) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in str(name))


def with_interval(row: Any, figure: str, style: str = "z.2f") -> str:
    mean, low, high = (format(row[figure + end], style) for end in ("", "_low", "_high"))
    return mean if math.isnan(row[f"{figure}_low"]) else f"{mean} (95% interval {low} to {high})"


def auc_and_tpr(row: Any, prefix: str = "") -> str:
    """An attack's two main figures, without the TPR if too few examples were scored for it."""
    text, tpr = f"an AUC of {with_interval(row, f'{prefix}auc')}", f"{prefix}tpr_at_1pct"
    if pd.notna(row.get(tpr)) and row[f"{tpr}_resolved"]:
        text += f" and a TPR of {with_interval(row, tpr, '.0%')} at 1% FPR"
    return text


def rounded_down(lower_bound: float) -> float:
    """To the three digits that are shown, so that it is still a lower bound."""
    scale = 10 ** max(0, 3 - len(str(int(lower_bound))))
    return math.floor(scale * lower_bound) / scale


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
