"""Shadows that are trained on a batch queue: their members go out as lists, and outputs come in."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from jgnnmi.attacks.protocol import Attack, Shadow
from jgnnmi.data.graph import fingerprint, node_ids
from jgnnmi.data.tables.members import member_mask
from jgnnmi.engine.draws import sampling_like
from jgnnmi.errors import InputError, listed
from jgnnmi.results.files import check_version, reading, write_atomically
from jgnnmi.results.tables import Results
from jgnnmi.supplied.base import Supplied
from jgnnmi.supplied.config import AuditConfig

FORMAT_VERSION = 1
DESCRIPTION = "shadows.json"

_MEMBERS = ".members.txt"


def write_lists(folder: Path, model: Supplied, config: AuditConfig) -> Results:
    """More shadows add lists. None is ever changed, since a job may have read it."""
    graph, held_out = model.task.examples, model.groups.validation
    sampling = sampling_like(model.scored.examples, config, config.samplers, model.groups.members)
    lists = {}
    for index in range(config.shadows or Attack.usual_shadows):
        members = sampling.draw("shadow", index).members
        ids = node_ids(graph)[members if held_out is None else members & ~held_out]
        text = pd.Series(ids).to_csv(index=False, header=False, lineterminator="\n")
        lists[folder / f"shadow_{index:03}{_MEMBERS}"] = text.encode()
    if (folder / DESCRIPTION).exists():
        _check_graph(folder, model)
    if other := [
        file for file, text in lists.items() if file.exists() and file.read_bytes() != text
    ]:
        raise InputError(f"{other[0]} is from another audit, and is never overwritten")
    description = {"format_version": FORMAT_VERSION, "data_sha256": fingerprint(graph)}
    for file, text in {folder / DESCRIPTION: json.dumps(description).encode(), **lists}.items():
        write_atomically(file, text)
    table = pd.DataFrame(
        {"members": map(str, lists), "outputs": [f"{_stem(f)}.npy" for f in lists]}
    )
    note = (
        "train a model on each list, as yours was trained, and save its outputs for every node "
        f"under that name, or as a table; then audit with read_shadows={folder}"
    )
    return Results({"summary": table}, (note,))


def read_outputs(folder: Path, model: Supplied, config: AuditConfig) -> list[Shadow]:
    """As many as the config's `shadows`, or all that have a list."""
    count = config.shadows
    _check_graph(folder, model)
    lists = sorted(folder.glob(f"shadow_*{_MEMBERS}"), key=lambda file: (len(file.name), file))
    if len(lists := lists[:count]) < (count or 2):
        raise InputError(f"{folder} has {len(lists)} lists of members, and {count or 2} are needed")
    found = {file: list(folder.glob(f"{_stem(file).name}.*")) for file in lists}
    if several := next((files for files in found.values() if len(files) > 1), None):
        raise InputError(f"{' and '.join(map(str, sorted(several)))} are for one shadow; keep one")
    if missing := [f"{_stem(file).name}.npy" for file, files in found.items() if not files]:
        raise InputError(
            f"{folder} lacks {listed(missing, 4)}; wait for those jobs, or delete their lists"
        )

    def shadow(members: np.ndarray, outputs: Path) -> Shadow:
        query = model.reader.query_of(members, model.edge_access)
        return Shadow(model.reader.outputs(outputs, query, str(outputs)), members)

    return [shadow(member_mask(model.task.examples, file), own) for file, (own,) in found.items()]


def _stem(members: Path) -> Path:
    return members.with_name(members.name.removesuffix(_MEMBERS) + ".outputs")


def _check_graph(folder: Path, model: Supplied) -> None:
    with reading(folder / DESCRIPTION, "; write_shadows makes it"):
        description = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8-sig"))
        check_version(description["format_version"], FORMAT_VERSION)
        is_same = description["data_sha256"] == fingerprint(model.task.graph)
    if not is_same:
        raise InputError(f"the shadows in {folder} are for other data; give another folder")
