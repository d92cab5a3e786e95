"""The differences between results folders, and why two of them cannot be compared."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jgnnmi.attacks.registry import STRONGEST
from jgnnmi.errors import InputError
from jgnnmi.metrics.differences import POOL_SHARE, Difference, of_two_models, paired, unpaired
from jgnnmi.results.caveats import understated, untried
from jgnnmi.results.folder import FLAGS, load_results, read_manifest
from jgnnmi.results.tables import is_control, strongest_of
from jgnnmi.results.variants import SOURCE, labelled

LESS, MORE, SAME = "leaks less", "leaks more", "no clear difference"
MIXED, UNKNOWN = "leaks less by some figures and more by others", "cannot be judged"
FIGURES = ("auc", "tpr_at_1pct", "test_acc")

_PROTOCOL = ["setting", "train_fraction", "sampler", "edge_access", "attack"]
_MODEL = ["model", "epsilon", "variant"]
# Flags that change how hard an attack or a split is, with the defaults of folders that omit them.
_ALIKE = {"scored_share": "0.2", "attack_epochs": "not given", "snowball_seeds": "10"}
_ALIKE |= {"snowball_neighbours": "3", "snowball_restart": "False"}


@dataclasses.dataclass(frozen=True)
class Folder:
    """`runs` and `cells` are those of attacks on the targets, without the controls."""

    name: str
    runs: pd.DataFrame
    cells: pd.DataFrame
    manifest: dict[str, Any]
    flags: dict[str, str]
    doubted: bool
    untried: list[str]
    understated: list[str]
    task: str = "node_classification"

    @classmethod
    def open(cls, name: str, path: Path) -> "Folder":
        results, manifest = labelled(load_results(path)), read_manifest(path)
        if manifest["command"] not in ("study", "audit") or SOURCE in results.summary:
            kind = "a merge" if SOURCE in results.summary else manifest["command"]
            raise InputError(f"compare takes folders of study or audit, and {name} is of {kind}")
        flags = manifest.get("run")
        if flags is None:  # format 1
            file = path / FLAGS
            lines = file.read_text("utf-8-sig").splitlines() if file.exists() else []
            flags = dict(line.removeprefix("--").partition("=")[::2] for line in lines)
        runs, cells = (t[~is_control(t)] for t in (results.runs, results.summary))
        if cells.empty:
            raise InputError(f"{name} has only controls, and no attack on a target")
        caveats = "doubts" in results.tables, untried(results), understated(results)
        return cls(
            name,
            runs,
            cells,
            manifest,
            flags,
            *caveats,
            *results.tables.get("task", {}).get("task", ()),
        )

    def strongest_beside(self, cell: pd.Series) -> pd.Series:
        """The attack with the highest AUC on that cell's model and query graph."""
        keys = [*_PROTOCOL[:-1], *_MODEL]
        rivals = self.cells[(self.cells[keys] == cell[keys]).all(axis=1)]
        return strongest_of(rivals[rivals["attack"] != STRONGEST])

    def runs_of(self, cell: pd.Series) -> pd.DataFrame:
        keys = [*_PROTOCOL, *_MODEL]
        return self.runs[(self.runs[keys] == cell[keys]).all(axis=1) & ~self.runs["diverged"]]


def differences(baseline: Folder, others: Sequence[Folder]) -> pd.DataFrame:
    """A row for each pair of matching cells. All intervals of the leak hold together."""
    pairs = [(other, *pair) for other in others for pair in _matching_cells(baseline, other)]
    return pd.DataFrame(_judged(baseline, *pair, comparisons=2 * len(pairs)) for pair in pairs)


def verdict(effects: Sequence[str]) -> str:
    found = set(effects)
    if MIXED in found or {LESS, MORE} <= found:
        return MIXED
    return next((each for each in (MORE, UNKNOWN, LESS) if each in found), SAME)


def _matching_cells(first: Folder, second: Folder) -> list[tuple[pd.Series, pd.Series]]:
    def refuse(what: str, *values: Any) -> InputError:
        return InputError(
            f"{first.name} and {second.name} cannot be compared, since they differ in {what}: "
            f"{values[0]} against {values[1]}"
        )

    both = first, second
    graphs = [
        ", ".join(f"{g['name']} ({g['sha256'][:8]})" for g in f.manifest["data"]) for f in both
    ]
    if len({tuple(g["sha256"] for g in f.manifest["data"]) for f in both}) > 1:
        raise refuse("the graph", *graphs)
    facts = {"the command": [f.manifest["command"] for f in both]}
    facts["the task"] = [f.task for f in both]
    facts |= {k: [f.flags.get(k, usual) for f in both] for k, usual in _ALIKE.items()}
    for what, values in facts.items():
        if values[0] != values[1]:
            raise refuse(what, *values)
    for column in _PROTOCOL:
        if set(first.cells[column]).isdisjoint(second.cells[column]):
            raise refuse(column, *(",".join(map(str, f.cells[column].unique())) for f in both))
    pairs = list(_pairs(first.cells, second.cells))
    if not pairs:
        names = (", ".join(dict.fromkeys(map(_name, f.cells.to_dict("records")))) for f in both)
        raise refuse("their models, of which none match", *names)
    for old, new in pairs:
        if old["shadows"] != new["shadows"]:
            raise refuse(f"the shadows of {old['attack']}", old["shadows"], new["shadows"])
    return pairs


def _pairs(first: pd.DataFrame, second: pd.DataFrame) -> Iterator[tuple[pd.Series, pd.Series]]:
    """Models pair by name. If one side has a single model, it pairs with each of the other's."""
    for protocol, news in second.groupby(_PROTOCOL, sort=False):
        olds = first[(first[_PROTOCOL] == list(protocol)).all(axis=1)]
        for _, new in news.iterrows():
            alike = olds
            for column in _MODEL:
                if len(alike) > 1 and len(news) > 1:
                    alike = alike[alike[column] == new[column]]
            yield from ((old, new) for _, old in alike.iterrows())


def _name(cell: Any) -> str:
    budget = f" at epsilon {cell['epsilon']:g}" if cell["epsilon"] < math.inf else ""
    named = cell["variant"] or (f"defence {cell['defence']}" if "defence" in cell else "")
    return f"{cell['model']}{budget}" + (f" with {named}" if named else "")


def _judged(
    first: Folder, second: Folder, old: pd.Series, new: pd.Series, comparisons: int
) -> dict[str, Any]:
    """The pair's row. It says that less leaks only if the strongest attack does worse too."""
    row = _row(first, second, old, new, comparisons)
    if row["effect"] not in (LESS, SAME):
        return row
    if second.untried:
        return row | {"effect": UNKNOWN, "reason": f"in {second.name} {second.untried[0]}"}
    was, now = first.strongest_beside(old), second.strongest_beside(new)
    gets = f"{now['attack']} gets an AUC of {now['auc']:.2f}"
    if now["attack"] not in set(first.cells["attack"]):
        reason = f"{gets} in {second.name}, and was not run in {first.name} (add it to --attacks)"
        return row | {"effect": UNKNOWN, "reason": reason}
    if row["effect"] == LESS and _row(first, second, was, now, comparisons)["effect"] != LESS:
        reason = (
            f"{gets}, which is not clearly under the {was['auc']:.2f} of {was['attack']} before"
        )
        return row | {"effect": SAME, "reason": reason}
    return row


def _row(
    first: Folder, second: Folder, old: pd.Series, new: pd.Series, comparisons: int
) -> dict[str, Any]:
    row = {"baseline": first.name, "results": second.name, "dataset": new["dataset"]}
    row |= {**new[_PROTOCOL], "baseline_model": _name(old), "model": _name(new)}
    row |= {
        "baseline_utility": old.get("utility", math.nan),
        "utility": new.get("utility", math.nan),
    }
    effects = []
    for figure in FIGURES:
        is_leak = figure != "test_acc"
        row["over"], values, step = _difference(first, second, old, new, figure)
        low, high = step.interval(comparisons if is_leak else 1)
        row |= {f"baseline_{figure}": values[0], figure: values[1], f"{figure}_change": step.mean}
        row |= {f"{figure}_change_low": max(low, -1), f"{figure}_change_high": min(high, 1)}
        if is_leak and all(cell.get(f"{figure}_resolved", True) for cell in (old, new)):
            effects += [MORE if low > 0 else LESS if high < 0 else SAME]
    faults = {
        "a training or an attack failed": old["diverged"] or new["diverged"],
        "it takes two splits to give an interval": pd.isna(row["auc_change_low"]),
        "a model is no better than guessing": any(c.get("target_at_chance") for c in (old, new)),
        "an audit's inputs are in doubt": first.doubted or second.doubted,
    }
    reason = next((why for why, holds in faults.items() if holds), "")
    effect = UNKNOWN if reason else verdict(effects)
    return row | {"effect": effect, "reason": reason, "synthetic": new["synthetic"]}


def _difference(
    first: Folder, second: Folder, old: pd.Series, new: pd.Series, figure: str
) -> tuple[str, tuple[float, float], Difference]:
    """What the interval is over, the two figures, and their difference."""
    runs = first.runs_of(old), second.runs_of(new)
    means = old[figure], new[figure]
    if first.manifest["command"] == "audit" or any(own.empty for own in runs):
        return "nodes", means, of_two_models(means, (old[f"{figure}_std"], new[f"{figure}_std"]))
    shared = POOL_SHARE if figure != "test_acc" and (old["shadows"] or "chosen" in old) else 0.0
    by_split = pd.concat([own.groupby("split")[figure].mean() for own in runs], axis=1)
    same = all(first.flags.get(k) == second.flags.get(k) for k in ("seed", "the splits"))
    if same and "seed" in first.flags and len(both := by_split.dropna()) > 1:
        before, after = both.to_numpy().T
        return "paired splits", (before.mean(), after.mean()), paired(before, after, shared)
    before, after = (column.dropna().to_numpy() for _, column in by_split.items())
    return "splits", means, unpaired(before, after, shared)
