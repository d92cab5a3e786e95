"""Tables as LaTeX and Markdown, in which every name stays text."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from jgnnmi.errors import InputError
from jgnnmi.options import whole
from jgnnmi.report.wording import printable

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
_SAFE_ROUNDING: dict[str, Callable[[float], int]] = {
    **dict.fromkeys(["epsilon_spent", "epsilon_joint", "module_epsilon"], math.ceil),
    **dict.fromkeys(["epsilon_lower", "epsilon_lower_general"], math.floor),
}


def to_latex(
    table: pd.DataFrame,
    *,
    columns: Sequence[str] | Mapping[str, str] | None = None,
    decimals: int | Mapping[str, int] | None = None,
    intervals: bool = False,
    mathematics: bool = False,
) -> str:
    r"""A `tabular`, which needs the package booktabs.

    Args:
        table: Any of a result's tables, or your own. An index other than row numbers gives the
            first columns, and each level of a pivot table's headings gets a row.
        columns: Those to show, in order; or a mapping from each to its heading. By default all.
        decimals: For every column of fractions, or for each by name. By default a number has three
            significant digits, and so has an epsilon or a delta that would otherwise read as
            zero. A spent epsilon is rounded up, and a lower bound on one down.
        intervals: Whether a figure such as `auc` is followed by `auc_low` and `auc_high`.
        mathematics: Whether text between two dollar signs is kept as LaTeX. Set it only for
            tables whose text you wrote.

    Examples:
        >>> table = pd.DataFrame({"epsilon": [4], "auc": [0.5312]})
        >>> headings = {"epsilon": r"$\epsilon$", "auc": "AUC"}
        >>> to_latex(table, columns=headings, mathematics=True).splitlines()[2:5:2]
        ['$\\epsilon$ & AUC \\\\', '4 & 0.531 \\\\']
    """
    cells, to_right = _chosen(_with_index(table), columns, decimals, intervals)
    escaped = _escaping(lambda text: text.translate(str.maketrans(_LATEX)), mathematics)
    header, body = (
        [" & ".join(map(escaped, row)) + r" \\" for row in rows] for rows in _texts(cells)
    )
    sides = "".join("r" if right else "l" for right in to_right)
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", *header, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def to_markdown(
    table: pd.DataFrame,
    *,
    columns: Sequence[str] | Mapping[str, str] | None = None,
    decimals: int | Mapping[str, int] | None = None,
    intervals: bool = False,
    mathematics: bool = False,
) -> str:
    """A pipe table, as GitHub and most notebooks read one. The arguments are `to_latex`'s."""
    cells, to_right = _chosen(_with_index(table), columns, decimals, intervals)
    escaped = _escaping(lambda text: _MARKDOWN_MARK.sub(r"\\\g<0>", text), mathematics)
    levels, body = _texts(cells)
    header = [", ".join(filter(None, parts)) for parts in zip(*levels, strict=True)]
    header, *body = (list(map(escaped, row)) for row in (header, *body))
    rule = ["---:" if right else "---" for right in to_right]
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
    return printable(value)


def filled_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Without the columns that say nothing: the empty ones, and an epsilon that is never finite."""
    filled = table.loc[:, [bool({*map(cell_text, table[c].unique())} - {"", "inf"}) for c in table]]
    # For a task with classes, the utility is the test accuracy again.
    return filled.drop(columns="utility", errors="ignore") if "test_acc" in filled else filled


def _chosen(
    table: pd.DataFrame, columns: Any, decimals: Any, intervals: bool
) -> tuple[pd.DataFrame, list[bool]]:
    """The cells to show, and which columns hold numbers."""
    if columns is None and decimals is None and not intervals:
        return table, numeric_columns(table)
    ends = {n: [f"{n}_low", f"{n}_high"] for n in table if intervals}
    ends = {name: pair for name, pair in ends.items() if set(pair) <= set(table)}
    if columns is None:
        columns = [name for name in table if not any(name in pair for pair in ends.values())]
    columns = [columns] if isinstance(columns, str) else columns
    headings = columns if isinstance(columns, Mapping) else {name: name for name in columns}
    places = decimals if isinstance(decimals, Mapping) else dict.fromkeys(headings, decimals)
    for name in (*headings, *places):
        if name not in table:
            raise InputError(f"the table has no {name!r}; it has {', '.join(map(str, table))}")

    def texts(name: Any) -> Iterator[str]:
        figure_name = str(name[0] if isinstance(name, tuple) else name)  # a pivot table's values
        count = None if places.get(name) is None else whole(0, 15)("decimals", places[name])
        for value, *pair in table[[name, *ends.get(name, ())]].itertuples(index=False):
            figure, *limits = (_with_decimals(figure_name, n, count) for n in (value, *pair))
            yield f"{figure} ({limits[0]} to {limits[1]})" if limits and all(limits) else figure

    cells = pd.concat(
        [pd.Series(texts(name), name=text) for name, text in headings.items()], axis=1
    )
    return cells, numeric_columns(table[list(headings)])


def _with_decimals(name: str, value: Any, count: int | None) -> str:
    if count is None or not pd.api.types.is_float(value) or not math.isfinite(value):
        return cell_text(value)
    if name in _SAFE_ROUNDING:
        value = _SAFE_ROUNDING[name](round(value * 10**count, 6)) / 10**count
    false_zero = name.startswith(("delta", "epsilon")) and value and not round(value, count)
    return cell_text(value) if false_zero else f"{value:z.{count}f}"


def _with_index(table: pd.DataFrame) -> pd.DataFrame:
    """Whole numbers without a name are only the places that the rows once had."""
    if table.index.names == [None] and table.index.dtype.kind in "iu":
        return table
    names = ["" if name is None else name for name in table.index.names]
    return table.rename_axis(index=names).reset_index(allow_duplicates=True)


def _texts(table: pd.DataFrame) -> tuple[list[list[str]], list[list[str]]]:
    """A row for each level of the headings, and the rows of the body."""
    levels = (table.columns.get_level_values(at) for at in range(table.columns.nlevels))
    headings, body = (
        [list(map(cell_text, row)) for row in rows]
        for rows in (levels, table.itertuples(index=False))
    )
    return headings, body


def _escaping(escaped: Callable[[str], str], mathematics: bool) -> Callable[[str], str]:
    def around_formulas(text: str) -> str:
        parts = re.split(r"(\$[^$]+\$)", text)
        return "".join(part if at % 2 else escaped(part) for at, part in enumerate(parts))

    return around_formulas if mathematics else escaped
