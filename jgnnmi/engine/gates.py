"""Limits on the leak, for a CI job. What cannot be trusted does not pass."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jgnnmi.attacks.registry import CONTROLS, STRONG
from jgnnmi.engine.attacking import Trial
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.settings import Gates
from jgnnmi.errors import InputError


def limits_of(config: Gates) -> dict[str, float]:
    limits = {"auc": config.max_auc, "tpr_at_1pct": config.max_tpr}
    return {figure: limit for figure, limit in limits.items() if limit is not None}


def check_gated_attacks(config: Gates, trials: Sequence[Trial], notes: Notes) -> None:
    names = [trial.name for trial in trials if trial.is_candidate]
    if limits_of(config) and not names:
        raise InputError("max_auc and max_tpr need an attack on the target; controls are none")
    if limits_of(config) and not set(names) & set(STRONG):
        notes.warn(
            f"the gate rests on {', '.join(names)}, which may find far less than there is; "
            "give attacks=strongest, with shadows"
        )


def gate_table(tables: Mapping[str, pd.DataFrame], config: Gates) -> dict[str, pd.DataFrame]:
    """`gates` by its name, with a row for each limit and attack; nothing if there is no limit."""
    summary, doubted = tables["summary"], "doubts" in tables
    names = list(summary.columns[: summary.columns.get_loc("attack") + 1])
    rows = [
        {name: cell[name] for name in names}
        | {"figure": figure, "value": cell[figure], "value_high": cell[f"{figure}_high"]}
        | {"limit": limit, "passed": not failure, "reason": failure}
        for figure, limit in limits_of(config).items()
        for cell in summary[~summary["attack"].isin(CONTROLS)].to_dict("records")
        for failure in [_failure(cell, figure, limit, doubted)]
    ]
    return {"gates": pd.DataFrame(rows).astype(summary[names].dtypes)} if rows else {}


def _failure(cell: Mapping[str, Any], figure: str, limit: float, doubted: bool) -> str:
    reasons = {
        "it is over the limit": cell[figure] > limit,
        "a training or an attack failed": cell["diverged"] or pd.isna(cell[figure]),
        "the model is no better than guessing, so a low figure clears nothing": (
            cell["target_at_chance"]
        ),
        "the inputs are in doubt": doubted,
        "too few non-members were scored to resolve 1% FPR": (
            not cell.get(f"{figure}_resolved", True)
        ),
    }
    return next((reason for reason, holds in reasons.items() if holds), "")
