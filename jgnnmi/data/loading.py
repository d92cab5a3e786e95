"""A graph from its name or its folder."""

import os
from pathlib import Path

import pooch

from jgnnmi.data.catalog import SOURCES, Source
from jgnnmi.data.download import data_root, fetch_missing
from jgnnmi.data.geom_gcn import NODES_FILE, read_geom_gcn
from jgnnmi.data.graph import Graph, fingerprint, with_flags
from jgnnmi.data.planetoid import read_planetoid
from jgnnmi.data.synthetic import generate
from jgnnmi.errors import InputError, known_name


def load(
    dataset: str | os.PathLike[str] = "demo", data_dir: str | os.PathLike[str] | None = None
) -> Graph:
    """Loads a graph.

    Args:
        dataset: `demo`, the name of a public set, or a folder in Planetoid's or Geom-GCN's layout.
            A name wins over a folder of that name; write `./cora` for the folder.
        data_dir: Where named sets lie, a folder each, and where missing ones are downloaded to.
            By default `JGNNMI_DATA_DIR`, or else the user's cache.

    Raises:
        InputError: The name is unknown, or the files are missing, damaged or not that set's.
    """
    try:
        return _load(dataset, data_dir)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error


def _load(dataset: str | os.PathLike[str], data_dir: str | os.PathLike[str] | None) -> Graph:
    try:
        name = known_name("dataset", dataset, ["demo", *SOURCES])
    except InputError:
        folder = Path(dataset).expanduser().resolve()
        if not dataset or not folder.is_dir():
            raise
        return with_flags(_read_folder(folder), dataset=folder)
    if name == "demo":
        return generate()
    root = data_root(data_dir)
    graph = _read_named(name, SOURCES[name], root)
    return with_flags(graph, dataset=name, data_dir=data_dir and root.resolve())


def _read_named(name: str, source: Source, root: Path) -> Graph:
    folder = root / name
    fetch_missing(folder, source.base_url, source.checksums)
    graph = source.read(folder, name)
    changed = [
        file
        for file, checksum in source.checksums.items()
        if pooch.file_hash(str(folder / file)) != checksum
    ]
    # Other line ends, say, change a file and not the graph. Anything more must not pass for it.
    if changed and fingerprint(graph) != source.fingerprint:
        raise InputError(
            f"{folder} does not hold the published {name}: wrong checksum for {', '.join(changed)}."
            f" Remove that to download it again, or load the graph as it is with --dataset={folder}"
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
