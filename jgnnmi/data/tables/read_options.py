"""How a graph's tables were read. A saved model keeps it, so that new tables are read alike."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from jgnnmi.data.graph import Graph
from jgnnmi.data.tables.table import Table, plain
from jgnnmi.options import Options

Config = TypeVar("Config", bound=Options)

# A later table may lack these columns, or have them under a name that needs no option.
_OPTIONAL_COLUMNS = ("id_column", "label_column", "split_column")
_SOURCES_OF_IDS = {"id_column", "row_ids"}  # either one replaces the other


@dataclasses.dataclass(frozen=True)
class Reading:
    """How tables were read, in values that JSON can hold.

    Attributes:
        options: The fields of `TableConfig` that were given, with a schema's content.
        date_orders: Each date column's order, as inferred from its rows, which may be private.
    """

    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    date_orders: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, config: Options, date_orders: Mapping[str, str]) -> "Reading":
        options = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in _given(config).items()
            if name != "unlabelled" and not _numbers_columns(name, value)
        }
        return cls(options, dict(date_orders))

    @property
    def ignored(self) -> list[str]:
        return list(self.options.get("ignore_columns", ()))

    def filled_in(self, config: Config) -> Config:
        """Returns the config with these options as its defaults. Ignored columns are combined."""
        given, options = _given(config), dict(self.options)
        if given.keys() & _SOURCES_OF_IDS:
            options = {k: v for k, v in options.items() if k not in _SOURCES_OF_IDS}
        options |= given
        if not set(self.ignored) <= set(options.get("ignore_columns", ())):
            options["ignore_columns"] = [*self.ignored, *given["ignore_columns"]]
        return dataclasses.replace(config, **options)

    def fitted_to(self, table: Table, config: Config) -> Config:
        """As `filled_in`, but without the optional columns that this node table lacks."""
        options = {
            name: value
            for name, value in self.options.items()
            if name not in _OPTIONAL_COLUMNS or table.named([plain(value)])
        }
        return Reading(options).filled_in(config)

    def covers(self, earlier: "Reading") -> bool:
        """Whether reading the tables again with `earlier` filled in would change nothing."""
        return (
            earlier.options.keys() <= self.options.keys()
            and set(earlier.ignored) <= set(self.ignored)
            and earlier.date_orders.items() <= self.date_orders.items()
        )


@dataclasses.dataclass(frozen=True)
class Rereader:
    """Reads a graph's tables again as a saved model wants them, and says how they were read."""

    read: Callable[[Any], Graph]
    reading: Reading

    def __call__(self, wanted: Any) -> Graph:
        return self.read(wanted)


def reading_of(graph: Graph) -> Reading:
    """Returns how the graph's tables were read, which is empty if it did not come from tables."""
    return graph._rereader.reading if isinstance(graph._rereader, Rereader) else Reading()


def _given(config: Options) -> dict[str, Any]:
    values = ((field, getattr(config, field.name)) for field in dataclasses.fields(config))
    return {field.name: value for field, value in values if value != field.default}


def _numbers_columns(name: str, value: Any) -> bool:
    """Whether an option gives columns by number. Those are not saved: the next file may differ."""
    values = value if isinstance(value, tuple) else [value]
    return name.endswith(("_column", "_columns")) and all(str(v).isdecimal() for v in values)
