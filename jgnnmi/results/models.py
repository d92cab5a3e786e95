"""A saved model: a folder of safetensors weights and JSON, with no key, seed or cached row."""

import dataclasses
import hashlib
import json
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from jgnnmi.data.graph import Graph
from jgnnmi.defences.protocol import defend, undefended
from jgnnmi.defences.registry import NONE, as_text, from_text, is_ours
from jgnnmi.errors import InputError
from jgnnmi.methods.feature_scaler import KEY, Scaling, scaled, with_scaling
from jgnnmi.methods.inputs import query_with
from jgnnmi.methods.known_labels import labels_of
from jgnnmi.methods.protocol import Method, Query
from jgnnmi.methods.registry import METHODS, as_method
from jgnnmi.privacy.guarantee import NODE, Guarantee
from jgnnmi.privacy.mechanisms import KINDS
from jgnnmi.privacy.statement import joint_columns, module_rows, not_covered
from jgnnmi.results.column_match import in_models_terms
from jgnnmi.results.files import check_version, write_atomically
from jgnnmi.results.ledger import default_private_file, read_ledger

FORMAT_VERSION = 3
DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"

_UNCHECKED = (
    "The model is of format 1, which does not record whether its graph was within the degree bound "
    "or its classes and categories were declared; train it again."
)
_STORED_AS = {"degree_bound": "max_degree"}
_FACTS = ("for_release", "end_to_end", "unit", "epsilon_spent", "delta", "releases")
_MODULE_FACTS = ("module", "mechanism", "count", "sensitivity", "noise_std", "module_epsilon")


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class SavedModel:
    """A model's folder, opened: `method.predict(weights, query(graph))` gives its logits.

    Attributes:
        name: Its name in tables.
        weights: Nested dicts of NumPy arrays.
        guarantee: That of its training alone, or None.
        features: How many it reads.
        scaling: The centre and scale of each, if its training scaled any.
        columns: A hash of their names, if it keeps one.
        others: The guarantees of its folder's other models with its unit, if they are known.
        class_names: Those of its classes, if they are known.
        feature_names: Likewise. At node level the folder has only names that were declared.
        names_withheld: Whether its features have names that only its private file holds.
        table_options: The fields of `TableConfig` that its tables were read with.
        date_orders: The order that each column of dates showed. At node level it is private.
        format_version: That of its folder, if it came from one.
    """

    name: str
    method: Method
    weights: Any
    guarantee: Guarantee | None
    features: int
    scaling: Scaling | None = None
    columns: str | None = None
    others: Sequence[Guarantee] | None = None
    class_names: Sequence[str] | None = None
    feature_names: Sequence[str] | None = None
    names_withheld: bool = False
    table_options: Mapping[str, Any] | None = None
    date_orders: Mapping[str, str] | None = None
    format_version: int | None = None

    def query(self, graph: Graph, *, known_labels: Any = None) -> Query:
        """As `methods.prepare_query`, with the features matched by name and scaled.

        No ledger records it. To serve a private model within its budget, use `predict`.
        """
        graph = in_models_terms(self, graph, warnings.warn)
        query = query_with(self.method, graph, self.guarantee, known_to(self, graph, known_labels))
        nodes = scaled(query.graph.nodes, self.scaling)
        return query._replace(graph=query.graph._replace(nodes=nodes))


def known_to(model: SavedModel, graph: Graph, nodes: Any) -> np.ndarray | None:
    """The labels that a query reads, if it reads any."""
    method = model.method
    return (
        labels_of(graph, nodes, method.classes, model.class_names) if method.reads_labels else None
    )


def save_model(folder: Path, model: SavedModel) -> str:
    """Returns the SHA-256 of the weights, by which a private file names its model."""
    flat = flatten_dict(with_scaling(model.weights, model.scaling), sep="/")
    weights = safetensors.numpy.save(
        {name: np.array(array, order="C") for name, array in flat.items()}
    )
    method, defence = undefended(model.method)
    kind = METHODS.name_of(method)
    core: dict[str, Any] = {
        "model": model.name,
        **({} if kind == model.name else {"method": kind}),
        **({} if kind else {"class": type(method).__name__}),
        **({"defence": as_text(defence)} if defence.parts else {}),
        **({} if is_ours(defence) else {"own_defence": True}),
        "settings": {"classes": model.method.classes, **model.method.settings()},
        "features": model.features,
        "guarantee": model.guarantee and _guarantee_as_json(model.guarantee),
        # Another model's gaps tell of the data, and this one may be for release.
        "others": [_guarantee_as_json(other) | {"gaps": []} for other in model.others or ()],
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        **({"columns_sha256": model.columns} if model.columns else {}),
        **({"class_names": list(model.class_names)} if model.class_names else {}),
        **({"feature_names": list(model.feature_names)} if model.feature_names else {}),
        **({"names_withheld": True} if model.names_withheld else {}),
        **({"table_options": dict(model.table_options)} if model.table_options else {}),
        **({"date_orders": dict(model.date_orders)} if model.date_orders else {}),
    }
    description = {
        "format_version": FORMAT_VERSION,
        "statement": _statement(model.guarantee, model.others or ()),
        **core,
        "sha256": _digest(core),
    }
    text = json.dumps(_spelled(description), indent=2)
    for_release = bool(model.guarantee and model.guarantee.for_release)
    write_atomically(folder / WEIGHTS, weights, shared=for_release)
    write_atomically(folder / DESCRIPTION, text.encode(), shared=for_release)
    return str(core["weights_sha256"])


def load_model(folder: str | os.PathLike[str], method: Any = None) -> SavedModel:
    """Opens a model that `train` or `study` saved. A file holds no code.

    Args:
        folder: The model's own folder, under `models/`.
        method: For a model of your own, the method or flax module that it was trained with, under
            `defend` if its defence is your own. The saved settings replace its own.
    """
    return open_model(Path(folder).expanduser(), method)[0]


def open_model(
    folder: Path, method: Any = None, private_file: Path | None = None
) -> tuple[SavedModel, str]:
    """Returns the model and the SHA-256 of its weights. Names that it lacks may be in that file."""
    model, digest = _open_folder(folder, method)
    if not model.class_names or not model.feature_names:
        file = private_file or default_private_file(folder)
        if model.guarantee and file.exists() and (training := read_ledger(file, digest).training):
            names: Any = {
                "class_names": training.class_names,
                "feature_names": training.feature_names,
                "names_withheld": False,
                "date_orders": training.date_orders,
            }
            model = dataclasses.replace(model, **names)
    return model, digest


def _open_folder(folder: Path, method: Any) -> tuple[SavedModel, str]:
    """Epsilon is derived anew, never read."""
    try:
        core = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8-sig"))
        check_version(version := core.pop("format_version"), FORMAT_VERSION)
        del core["statement"]
        weights = (folder / WEIGHTS).read_bytes()
        # An edited noise scale or degree bound would misstate what the training has spent.
        if core.pop("sha256") != _digest(core):
            raise ValueError(f"{DESCRIPTION} was changed after it was saved")
        if hashlib.sha256(weights).hexdigest() != core["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} is damaged, or is another model's")
        arrays = unflatten_dict(safetensors.numpy.load(weights), sep="/")
        model = SavedModel(
            name=core["model"],
            method=_method(core, method),
            scaling=arrays.pop(KEY, None),
            weights=arrays,
            guarantee=core["guarantee"] and _guarantee_from_json(core["guarantee"]),
            features=core["features"],
            columns=core.get("columns_sha256"),
            class_names=core.get("class_names"),
            feature_names=core.get("feature_names"),
            names_withheld=core.get("names_withheld", False),
            table_options=core.get("table_options"),
            date_orders=core.get("date_orders"),
            format_version=version,
            others=list(map(_guarantee_from_json, core["others"])) if "others" in core else None,
        )
        return model, core["weights_sha256"]
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        safetensors.SafetensorError,
    ) as error:
        raise InputError(f"cannot open {folder} as a model's folder: {error}") from error


def _method(core: dict[str, Any], given: Any) -> Method:
    kind = core.get("method", core["model"])
    if kind is None and given is None:
        raise ValueError(f"{core['model']} is a user's own method; give it as method, in Python")
    method, defence = undefended(
        METHODS[kind] if given is None else as_method(core["model"], given)
    )
    saved = core.get("defence", NONE)
    if core.get("own_defence") and not defence.parts:
        raise ValueError(f"{saved} is a user's own defence; give defend(method, it) as method")
    if defence.parts and as_text(defence) != saved:
        raise ValueError(f"it was trained with the defence {saved}, not {as_text(defence)}")
    same = METHODS.name_of(method) == kind and core.get("class") in (None, type(method).__name__)
    if not same or {"classes", *method.settings()} < set(core["settings"]):
        raise ValueError(f"{core['model']} was trained with another method than the one given")
    method = dataclasses.replace(method, **core["settings"])
    return defend(method, defence if defence.parts else from_text(saved))


def _statement(guarantee: Guarantee | None, others: Sequence[Guarantee]) -> dict[str, Any]:
    """For whoever reads the file."""
    if guarantee is None:
        nothing = {"for_release": False, "end_to_end": False, **joint_columns([], "none")}
        return nothing | {"not_covered": ["This model is not private."]}
    rows = module_rows(guarantee)
    return {
        **{name: rows[0][name] for name in _FACTS},
        **joint_columns([guarantee, *others], guarantee.unit),
        "modules": [{name: row[name] for name in _MODULE_FACTS} for row in rows],
        "not_covered": not_covered(guarantee),
    }


def _guarantee_as_json(guarantee: Guarantee) -> dict[str, Any]:
    def stored(record: Any) -> dict[str, Any]:
        return {_STORED_AS.get(k, k): v for k, v in vars(record).items() if k != "caveats"}

    mechanisms = [
        {"module": k, "kind": m.kind, **stored(m)} for k, m in guarantee.mechanisms.items()
    ]
    return stored(guarantee) | {"mechanisms": mechanisms}


def _guarantee_from_json(fields: dict[str, Any]) -> Guarantee:
    mechanisms = {}
    for stored in fields["mechanisms"]:
        module, kind = stored.pop("module"), KINDS[stored.pop("kind")]
        mechanisms[module] = kind(**_as_fields(stored))
    if "for_release" in fields:  # format 1
        fields["secret_noise"] = fields.pop("for_release")
        fields["gaps"] = [_UNCHECKED] * (fields["unit"] == NODE)
    parts = {"mechanisms": mechanisms, "gaps": tuple(fields["gaps"])}
    return Guarantee(**_as_fields(fields | parts))


def _as_fields(fields: dict[str, Any]) -> dict[str, Any]:
    names = {stored: name for name, stored in _STORED_AS.items()}
    return {names.get(k, k): math.inf if v == "inf" else v for k, v in fields.items()}


def _spelled(value: Any) -> Any:
    """JSON has neither infinity nor NaN."""
    constants = {"Infinity": "inf", "NaN": None}
    return json.loads(json.dumps(value), parse_constant=constants.get)


def _digest(core: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(_spelled(core), sort_keys=True).encode()).hexdigest()
