"""A model's private file: who it was trained on, its releases, and the cached answer of each."""

import contextlib
import dataclasses
import datetime
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np
import safetensors.numpy

from jgnnmi.data.graph import Graph, fingerprint
from jgnnmi.errors import error_for
from jgnnmi.results.files import OWNER_FILE, check_version, reading, write_atomically

FORMAT_VERSION = 3

_MARK = "PRIVATE: never share this file. It is outside the model's privacy guarantee."


class TrainingRecord(NamedTuple):
    """A training's split, for audits, and the names from its data that must stay private.

    Attributes:
        graph: The fingerprint of the graph as it was given.
        unlabelled: The same without its labels, which a query may lack.
    """

    members: np.ndarray
    validation: np.ndarray
    graph: str
    setting: str
    class_names: Sequence[str] | None
    feature_names: Sequence[str] | None
    date_orders: Mapping[str, str] | None = None
    unlabelled: str | None = None

    @property
    def facts(self) -> str:
        """As JSON. The last two fields are left out if None, as format 2's checksums expect."""
        later = [fact for fact in (self.date_orders, self.unlabelled) if fact is not None]
        return json.dumps([self.graph, self.setting, self.class_names, self.feature_names, *later])

    @property
    def split(self) -> np.ndarray:
        return np.array([self.members, self.validation], bool)


@dataclasses.dataclass(frozen=True, eq=False)
class Ledger:
    """`cache` has the newest logits for each graph, under a hash of all that the query read."""

    weights_digest: str
    releases: tuple[Mapping[str, Any], ...] = ()
    cache: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    training: TrainingRecord | None = None

    @property
    def charged(self) -> int:
        """The most releases that can have read one edge. The training always counts as one."""
        return 1 + sum(release["kind"] not in ("training", "disjoint") for release in self.releases)

    @property
    def gaps(self) -> list[str]:
        return [gap for release in self.releases for gap in release.get("gaps", ())]

    @property
    def digest(self) -> str:
        digest = hashlib.sha256(json.dumps([self.weights_digest, self.releases]).encode())
        for name, logits in sorted(self.cache.items()):
            digest.update(f"{name} {logits.shape} {logits.dtype}".encode() + logits.tobytes())
        if self.training:
            digest.update(self.training.facts.encode() + self.training.split.tobytes())
        return digest.hexdigest()

    def has(self, kind: str) -> bool:
        return any(release["kind"] == kind for release in self.releases)

    def has_seen(self, graph: Graph) -> bool:
        """Whether its features and edges were trained on or answered, with whichever labels."""
        seen = {release.get("unlabelled", release["graph"]) for release in self.releases}
        if self.training:  # a study's target lists no release of its training
            seen.add(self.training.unlabelled or self.training.graph)
        return not seen.isdisjoint([_key(graph, None), fingerprint(graph)])

    def logits_for(self, graph: Graph, known: np.ndarray | None = None) -> np.ndarray | None:
        """The cached answer. Without `known`, a model that reads labels gives the training's."""
        key = _key(graph, known)
        trained = (
            r for r in self.releases if r["kind"] == "training" and r.get("unlabelled") == key
        )
        return self.cache.get(next((release["graph"] for release in trained), key))

    def with_release(
        self,
        graph: Graph,
        logits: np.ndarray,
        kind: str,
        gaps: Sequence[str] = (),
        known: np.ndarray | None = None,
    ) -> "Ledger":
        """`kind` is training, overlapping or disjoint. `gaps` are as in a guarantee."""
        digest, now = _key(graph, known), datetime.datetime.now(datetime.UTC)
        release = {"kind": kind, "dataset": graph.name, "graph": digest, "time": now.isoformat()}
        release |= {} if known is None else {"unlabelled": _key(graph, None)}
        cache = {**self.cache, digest: np.ascontiguousarray(logits)}
        releases = (*self.releases, release | {"gaps": gaps})
        return dataclasses.replace(self, releases=releases, cache=cache)


def _key(graph: Graph, known: np.ndarray | None) -> str:
    digest = fingerprint(graph, labelled=False)
    if known is None:
        return digest
    return hashlib.sha256(digest.encode() + known.astype("<i8").tobytes()).hexdigest()


def default_private_file(model_folder: Path) -> Path:
    """Beside the folder and not in it, so that copying the model leaves it behind."""
    return model_folder.with_name(f"{model_folder.name}.PRIVATE.safetensors")


@contextlib.contextmanager
def locked(file: Path) -> Iterator[None]:
    """Locks the ledger, so that two queries at once are both charged."""
    try:
        with filelock.FileLock(f"{file.resolve()}.lock", mode=OWNER_FILE):
            yield
    except OSError as error:
        raise error_for(error)(
            f"cannot keep the ledger in {file}: {error}; give a private_file"
        ) from error


def write_ledger(file: Path, ledger: Ledger) -> None:
    metadata = {
        "warning": _MARK,
        "format_version": str(FORMAT_VERSION),
        "weights_sha256": ledger.weights_digest,
        "releases": json.dumps(ledger.releases),
        "sha256": ledger.digest,
    }
    arrays = dict(ledger.cache)
    if ledger.training:
        metadata["training"], arrays["split"] = ledger.training.facts, ledger.training.split
    write_atomically(file.resolve(), safetensors.numpy.save(arrays, metadata))


def read_ledger(file: Path, weights_digest: str) -> Ledger:
    what = f"{file} as this model's private file"
    with reading(what), safetensors.safe_open(file, "numpy") as stored:
        metadata = stored.metadata()
        check_version(version := int(metadata["format_version"]), FORMAT_VERSION)
        if metadata["weights_sha256"] != weights_digest:
            raise ValueError("it belongs to another model")
        releases = tuple(json.loads(metadata["releases"]))
        cache = {release["graph"]: stored.get_tensor(release["graph"]) for release in releases}
        record = None
        if "training" in metadata:
            record = TrainingRecord(*stored.get_tensor("split"), *json.loads(metadata["training"]))
        ledger = Ledger(weights_digest, releases, cache, record)
        if version == 1 and "sha256" not in metadata:  # no model answers with zeros alone
            whole = all(logits.any() for logits in cache.values())
        else:
            whole = metadata["sha256"] == ledger.digest
        if not whole:
            raise ValueError(
                "it is damaged. Restore it from a copy, since a new ledger would miss the "
                "releases that this one has charged"
            )
        return ledger
