"""A graph from its name or its folder."""

import os
import re
from pathlib import Path

import pooch

from jgnnmi.data.catalog import FACEBOOK, SOURCES, Source, school_source
from jgnnmi.data.download import data_root, fetch_missing
from jgnnmi.data.filtering import keep_large_classes
from jgnnmi.data.geom_gcn import NODES_FILE, read_geom_gcn
from jgnnmi.data.graph import Graph, fingerprint, with_flags
from jgnnmi.data.planetoid import read_planetoid
from jgnnmi.data.synthetic import generate
from jgnnmi.errors import InputError, known_name
from jgnnmi.options import whole


def load(
    dataset: str | os.PathLike[str] = "demo",
    data_dir: str | os.PathLike[str] | None = None,
    *,
    min_class_size: int | None = None,
) -> Graph:
    """Loads a graph.

    Args:
        dataset: `demo`, the name of a public set, or a folder in Planetoid's or Geom-GCN's layout.
            A name wins over a folder of that name; write `./cora` for the folder.
        data_dir: Where named sets lie, a folder each, and where missing ones are downloaded to.
            By default `JGNNMI_DATA_DIR`, or else the user's cache.
        min_class_size: For the sets that the GAP paper prepares, the smallest class that is kept.

    Raises:
        InputError: The name is unknown, or the files are missing, damaged or not that set's.
    """
    name, source = _look_up(os.fspath(dataset))
    if min_class_size is not None and not (source and source.min_class_size):
        raise InputError(f"min_class_size is for {FACEBOOK}NAME, reddit and ogbn-products only")
    if name == "demo":
        return generate()
    try:
        if source is None:
            return with_flags(_read_folder(Path(name)), dataset=name)
        root = data_root(data_dir)
        graph = _read_named(name, source, root)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
    if source.min_class_size:
        minimum = source.min_class_size if min_class_size is None else min_class_size
        graph = keep_large_classes(graph, whole(1)("min_class_size", minimum))
    data_dir = data_dir and root.resolve()
    return with_flags(graph, dataset=name, data_dir=data_dir, min_class_size=min_class_size)


def _look_up(dataset: str) -> tuple[str, Source | None]:
    """A set's name and source, or else `demo` or a folder's whole path."""
    try:
        name = known_name("dataset", dataset, ["demo", *SOURCES])
        return name, SOURCES.get(name)
    except InputError:
        if school := re.fullmatch(FACEBOOK + r"([\w ]+)", dataset, re.IGNORECASE):
            return FACEBOOK + school[1], school_source(school[1])
        folder = Path(dataset).expanduser().resolve()
        if not dataset or not folder.is_dir():
            raise
        return str(folder), None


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


def _read_folder(folder: Path) -> Graph:
    if (folder / NODES_FILE).exists():
        return read_geom_gcn(folder, folder.name)
    graph_files = list(folder.glob("ind.*.graph"))
    if len(graph_files) != 1:
        raise InputError(
            f"{folder} must hold one graph: Planetoid's ind.NAME.* or Geom-GCN's {NODES_FILE}"
        )
    return read_planetoid(folder, graph_files[0].stem.removeprefix("ind."))
