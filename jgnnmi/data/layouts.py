"""Recognises a published layout in a folder or a file."""

from pathlib import Path

from jgnnmi.data.graph import Graph
from jgnnmi.data.published import archives
from jgnnmi.data.published.geom_gcn import NODES_FILE, read_geom_gcn
from jgnnmi.data.published.planetoid import read_planetoid
from jgnnmi.data.published.tu import INDICATOR, read_tu
from jgnnmi.data.tables.config import TableConfig
from jgnnmi.data.tables.interaction_table import InteractionConfig, read_interactions
from jgnnmi.data.tables.own_tables import load_tables
from jgnnmi.errors import InputError

WHOLE_GRAPHS = (".graphml", ".gml", ".xlsx")  # one file holds both tables

_RATINGS = "ratings.csv"
_MARKS = (
    NODES_FILE,
    "ind.*.graph",
    "*.content",
    "*.mat",
    "edge.csv.gz",
    "*.npz",
    "*.graphml",
    "*.gml",
    f"*{INDICATOR}",
    _RATINGS,
)
_LAYOUTS = (
    f"Planetoid's ind.NAME.*, Geom-GCN's {NODES_FILE}, LINQS's NAME.content and NAME.cites, a "
    "gnn-benchmark or heterophilous-graphs .npz, a Facebook100 .mat, GraphML, GML, OGB's "
    f"raw/*.csv.gz, TU's NAME{INDICATOR}, or MovieLens's {_RATINGS}"
)


def main_file(path: Path) -> Path:
    """Returns the file that identifies the layout. PyTorch Geometric and OGB keep it under raw/."""
    if path.is_file():
        if any(map(path.match, (*_MARKS, "*.cites", "*.xlsx"))):
            return path
        raise InputError(f"{path} is none of {_LAYOUTS}; give tables as --edges and --nodes")
    matches = (
        [file for file in folder.glob(mark) if file.name != archives.REDDIT_FILES[1]]
        for folder in (path, path / "raw")
        for mark in _MARKS
    )
    found = next(filter(None, matches), [])
    if len(found) > 1:
        names = ", ".join(sorted(file.name for file in found)[:8])
        raise InputError(f"{path} must hold one graph, and has {names}; give the path of one")
    if not found:
        raise InputError(
            f"{path} must hold one graph, as {_LAYOUTS}; give tables as --edges and --nodes"
        )
    return found[0]


def read_layout(file: Path, schema: str | None = None) -> Graph:
    folder = file.parent
    name = (folder.parent if folder.name == "raw" else folder).name
    if file.name == NODES_FILE:
        return read_geom_gcn(folder, name)
    if file.name == "edge.csv.gz":
        return archives.read_ogb_files(folder, name)
    if file.name == archives.REDDIT_FILES[0]:
        return archives.read_reddit(folder, name)
    if file.name.endswith(INDICATOR):
        return read_tu(folder, file.name.removesuffix(INDICATOR))
    if file.name == _RATINGS:
        return read_interactions(file, InteractionConfig(), name)
    if file.suffix == ".graph":
        return read_planetoid(folder, file.stem.removeprefix("ind."))
    if file.suffix == ".mat":
        return archives.read_facebook100(folder, file.stem)
    if file.suffix == ".npz":
        return archives.read_npz(file, file.stem)
    config = TableConfig(schema=schema)
    if file.suffix in WHOLE_GRAPHS:
        return load_tables(file, file, config=config)
    return load_tables(file.with_suffix(".cites"), file.with_suffix(".content"), config=config)
