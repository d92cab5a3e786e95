"""Writes a results folder's figures, its tables for papers, and its page."""

import base64
import functools
import importlib.resources
import inspect
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2

from jgnnmi.cores import side_by_side
from jgnnmi.errors import InputError
from jgnnmi.report.cautions import caution_findings
from jgnnmi.report.contents import ACROSS_DATASETS, FIGURES, LEADING, TABLES, contents_of
from jgnnmi.report.export import cell_text, filled_columns, numeric_columns, to_latex, to_markdown
from jgnnmi.report.guarantee_findings import limits_of
from jgnnmi.report.layout import WIDTH, render
from jgnnmi.report.selection import NothingToDrawError
from jgnnmi.report.terms import Explainer
from jgnnmi.report.wording import column_name, rounded_down
from jgnnmi.results.files import write_atomically
from jgnnmi.results.folder import FLAGS, load_results, read_manifest
from jgnnmi.results.run_lock import sole_writer
from jgnnmi.results.tables import Results
from jgnnmi.results.variants import labelled, setting_columns

PAGE = "report.html"

_MOST_ROWS = 300


def redraw(folder: str | os.PathLike[str]) -> Path:
    """Draws `figures/`, `tables/` and `report.html` from a results folder's tables alone.

    Returns the page's path.
    """
    folder = Path(folder).expanduser()
    results = load_results(folder)
    with sole_writer(folder):
        try:
            write_report(folder, results)
        except (KeyError, IndexError) as error:
            raise InputError(f"cannot draw {folder}: its tables lack {error}") from error
    return folder / PAGE


def write_report(folder: Path, results: Results) -> None:
    """The page goes last, so a folder that has one has its figures too."""
    results = labelled(results)  # once, for all figures and findings
    manifest, summary = read_manifest(folder), results.summary
    contents = contents_of(manifest["command"], results)
    datasets = list(dict.fromkeys(summary.get("dataset", ())))
    guarantees = results.tables.get("guarantees")
    versions = {**manifest["versions"], "device": manifest["device"]["kind"]}
    flags = folder / FLAGS
    figures = list(_figures(folder, results, datasets)) if contents.has_figures else []
    details = list(contents.details(results))
    leading = [figure for figure in figures if figure["name"] in LEADING][:1] if details else []
    template = importlib.resources.files("jgnnmi.report").joinpath("page.html").read_text("utf-8")
    page = (
        jinja2.Environment(autoescape=True)
        .from_string(template)
        .render(
            title=f"{contents.title}: {', '.join(datasets)}" if datasets else contents.title,
            synthetic=any(summary.get("synthetic", ())),
            explain=Explainer(contents.terms),
            findings=[*caution_findings(results), *contents.findings(results)],
            details=details,
            leading=leading,
            notes=results.notes,
            figures=[figure for figure in figures if figure not in leading],
            tables=list(_tables(folder, results)),
            not_covered=[] if guarantees is None else limits_of(guarantees),
            graphs=manifest["data"],
            flags=flags.read_text("utf-8-sig", "replace") if flags.exists() else "",
            versions=", ".join(f"{name} {version}" for name, version in versions.items()),
        )
    )
    write_atomically(folder / PAGE, page.encode())


def _figures(folder: Path, results: Results, datasets: list[str]) -> Iterator[dict[str, Any]]:
    apart = {name: _only(results, name) for name in datasets} if len(datasets) > 1 else {}
    tasks = [
        functools.partial(_figure, folder, heading, dataset, part)
        for heading, plot in FIGURES.items()
        for dataset, part in (
            apart if apart and plot not in ACROSS_DATASETS else {"": results}
        ).items()
    ]
    # The last figures are the slowest, so they start first and no core is left waiting.
    return filter(None, reversed(side_by_side(tasks[::-1])))


def _figure(folder: Path, heading: str, dataset: str, results: Results) -> dict[str, Any] | None:
    plot = FIGURES[heading]
    try:
        figure: Any = plot(results)
    except NothingToDrawError:
        return None
    if figure.blank:
        return None
    name = plot.__name__.removeprefix("plot_") + re.sub(r"\W", "_", dataset and f"_{dataset}")
    drawn = render(figure)
    write_atomically(folder / "figures" / f"{name}.png", drawn.png)
    write_atomically(folder / "figures" / f"{name}.pdf", drawn.pdf)
    tiles = [(text, base64.b64encode(png).decode()) for text, png in drawn.tiles]
    panels = len(figure.axes)
    left_out = f" {figure.left_out} more panels are left out." if figure.left_out else ""
    caption = " ".join((inspect.getdoc(plot) or "").split())
    if not figure.has_intervals:
        caption = re.sub(r",? with 95% intervals[^.]*", "", caption)
    return {
        "name": name,
        "heading": f"{heading}: {dataset}" if dataset else heading,
        "caption": caption + left_out,
        "columns": round(figure.get_figwidth() / WIDTH),
        "parts": [tiles[:-panels], tiles[-panels:]],
    }


def _only(results: Results, dataset: str) -> Results:
    tables = results.tables.items()
    return Results(
        {name: t[t["dataset"] == dataset] if "dataset" in t else t for name, t in tables}
    )


def _tables(folder: Path, results: Results) -> Iterator[dict[str, Any]]:
    for name, (heading, wanted) in TABLES.items():
        if name not in results.tables:
            continue
        place = wanted.index("variant")
        wanted = [*wanted[:place], *setting_columns(results), *wanted[place + 1 :]]
        table = filled_columns(results.tables[name].filter(wanted)).reset_index(drop=True)
        if "epsilon_lower" in table:
            table = table.assign(epsilon_lower=table["epsilon_lower"].map(rounded_down))
        write_atomically(folder / "tables" / f"{name}.tex", to_latex(table).encode())
        write_atomically(folder / "tables" / f"{name}.md", to_markdown(table).encode())
        shared = [
            c for c in table.columns[:-1] if len(table) > 1 and table[c].nunique(dropna=False) == 1
        ]
        shown = table.drop(columns=shared).head(_MOST_ROWS)
        yield {
            "name": name,
            "heading": heading,
            "shared": ", ".join(f"{column_name(c)} {cell_text(table[c].iloc[0])}" for c in shared),
            "columns": list(map(column_name, shown.columns)),
            "numeric": numeric_columns(shown),
            "rows": [list(map(cell_text, row)) for row in shown.itertuples(index=False)],
            "cut": len(table) > len(shown),
        }
