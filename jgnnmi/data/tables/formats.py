"""Files that another library reads: Parquet, workbooks, GraphML and Matrix Market."""

import contextlib
import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import scipy

from jgnnmi.data.limits import check_size
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.text import longest_text, read_text
from jgnnmi.errors import InputError
from jgnnmi.memory import check_room

NODE = "(node)"  # the column of ids, for a graph whose nodes may have an attribute named id

_LARGEST_WORKBOOK, _MOST_CELLS, _MOST_ROWS = 500_000_000, 20_000_000, 2**20


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged file can raise nearly anything
        raise InputError(f"cannot read {path}: {error}") from error


def kind_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet  # each of these libraries is slow to import

    with reading(path):
        facts = pyarrow.parquet.read_metadata(path)
        check_room(4.0 * facts.num_rows * facts.num_columns, "its rows")
        return pd.read_parquet(path)


def sheet_as_text(path: Path, what: str, notes: LoadingNotes) -> str:
    """The sheet named `what`, or else the first, as CSV. A formula gives its saved value."""
    import openpyxl

    text, cells, limit = io.StringIO(), 0, min(_LARGEST_WORKBOOK, longest_text())
    with reading(path), path.open("rb") as file:
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > limit:
            raise InputError(f"it unpacks to over the limit of {limit / 1e6:,.0f} MB")
        with warnings.catch_warnings(action="ignore"):  # of styles, which are not read
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        named = [sheet for sheet in sheets if sheet.title.strip().casefold() == what]
        sheet, writer = (named or sheets)[0], csv.writer(text, lineterminator="\n")
        sheet.reset_dimensions()  # a file may claim any
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            writer.writerow(int(c) if isinstance(c, float) and c % 1 == 0 else c for c in row)
            if (
                (cells := cells + len(row)) > _MOST_CELLS
                or number > _MOST_ROWS
                or text.tell() > limit
            ):
                raise InputError(f"it is over the limits of {_MOST_CELLS:,} cells and their text")
    if len(sheets) > 1 and not named:
        notes.warn(f"{path}: read the sheet {sheet.title!r}, since none is named {what}")
    return text.getvalue()


def read_graphml(path: Path, what: str) -> pd.DataFrame:
    import networkx

    with reading(path), warnings.catch_warnings(action="ignore"):
        check_room(10.0 * path.stat().st_size, "its tree")
        graph = networkx.read_graphml(path)
        usual = graph.graph["node_default"]
        if what == "edges":
            return networkx_edges(graph)
        rows = ({NODE: node, **usual, **facts} for node, facts in graph.nodes(data=True))
        # Sorted, or the first node's attributes would decide the order.
        return pd.DataFrame(rows).set_index(NODE).sort_index(axis=1)


def networkx_edges(graph: Any) -> pd.DataFrame:
    rows = [(str(u), str(v), facts.get("weight")) for u, v, facts in graph.edges(data=True)]
    edges = pd.DataFrame(rows, columns=["source", "target", "weight"])
    return edges.fillna({"weight": 1}) if edges["weight"].notna().any() else edges.iloc[:, :2]


def read_matrix_market(path: Path) -> Any:
    # SciPy's reader crashes the process on a last line that is cut off.
    content = (read_text(path) + "\n").encode()
    with reading(path):
        rows, columns, entries, *_ = scipy.io.mminfo(io.BytesIO(content))
        check_size("it", nodes=max(rows, columns))
        if entries > len(content):
            raise InputError(f"it claims {entries:,} entries, and is smaller")
        return scipy.io.mmread(io.BytesIO(content))
