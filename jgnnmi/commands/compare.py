"""`compare`: whether one results folder leaks less than another."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from jgnnmi.data.graph import is_path
from jgnnmi.engine.configs import Reporting
from jgnnmi.errors import InputError
from jgnnmi.options import option, path
from jgnnmi.report.page import write_report
from jgnnmi.results.differences import Folder, differences, verdict
from jgnnmi.results.folder import load_results, save_results
from jgnnmi.results.run_lock import claimed
from jgnnmi.results.tables import Results


def _folders(name: str, given: Any) -> tuple[str, ...]:
    if is_path(given):
        given = filter(None, map(str.strip, os.fspath(given).split(",")))
    folders = tuple(path(name, folder) for folder in given)
    if len(folders) < 2:
        raise InputError(f"{name} needs two or more folders, as in --results=before,after")
    return folders


class CompareConfig(Reporting):
    """Results folders of `study` or `audit`."""

    results: tuple[str, ...] = option((), _folders, "folders; each is set against the first")


def compare(config: CompareConfig, *, out: str | os.PathLike[str] | None = None) -> Results:
    """Sets each folder's attacks beside the same attacks in the first.

    The tables are `summary`, a row for each pair of like cells, and `verdicts`, a row a folder.
    `understated` has the folders' own caveats, if they have any.

    Raises:
        InputError: If two folders differ in more than their models, with that difference.

    Examples:
        >>> graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))
        >>> members = np.arange(200) % 2 == 0
        >>> config = jgnnmi.AuditConfig(attacks="loss", report=False)
        >>> noise = np.random.default_rng(0).normal(size=(200, 3))
        >>> for name, boost in {"before": 0, "after": 4}.items():
        ...     logits = noise + np.eye(3)[graph.labels] * (2 + boost * members[:, None])
        ...     _ = jgnnmi.audit(graph, members, logits, config, out=name)
        >>> compare(CompareConfig(results=("before", "after"))).tables["verdicts"]["effect"].item()
        'leaks more'
    """
    paths = [Path(name).expanduser() for name in config.results]
    baseline, *others = map(Folder.open, config.results, paths)
    summary = differences(baseline, others)
    verdicts = pd.DataFrame(
        {"baseline": baseline.name, "results": name, "effect": verdict(list(rows["effect"]))}
        for name, rows in summary.groupby("results", sort=False)
    )
    unmatched = [
        f"{other.name} has {left} rows with no like in {baseline.name}, which are left out"
        for other in others
        if (left := len(other.cells) - (summary["results"] == other.name).sum()) > 0
    ]
    tables = {"summary": summary, "verdicts": verdicts}
    if (task := load_results(paths[0]).tables.get("task")) is not None:
        tables["task"] = task
    if caveats := [
        {"results": folder.name, "reason": reason}
        for folder in (baseline, *others)
        for reason in (*folder.untried, *folder.understated)
    ]:
        tables["understated"] = pd.DataFrame(caveats)
    results = Results(tables, tuple(unmatched))
    if out is not None:
        folder, run = Path(out).expanduser(), {"command": "compare"}
        flags = {"results": tuple(each.resolve() for each in paths)}
        with claimed(folder, run, flags, resumable=False):
            save_results(folder, results, "compare", data=[], run=run)
            if config.report:
                write_report(folder, results)
    return results
