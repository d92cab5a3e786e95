"""What an experiment returns, and how a study's runs become its summary."""

import dataclasses
import html
import math
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from jgnnmi.attacks.registry import CONTROLS, STRONGEST
from jgnnmi.defences.protocol import Defence
from jgnnmi.defences.registry import NONE, from_text
from jgnnmi.errors import InputError
from jgnnmi.metrics.accuracy import Skill
from jgnnmi.metrics.intervals import normal_interval, student_estimate
from jgnnmi.metrics.roc import LOW_FPRS

# No stored table has `variant`: it stands for the columns of the settings that vary.
CELL = (
    "dataset",
    "setting",
    "train_fraction",
    "sampler",
    "model",
    "epsilon",
    "variant",
    "edge_access",
    "attack",
)

TARGET = CELL[:7]

VIOLATED, NO_VIOLATION = "violated", "no violation found"
NOT_END_TO_END = "not end to end"
RECOMMENDED = "recommended.flags"

_SAME_IN_A_CELL = (
    "blind_of",
    "control",
    "delta",
    "noise_multiplier",
    "unit",
    "for_release",
    "end_to_end",
    "synthetic",
)

# The figures that get a spread and an interval, with the values that each can take.
FIGURES = {
    "train_acc": (0, 1),
    "test_acc": (0, 1),
    "gap": (-math.inf, 100),
    "advantage": (0, 1),
    "heldout_advantage": (-1, 1),
    "auc": (0, 1),
    **dict.fromkeys(LOW_FPRS, (0, 1)),
}


_IN_SHORT = (
    *CELL[:5],
    *("epsilon", "edge_access", "attack", "blind_of", "check", "verdict", "test_acc"),
    *("auc", "auc_low", "auc_high", "tpr_at_1pct", "epsilon_spent", "epsilon_lower"),
    *("purpose", "trainings", "kept", "seconds", "members", "outputs"),
)
_SHORT_ROWS = 20


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Results:
    """An experiment's tables by name, and the warnings that belong with them.

    Printed, or shown in a notebook, it is the main columns of `summary`, with the warnings.
    """

    tables: Mapping[str, pd.DataFrame]
    notes: tuple[str, ...] = ()
    _defences: Mapping[str, Defence] = dataclasses.field(default_factory=dict, kw_only=True)

    @property
    def summary(self) -> pd.DataFrame:
        """The means: a row for each model, choice of settings, query graph and attack."""
        return self.tables["summary"]

    @property
    def runs(self) -> pd.DataFrame:
        """The rows behind `summary`: one for each training, query graph and attack split."""
        return self.tables["runs"]

    @property
    def recommended(self) -> Defence | None:
        """What `harden` recommends, for `defences.defend`; None if nothing helps."""
        if "recommended" not in self.summary:
            raise InputError("only the results of harden recommend a defence")
        chosen = self.summary[self.summary["recommended"]]
        name = next(iter(chosen["defence"]), NONE)
        if " at epsilon " in name:
            raise InputError(
                f"harden recommends the private model {name} in place of yours, which is no "
                f"defence; train it with {RECOMMENDED}"
            )
        return None if name == NONE else self._defences.get(name) or from_text(name)

    @property
    def passed(self) -> bool:
        """False if a gate failed or a claim was violated, where a command ends with status 1."""
        gates = self.tables["gates"]["passed"] if "gates" in self.tables else ()
        return all(gates) and VIOLATED not in list(self.summary.get("verdict", ()))

    def __repr__(self) -> str:
        table, lines = self._in_short()
        return "\n".join([table.to_string(index=False, max_rows=_SHORT_ROWS), *lines])

    def _repr_html_(self) -> str:
        table, lines = self._in_short()
        paragraphs = "".join(f"<p>{html.escape(line)}</p>" for line in lines)
        return table.to_html(index=False, max_rows=_SHORT_ROWS) + paragraphs

    def _in_short(self) -> tuple[pd.DataFrame, list[str]]:
        """The columns that differ between rows, and lines on all else."""
        summary = self.tables.get("summary", pd.DataFrame())
        settings = [name for name in self.tables.get("settings", ()) if name in summary]
        table = summary.filter(list(dict.fromkeys([*CELL[:5], *settings, *_IN_SHORT])))
        table = table.astype(object).where(table.notna(), "").map(_short_text)
        same = [name for name in table if len(table) > 1 and table[name].nunique() == 1]
        shared = [f"{name} {text}" for name in same if (text := table[name].iloc[0])]
        lines = [f"In every row: {', '.join(shared)}."] if shared else []
        if "gates" in self.tables:
            lines.append("Every gate passed." if self.passed else "A gate failed.")
        lines += [f"Note: {note}" for note in self.notes]
        return table.drop(columns=same), [*lines, f"Tables: {', '.join(self.tables)}."]


def _short_text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def joined_tables(parts: Collection[Results]) -> dict[str, pd.DataFrame]:
    """The tables of one grid on several graphs."""
    joined = {
        name: pd.concat((p.tables[name] for p in parts if name in p.tables), ignore_index=True)
        for name in dict.fromkeys(name for part in parts for name in part.tables)
    }
    return joined | {"settings": joined["settings"].drop_duplicates(ignore_index=True)}


def is_control(rows: pd.DataFrame) -> pd.Series:
    """Which rows never read the target. In a table of an earlier release, their names say so."""
    by_name = rows["attack"].isin(CONTROLS)
    if "control" not in rows:
        return by_name
    return rows["control"].astype("boolean").fillna(by_name).astype(bool)


def is_scored_on_a_part(cells: pd.DataFrame) -> pd.Series:
    """Which attacks in a summary are scored on fewer nodes than another on the same target."""
    if "scored_non_members" not in cells:
        return pd.Series(False, cells.index)
    targets = cells.groupby(list(cells.columns.intersection(CELL[:-1])), sort=False, dropna=False)
    counts = cells["scored_non_members"]
    return (counts < targets["scored_non_members"].transform("max")).fillna(False).astype(bool)


def strongest_of(cells: pd.DataFrame) -> pd.Series:
    """The attack with the highest AUC, ignoring those scored on too few nodes to beat chance."""
    lucky = is_scored_on_a_part(cells) & (cells["auc_low"] <= 0.5)
    return cells.loc[cells["auc"][~lucky].fillna(-1).idxmax()]


def summarise_study(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each cell. Runs on one split are dependent, so each split's mean counts once."""
    return pd.DataFrame(
        dict(zip(CELL, names, strict=False)) | _summarise_cell(cell)
        for names, cell in runs.groupby([*CELL, "blind_of"], sort=False)
    )


def summarise_skill(sound: pd.DataFrame) -> dict[str, Any]:
    """A cell is at chance if at least half of its runs are, or if it has none."""
    means = sound[["utility", *Skill._fields]].astype(float).mean().to_dict()
    return means | {"target_at_chance": not means["target_at_chance"] < 0.5}


def summarise_added(runs: pd.DataFrame) -> pd.DataFrame:
    """The strongest attack on the target less the strongest that never reads it, by split.

    The latter are the controls, and every attack on a blind model.
    """
    keys, rows = list(CELL[:-1]), []
    for names, cell in runs.groupby(keys, sort=False):
        row: dict[str, Any] = dict(zip(keys, names, strict=True))
        arm = (cell["attack"] + " " + cell["blind_of"]).str.strip()
        by_split = cell.groupby(["split", arm], sort=False)
        real = list(arm[~cell["control"]].unique())
        aucs = by_split["auc"].mean().unstack()
        strongest = _highest(aucs[real])
        for figure in ("advantage", "auc"):
            arms = by_split[figure].mean().unstack()
            control = _highest(arms.drop(columns=real))
            target, blind = arms[[strongest, control]].dropna().to_numpy().T
            row[f"{figure}_with_target"] = student_estimate(target, (0, 1)).mean
            row[f"{figure}_with_blind"] = student_estimate(blind, (0, 1)).mean
            added = student_estimate(target - blind, (-1, 1))
            if f"{figure}_error" in cell:  # one target, whose interval is over the nodes
                errors = cell[f"{figure}_error"].groupby(arm).mean()[[strongest, control]]
                added = normal_interval(added.mean, math.hypot(*errors), (-1, 1))
            row |= added.columns(f"added_{figure}")
        row |= {"strongest_attack": strongest, "strongest_control": control}
        share = cell.drop_duplicates("split")["train_share"].mean()
        row |= {"train_share": share, "splits": len(target), "synthetic": cell["synthetic"].any()}
        rows.append(row)
    return pd.DataFrame(rows)


def _highest(arms: pd.DataFrame) -> Any:
    return arms.mean().fillna(-1).idxmax()


def _summarise_cell(cell: pd.DataFrame) -> dict[str, Any]:
    sound = cell[~cell["diverged"]]
    by_split = sound.groupby("split")[[*FIGURES, "null_advantage"]].mean()
    row: dict[str, Any] = {}
    for figure, limits in FIGURES.items():
        row |= student_estimate(by_split[figure].to_numpy(), limits).columns(figure)
    for figure, limits in FIGURES.items():
        if f"{figure}_error" in sound:
            # `strongest` is a mean over two halves of the nodes, but they share the accuracy.
            halves = 2 if cell["attack"].iloc[0] == STRONGEST and figure != "test_acc" else 1
            error = sound[f"{figure}_error"].mean() / math.sqrt(halves)
            row |= normal_interval(row[figure], error, limits).columns(figure)
    row["null_advantage"] = by_split["null_advantage"].mean()
    for name in LOW_FPRS:
        row[f"{name}_resolved"] = bool(len(sound) and sound[f"{name}_resolved"].all())
    drawn = cell.drop_duplicates("split")
    return row | {
        **summarise_skill(sound),
        "train_share": drawn["train_share"].mean(),
        "train_degree": drawn["train_degree"].mean(),
        "train_degree_std": drawn["train_degree"].std(),
        "splits": len(by_split),
        "scored_non_members": cell["scored_non_members"].min(),
        "runs": len(sound),
        "diverged": len(cell) - len(sound),
        **{column: cell[column].max() for column in ("shadows", "queries", "epsilon_spent")},
        **{column: cell[column].iloc[0] for column in _SAME_IN_A_CELL},
        **({"chosen": " ".join(cell["chosen"].value_counts().index)} if "chosen" in cell else {}),
    }
