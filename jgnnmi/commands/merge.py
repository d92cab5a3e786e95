"""`merge_results`: several results as one, with a report whose figures tell their cells apart."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from jgnnmi.data.graph import is_path
from jgnnmi.errors import InputError
from jgnnmi.report.page import write_report
from jgnnmi.results.folder import load_results, save_results
from jgnnmi.results.merge import kind_of, merged
from jgnnmi.results.run_lock import claimed
from jgnnmi.results.tables import Results

Source = Results | str | os.PathLike[str]


def merge_results(
    results: Iterable[Source] | Mapping[str, Source], *, out: str | os.PathLike[str] | None = None
) -> Results:
    """Stacks the tables of several runs of one command. Nothing is averaged across them.

    Each row gets a `source`, and a setting that differs between the runs becomes a column.

    Args:
        results: `Results` or results folders. A mapping names the sources; else they are numbered.
        out: A new folder for the tables and their report.
    """
    if isinstance(results, Results) or is_path(results):
        raise InputError("give the results to merge in a list or a dict")
    given = results.items() if isinstance(results, Mapping) else enumerate(results, 1)
    parts = {str(k): part if isinstance(part, Results) else load_results(part) for k, part in given}
    whole = merged(parts)
    if out is not None:
        folder, command = Path(out).expanduser(), kind_of(parts)
        run = {"command": f"a merge of {command}"}
        # No flag repeats a merge, and an empty list fails rather than run something else.
        with claimed(folder, run, {"models": ""}, resumable=False):
            save_results(folder, whole, command, data=[], run=run)
            write_report(folder, whole)
    return whole
