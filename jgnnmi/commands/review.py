"""`review`: one page and one JSON file about some results folders, which may be handed over."""

import json
import os
from pathlib import Path
from typing import Any

import pandas as pd

from jgnnmi.engine.configs import Gates
from jgnnmi.engine.gates import gate_table
from jgnnmi.errors import InputError
from jgnnmi.methods.unlearning import RETRAIN
from jgnnmi.options import option, path, several
from jgnnmi.report.review_facts import folder_facts, gates_of
from jgnnmi.report.review_page import page_of, review_of
from jgnnmi.results.files import reading, write_atomically
from jgnnmi.results.folder import load_results, read_manifest
from jgnnmi.results.tables import Results

PAGE, DATA = "review.html", "review.json"


class ReviewConfig(Gates):
    """Any gates are judged on each folder of `study`, `audit` and `deletion`, beside its own."""

    results: tuple[str, ...] | None = option(None, several(path), "results folders of any command")


def review(config: ReviewConfig, *, out: str | os.PathLike[str]) -> Results:
    """Writes `review.html` and `review.json`, with no id, hash, note or figure for under ten.

    `summary` has a row for each test, and `gates` one for each gate, even one that it withholds.

    Args:
        config: The folders.
        out: A folder that is new, or holds only an earlier review, which is replaced.

    Examples:
        >>> members = np.arange(400) % 2 == 0
        >>> scores = np.random.default_rng(0).normal(size=400) + members
        >>> _ = jgnnmi.audit_scores(members, scores, jgnnmi.AuditConfig(report=False), out="found")
        >>> review(ReviewConfig(results="found"), out="handed").summary["kind"].tolist()
        ['membership inference']
    """
    if not config.results:
        raise InputError("name the folders, as in --results=audit,deletion")
    folder = Path(out).expanduser()
    if folder.is_file() or (folder.exists() and {f.name for f in folder.iterdir()} - {PAGE, DATA}):
        raise InputError(
            f"{folder} holds other files, which must not be handed over; give a new one"
        )
    facts, judged, is_judged = [], list[dict[str, Any]](), False
    for each in (Path(name).expanduser() for name in config.results):
        results, manifest = load_results(each), read_manifest(each)
        with reading(f"{each} for a review"):
            gates = _gates(results, manifest["command"], config)
            is_judged |= bool(gates)
            results = Results({**results.tables, **gates}, results.notes)
            facts.append(folder_facts(results, manifest))
            judged += [{"run": len(facts)} | gate for gate in gates_of(results)]
    if config.limits() and not is_judged:
        raise InputError("a gate needs a folder of study, audit or deletion to judge")
    whole = review_of(facts)
    write_atomically(
        folder / DATA, (json.dumps(whole, indent=2, allow_nan=False) + "\n").encode(), shared=True
    )
    write_atomically(folder / PAGE, page_of(whole).encode(), shared=True)
    tests = [
        {"run": at, "kind": test["kind"], "model": test["model"]["name"]}
        for at, own in enumerate(facts, 1)
        for test in own["tests"]
    ]
    verdicts = {"gates": pd.DataFrame(judged)} if judged else {}
    return Results({"summary": pd.DataFrame(tests)} | verdicts)


def _gates(results: Results, command: str, config: ReviewConfig) -> dict[str, pd.DataFrame]:
    if not config.limits() or command not in ("study", "audit", "deletion"):
        return {}
    summary = results.summary
    if command == "deletion" and summary["unlearning"].nunique() > 1:
        summary = summary[summary["unlearning"] != RETRAIN]
    new = gate_table({**results.tables, "summary": summary}, config.limits())["gates"]
    return {"gates": pd.concat([results.tables.get("gates"), new], ignore_index=True)}
