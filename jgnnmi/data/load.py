"""A graph from its name or its path."""

import os
import re
from pathlib import Path
from typing import Any

import pooch

from jgnnmi.data.graph import Graph, as_published, class_names, fingerprint, with_flags, with_schema
from jgnnmi.data.layouts import main_file, read_layout
from jgnnmi.data.published.catalog import (
    FACEBOOK,
    SMALLEST_SCHOOL_CLASS,
    SOURCES,
    Source,
    school_source,
)
from jgnnmi.data.published.class_filter import keep_large_classes
from jgnnmi.data.published.download import data_root, fetch_missing
from jgnnmi.data.schema import as_schema, schema_text
from jgnnmi.data.synthetic import generate
from jgnnmi.errors import InputError, known_name
from jgnnmi.options import whole


def load(
    dataset: str | os.PathLike[str] = "demo",
    data_dir: str | os.PathLike[str] | None = None,
    *,
    min_class_size: int | None = None,
    schema: Any = None,
) -> Graph:
    """Loads a graph.

    Args:
        dataset: `demo`, the name of a public set, or a folder or file in a published layout.
            A name wins over a path of that name; write `./cora` for the folder.
        data_dir: Where named sets lie, a folder each, and where missing ones are downloaded to.
            By default `JGNNMI_DATA_DIR`, or else the user's cache.
        min_class_size: The smallest class that is kept, in a path or a set that the GAP paper
            prepares.
        schema: For a path, a `Schema`, a mapping of its fields, or a JSON file of those.

    Raises:
        InputError: The name is unknown, or the files are missing, damaged or not that set's.

    Examples:
        >>> load("demo").num_classes
        5
    """
    root = data_root(data_dir)
    name, source = _look_up(os.fspath(dataset), root)
    if min_class_size is not None and (name == "demo" or (source and not source.min_class_size)):
        raise InputError(f"min_class_size is for {FACEBOOK}NAME, reddit, ogbn-products and paths")
    if schema is not None and (name == "demo" or source):
        raise InputError(f"a schema is for a graph of your own, and {name} is public already")
    schema = None if schema is None else schema_text("schema", schema)
    if name == "demo":
        return generate()
    try:
        if source is None:
            file = main_file(Path(name))
            graph = read_layout(file, schema)
            usual = SMALLEST_SCHOOL_CLASS if file.suffix == ".mat" else 0
        else:
            graph, usual = _read_named(name, source, root), source.min_class_size or 0
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
    if (min_class_size is not None or schema) and type(graph) is not Graph:
        raise InputError(f"min_class_size and schema are for classes of nodes, not {graph!r}")
    if min_class_size is not None or usual:
        minimum = usual if min_class_size is None else min_class_size
        graph = keep_large_classes(graph, whole(1)("min_class_size", minimum), source is None)
    if source or schema:
        with_schema(graph, as_schema(schema or {"classes": class_names(graph)}))
    data_dir = data_dir and root.resolve()
    flags = {"data_dir": data_dir, "min_class_size": min_class_size, "schema": schema}
    return with_flags(as_published(graph) if source else graph, dataset=name, **flags)


def is_present(dataset: str, data_dir: str | os.PathLike[str] | None) -> bool:
    """Whether a named set's files are all there."""
    name, source = _look_up(dataset, root := data_root(data_dir))
    folder = root / name.partition("/")[0]
    return source is not None and all((folder / file).exists() for file in source.checksums)


def _look_up(dataset: str, root: Path) -> tuple[str, Source | None]:
    """Returns a named set's name and source. `demo` and a path, made absolute, have no source."""
    try:
        name = known_name("dataset", dataset, ["demo", *SOURCES])
        return name, SOURCES.get(name)
    except InputError:
        if school := re.fullmatch(FACEBOOK + r"([\w ]+)", dataset, re.IGNORECASE):
            return FACEBOOK + school[1], school_source(school[1])
        paths = [Path(dataset).expanduser()]
        if not dataset.startswith("."):
            paths.append(root / dataset)
        if not dataset or not (found := list(filter(os.path.exists, paths))):
            raise
        return str(found[0].resolve()), None


def _read_named(name: str, source: Source, root: Path) -> Graph:
    folder = root / name.partition("/")[0]
    fetch_missing(folder, source)
    graph = source.read(folder, name)
    changed = [
        file
        for file, checksum in source.checksums.items()
        if checksum and pooch.file_hash(str(folder / file)) != checksum
    ]
    # Other line ends, say, change a file and not the graph. Anything more must not pass for it.
    if changed and fingerprint(graph) != source.fingerprint:
        raise InputError(
            f"{folder} does not hold the published {name}: wrong checksum for "
            f"{', '.join(changed)}. Move that away to download it again"
        )
    return graph
