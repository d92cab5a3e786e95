"""Limits on the leak, for a CI job. Only what is shown to be under a limit passes."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jgnnmi.results.caveats import why_not_cleared
from jgnnmi.results.tables import Results, is_control, is_scored_on_a_part

_CHANCE = {"auc": 0.5, "tpr_at_1pct": 0.01}


def gate_table(
    tables: Mapping[str, pd.DataFrame], limits: Mapping[str, float]
) -> dict[str, pd.DataFrame]:
    """`gates` by its name, with a row for each limit and attack; nothing if there is no limit."""
    if not limits:
        return {}
    summary, caveats = tables["summary"], why_not_cleared(Results(tables))
    names = list(summary.columns[: summary.columns.get_loc("attack") + 1])
    cells = summary[~is_control(summary)]
    if cells.empty:
        cells, caveats = summary, ["no attack on the target was run"]
    cells = cells.assign(on_a_part=is_scored_on_a_part(cells))
    rows = [
        {name: cell[name] for name in names}
        | {"figure": figure, "value": cell[figure], "value_high": cell[f"{figure}_high"]}
        | {"limit": limit, "passed": not failure, "reason": failure}
        for figure, limit in limits.items()
        for cell in cells.to_dict("records")
        if not _is_too_coarse(cell, figure, limit)
        for failure in [_failure(cell, figure, limit, caveats)]
    ]
    return {"gates": pd.DataFrame(rows).astype(summary[names].dtypes)}


def _is_too_coarse(cell: Mapping[str, Any], figure: str, limit: float) -> bool:
    """Whether an attack that is scored on a part of the nodes leaves this limit to the others."""
    if not cell["on_a_part"] or cell["diverged"]:
        return False
    value, low, high = (cell[figure + end] for end in ("", "_low", "_high"))
    if not cell.get(f"{figure}_resolved", True):  # such a TPR may overstate
        return not low > limit
    return bool(low <= _CHANCE[figure] and value <= limit < high)


def _failure(cell: Mapping[str, Any], figure: str, limit: float, caveats: Sequence[str]) -> str:
    high = cell[f"{figure}_high"]
    if cell[figure] > limit:
        return "it is over the limit"
    if cell["diverged"] or pd.isna(cell[figure]):
        return "a training or an attack failed"
    if cell["target_at_chance"]:
        return "the model is no better than guessing, so a low figure clears nothing"
    if caveats:
        return caveats[0]
    if not cell.get(f"{figure}_resolved", True):
        return "too few non-members were scored to resolve 1% FPR"
    if not high <= limit:
        more = "more members and non-members"
        if "repeats" in cell or cell["splits"] > 1:
            more = "more --repeats" if "repeats" in cell else "more --splits"
        if pd.isna(high):
            return (
                f"one run gives no interval, so it is not shown to be under the limit; give {more}"
            )
        return (
            f"it is not shown to be under the limit, since its 95% interval reaches {high:.3f}; "
            f"{more} would narrow that"
        )
    return ""
