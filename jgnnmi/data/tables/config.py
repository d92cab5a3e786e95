"""The options for reading a user's tables."""

from collections.abc import Iterable
from typing import Any

from jgnnmi.data.schema import schema_text
from jgnnmi.data.tables import feature_files, node_table
from jgnnmi.data.tables.dates import DATE_ORDERS
from jgnnmi.data.tables.workbooks import SHEET_ROLES
from jgnnmi.data.text import encoding_option
from jgnnmi.errors import InputError, known_name
from jgnnmi.options import Options, one_of, option, several, switch, whole

EDGE_WEIGHTS = ("keep_zeros", "drop_zeros", "ignore")


def _column(_: str, value: Any) -> str:
    return str(value).strip()


def _names(name: str, given: Any) -> tuple[str, ...]:
    """Parses a list of names.

    It splits at every comma, and `rejoined` mends names that hold one.
    """
    values = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    parts = (part.strip() for value in values for part in str(value).split(","))
    if not (names := tuple(filter(None, parts))):
        raise InputError(f"{name} needs at least one value")
    return names


def _sheet(name: str, value: Any) -> str:
    role, _, title = str(value).partition(":")
    if not title.strip():
        raise InputError(f"{name} must be such as nodes:People,edges:Links, not {value!r}")
    return f"{known_name('table', role, SHEET_ROLES)}:{title.strip()}"


class TableConfig(Options):
    """How to read the tables. A column is given by its name or, without a header, its number."""

    id_column: str | None = option(None, _column, "the node table's ids (default: id, or the like)")
    label_column: str | None = option(None, _column, "its labels (default: label, or the like)")
    ignore_columns: tuple[str, ...] | None = option(None, _names, "not features")
    categorical_columns: tuple[str, ...] | None = option(
        None, _names, "one-hot encoded, though they look like numbers or free text"
    )
    feature_order: str | None = option(
        None,
        one_of("feature order", feature_files.FEATURE_ORDERS),
        "whether rows without ids, as in a matrix, follow the node table or the ids: table or id",
    )
    degree_features: bool = option(False, switch, "add features made of degrees; they expose edges")
    schema: Any = option(
        None, schema_text, "a JSON file of the public classes, categories and ranges, for a release"
    )
    encoding: str | None = encoding_option()
    no_label: tuple[str, ...] | None = option(
        None, _names, "values that mean no label, such as unknown"
    )
    unlabelled: bool = option(False, switch, "the node table may have no column of labels")
    date_order: str | None = option(
        None,
        one_of("date order", DATE_ORDERS),
        "for dates such as 01/02/2024: dmy or mdy; ymd for 24-02-01 and 20240201",
    )
    split_column: str | None = option(None, _column, "says train, validation or test for each node")
    directed: bool = option(
        False, switch, "your own functions get each edge one way, as it is given"
    )
    numeric_columns: tuple[str, ...] | None = option(
        None, _names, "kept as numbers, though they look like ids, codes, dates or a split"
    )
    row_ids: int | None = option(
        None, whole(0, 1), "the node table has no ids, and edges count its rows from this: 0 or 1"
    )
    numeric_labels: bool = option(False, switch, "the labels are numbers, for node_regression")
    literal_labels: bool = option(False, switch, "labels such as -1, unknown and 2.5 are classes")
    spellings: str | None = option(
        None,
        one_of("treatment of spellings", node_table.SPELLINGS),
        "for classes or categories such as Paris and paris: merge or apart",
    )
    first_year: int | None = option(
        None, whole(1700, 2100), "years of two digits lie in the hundred years from this one"
    )
    keep_all_nodes: bool = option(False, switch, "rows that look like totals or comments are nodes")
    edge_columns: tuple[str, ...] | None = option(
        None, _names, "the edge table's source and target (default: so named, or the like)"
    )
    edge_header: bool | None = option(
        None, switch, "whether an edge table's first row, such as 0,1, is a header: true or false"
    )
    edge_weights: str | None = option(
        None,
        one_of("treatment of weights", EDGE_WEIGHTS),
        "for rows of weight 0, keep_zeros or drop_zeros; ignore reads no weights",
    )
    sheets: tuple[str, ...] | None = option(
        None, several(_sheet), "a workbook's sheets, such as nodes:People,edges:Links"
    )
