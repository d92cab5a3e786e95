"""The results folder: CSV tables, the flags that repeat the run, and a manifest."""

import codecs
import hashlib
import importlib.metadata
import json
import os
import platform
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from jgnnmi._cpu.switch import kernels_on
from jgnnmi.errors import InputError
from jgnnmi.results.files import check_version, reading, write_atomically
from jgnnmi.results.tables import Results
from jgnnmi.version import __version__

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
FLAGS = "run.flags"
UNFINISHED = "unfinished"
SHADOWS = "shadows"

_LIBRARIES = (
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "jraph",
    "numpy",
    "scipy",
    "scikit-learn",
    "pandas",
    "dp-accounting",
)
# A spreadsheet runs text that starts like a formula; a leading apostrophe keeps it text.
_NEEDS_APOSTROPHE = re.compile(r"^(?=[=+\-@\t\r'])")


def save_results(folder: Path, results: Results, command: str, **facts: Any) -> None:
    """The manifest goes last, so a folder that has one is whole."""
    digests = {}
    for name, table in results.tables.items():
        escaped = _map_text(table, lambda text: _NEEDS_APOSTROPHE.sub("'", text))
        content = escaped.to_csv(index=False, lineterminator="\n").encode()
        write_atomically(folder / f"{name}.csv", content)
        digests[name] = _digest(content)
    manifest = {
        "format_version": FORMAT_VERSION,
        "command": command,
        **facts,
        "notes": results.notes,
        "device": {
            "platform": jax.default_backend(),
            "kind": jax.devices()[0].device_kind,
            "count": jax.device_count(),
            "processes": jax.process_count(),
            "kernels": kernels_on(),
        },
        "versions": {"jgnnmi": __version__, "python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "tables": {name: _column_types(table) for name, table in results.tables.items()},
        "sha256": digests,
    }
    write_atomically(folder / MANIFEST, (json.dumps(manifest, indent=2) + "\n").encode())


def read_manifest(folder: Path) -> Any:
    return json.loads((folder / MANIFEST).read_text(encoding="utf-8"))


def load_results(folder: str | os.PathLike[str]) -> Results:
    """Opens a results folder that this or an earlier release wrote."""
    folder = Path(folder).expanduser()
    if (folder / UNFINISHED).is_dir() and not (folder / MANIFEST).exists():
        raise InputError(f"{folder} is not finished; run its command again with this --out")
    with reading(f"{folder} as a results folder"):
        manifest = read_manifest(folder)
        check_version(manifest["format_version"], FORMAT_VERSION)
        tables = {name: _whole_table(folder, name, manifest) for name in manifest["tables"]}
        return Results(tables, tuple(manifest["notes"]))


def _whole_table(folder: Path, name: str, manifest: Any) -> pd.DataFrame:
    path, checked = folder / Path(f"{name}.csv").name, manifest["format_version"] > 1
    if checked and _digest(path.read_bytes()) != manifest["sha256"][name]:
        raise ValueError(f"{path.name} is damaged, or was changed after it was saved")
    table = _read_table(path, manifest["tables"][name])
    if table.empty and not checked:  # format 1 has no checksums, and no empty table
        raise ValueError(f"{path.name} is damaged: it has no rows")
    return table


def _digest(content: bytes) -> str:
    """Ignores line ends and a byte-order mark, which git and editors may change in a copy."""
    lines = content.removeprefix(codecs.BOM_UTF8).replace(b"\r", b"").rstrip(b"\n")
    return hashlib.sha256(lines).hexdigest()


def _read_table(path: Path, types: dict[str, Any]) -> pd.DataFrame:
    # Python's own parser gives back every bit of a float, and that of pandas before 3.1 does not.
    floats = {column: kind for column, kind in types.items() if kind.startswith("float")}
    table = pd.read_csv(
        path,
        dtype=types | dict.fromkeys(floats, object),
        usecols=list(types),
        keep_default_na=False,
        na_values={column: [""] for column, kind in types.items() if kind != "str"},
    )
    return _map_text(table.astype(floats), lambda text: text.removeprefix("'"))


def _column_types(table: pd.DataFrame) -> dict[str, str]:
    return {
        str(column): str(dtype) if pd.api.types.is_numeric_dtype(dtype) else "str"
        for column, dtype in table.dtypes.items()
    }


def _map_text(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    text = [column for column, kind in _column_types(table).items() if kind == "str"]
    return table.assign(**{column: _map_distinct(table[column], change) for column in text})


def _map_distinct(column: pd.Series, change: Callable[[str], str]) -> pd.Series:
    changed = {text: change(text) for text in column.unique()}
    return column if all(old == new for old, new in changed.items()) else column.map(changed)
