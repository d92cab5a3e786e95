"""Tables as LaTeX and Markdown, in which every name stays text."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    # At the start of a row these two would belong to the line break before it.
    **{mark: f"{{{mark}}}" for mark in "[*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_MARKDOWN_MARK = re.compile(r"[\\`*_{}\[\]<>()#!|&~$:@]|(?<=www)\.")


def to_latex(table: pd.DataFrame) -> str:
    """A `tabular`, which needs the package booktabs."""
    rows = _rows(table, lambda text: text.translate(str.maketrans(_LATEX)))
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    columns = "".join("r" if numeric else "l" for numeric in numeric_columns(table))
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def to_markdown(table: pd.DataFrame) -> str:
    """A pipe table, as GitHub and most notebooks read one."""
    header, *body = _rows(table, lambda text: _MARKDOWN_MARK.sub(r"\\\g<0>", text))
    rule = ["---:" if numeric else "---" for numeric in numeric_columns(table)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))


def numeric_columns(table: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in table.dtypes]


def cell_text(value: Any) -> str:
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    if pd.api.types.is_float(value):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3g}"
    return "".join(letter if letter.isprintable() else " " for letter in str(value))


def _rows(table: pd.DataFrame, escaped: Callable[[str], str]) -> list[list[str]]:
    rows = [table.columns, *table.itertuples(index=False)]
    return [[escaped(cell_text(value)) for value in row] for row in rows]
