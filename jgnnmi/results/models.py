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
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from jgnnmi.data.graph import Graph
from jgnnmi.defences.protocol import defend_method, undefended
from jgnnmi.defences.registry import NONE, as_text, from_text, is_ours
from jgnnmi.methods.feature_scaler import KEY, Scaling, scaled, with_scaling
from jgnnmi.methods.inputs import query_with
from jgnnmi.methods.known_labels import labels_of
from jgnnmi.methods.protocol import Method, Query
from jgnnmi.methods.registry import METHODS, as_method
from jgnnmi.privacy.guarantee import NODE, Guarantee
from jgnnmi.privacy.protocol import KINDS
from jgnnmi.privacy.statement import joint_columns, module_rows, not_covered
from jgnnmi.results.column_match import in_models_terms
from jgnnmi.results.files import check_version, reading, write_atomically
from jgnnmi.results.ledger import default_private_file, read_ledger

FORMAT_VERSION = 3
DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"

_UNCHECKED = (
    "The model is of format 1, which does not record whether its graph was within the degree bound "
    "or its classes and categories were declared; train it again."
)
_STORED_AS = {"degree_bound": "max_degree", "columns": "columns_sha256"}
_DECLARED = "class declared"  # no field can have this name
_NAMES = ("class_names", "feature_names", "date_orders")  # these may be in the private file instead
_OPTIONAL = (*_NAMES, "columns", "names_withheld", "table_options")  # stored only if they are set
_FACTS = ("for_release", "end_to_end", "unit", "epsilon_spent", "delta", "releases")
_MODULE_FACTS = ("module", "mechanism", "count", "sensitivity", "noise_std", "module_epsilon")


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class SavedModel:
    """A model's folder, opened: `method.predict(weights, query(graph))` gives its logits.

    Attributes:
        name: Its name in tables.
        weights: Nested dicts of NumPy arrays.
        guarantee: The guarantee of its training alone, without later queries; or None.
        features: How many features it reads.
        scaling: Each feature's centre and scale, if its training scaled any.
        columns: A hash of the features' names, if it keeps one.
        others: The guarantees of its folder's other models with its unit, if they are known.
        class_names: The names of its classes, if they are known.
        feature_names: Those of its features. At node level the folder has only declared names.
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
    reads, classes = model.method.reads_labels, model.method.classes
    return labels_of(graph, nodes, classes, model.class_names) if reads else None


def save_model(folder: Path, model: SavedModel) -> str:
    """Returns the SHA-256 of the weights, by which a private file names its model."""
    flat = flatten_dict(with_scaling(model.weights, model.scaling), sep="/")
    weights = safetensors.numpy.save({name: np.array(a, order="C") for name, a in flat.items()})
    method, defence = undefended(model.method)
    kind, of_module = METHODS.name_of(method), method.module_settings()
    own = {name: value for name, value in method.settings().items() if name not in of_module}
    core: dict[str, Any] = {
        "model": model.name,
        **({} if kind == model.name else {"method": kind}),
        **({} if kind else {"class": type(method).__name__}),
        **({"defence": as_text(defence)} if defence.parts else {}),
        **({} if is_ours(defence) else {"own_defence": True}),
        "settings": {"classes": model.method.classes, **own},
        **({"module_settings": of_module} if of_module else {}),
        "features": model.features,
        "guarantee": model.guarantee and _guarantee_as_json(model.guarantee),
        # Another model's gaps reveal facts about the data, and this one may be for release.
        "others": [_guarantee_as_json(other) | {"gaps": []} for other in model.others or ()],
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        **_as_stored({name: getattr(model, name) for name in _OPTIONAL if getattr(model, name)}),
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
    """The model, with any names that only its private file holds, and its weights' SHA-256."""
    with reading(f"{folder} as a model's folder"):
        model, digest = _open_folder(folder, method)
    file = private_file or default_private_file(folder)
    lacks_names = model.guarantee and not (model.class_names and model.feature_names)
    if lacks_names and file.exists() and (training := read_ledger(file, digest).training):
        names = {name: getattr(training, name) for name in _NAMES}
        model = dataclasses.replace(model, names_withheld=False, **names)
    return model, digest


def _open_folder(folder: Path, method: Any) -> tuple[SavedModel, str]:
    """The stored epsilon is never read. It is derived again from the stored mechanisms."""
    core = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8-sig"))
    check_version(version := core.pop("format_version"), FORMAT_VERSION)
    del core["statement"]
    weights = (folder / WEIGHTS).read_bytes()
    # An edited noise scale or degree bound would misstate what the training has spent.
    if core.pop("sha256") != _digest(core):
        raise ValueError(f"{DESCRIPTION} was changed after it was saved")
    if hashlib.sha256(weights).hexdigest() != core["weights_sha256"]:
        raise ValueError(f"{WEIGHTS} is damaged, or is another model's")
    arrays, others = unflatten_dict(safetensors.numpy.load(weights), sep="/"), None
    # If another model has a user's mechanism that is not imported, the joint epsilon is unknown.
    kinds = {m["kind"] for other in core.get("others", ()) for m in other["mechanisms"]}
    if "others" in core and kinds <= KINDS.keys():
        others = list(map(_guarantee_from_json, core["others"]))
    model = SavedModel(
        name=core["model"],
        method=_method(core, method),
        scaling=arrays.pop(KEY, None),
        weights=arrays,
        guarantee=core["guarantee"] and _guarantee_from_json(core["guarantee"]),
        features=core["features"],
        format_version=version,
        others=others,
        **{name: core[key] for name in _OPTIONAL if (key := _STORED_AS.get(name, name)) in core},
    )
    return model, core["weights_sha256"]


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
    of_module = core.get("module_settings", {})
    if not same or {"classes", *method.settings()} < {*core["settings"], *of_module}:
        raise ValueError(f"{core['model']} was trained with another method than the one given")
    method = dataclasses.replace(method, **core["settings"]).with_settings(**of_module)
    return defend_method(method, defence if defence.parts else from_text(saved))


def _statement(guarantee: Guarantee | None, others: Sequence[Guarantee]) -> dict[str, Any]:
    """The guarantee in words and figures, for people who read the file. No code reads it."""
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
    given = guarantee.mechanisms.items()
    mechanisms = [{"module": k, "kind": m.kind, **_as_stored(vars(m))} for k, m in given]
    for stored, (_, mechanism) in zip(mechanisms, given, strict=True):
        if not mechanism.built_in:
            stored[_DECLARED] = _declared(mechanism)
    return _as_stored(vars(guarantee)) | {"mechanisms": mechanisms}


def _declared(mechanism: Any) -> dict[str, Any]:
    """What a user's class adds to the stored fields. Its code may differ when it is loaded."""
    facts = {name: getattr(mechanism, name) for name in ("role", "per_query", "in_training")}
    if mechanism.gaussian and mechanism.count:
        facts |= {"sensitivity": f"{mechanism.sensitivity:.9g}", "samples": bool(mechanism.samples)}
    return facts


def _as_stored(fields: dict[str, Any]) -> dict[str, Any]:
    return {_STORED_AS.get(k, k): v for k, v in fields.items() if k != "caveats"}


def _guarantee_from_json(fields: dict[str, Any]) -> Guarantee:
    mechanisms = {}
    for stored in fields["mechanisms"]:
        module, kind = stored.pop("module"), stored.pop("kind")
        if kind not in KINDS:
            raise ValueError(f"{kind} is a user's own mechanism; import its class first")
        declared = stored.pop(_DECLARED, None)
        mechanisms[module] = _from_stored(KINDS[kind], stored)
        if declared and declared != _declared(mechanisms[module]):
            raise ValueError(f"the class of {kind} has changed since it was saved with {declared}")
    if "for_release" in fields:  # format 1
        fields["secret_noise"] = fields.pop("for_release")
        fields["gaps"] = [_UNCHECKED] if fields["unit"] == NODE else []
    parts = {"mechanisms": mechanisms, "gaps": tuple(fields["gaps"])}
    return _from_stored(Guarantee, fields | parts)


def _from_stored(record: Any, stored: dict[str, Any]) -> Any:
    names = {_STORED_AS.get(field.name): field.name for field in dataclasses.fields(record)}
    return record(**{names.get(k, k): math.inf if v == "inf" else v for k, v in stored.items()})


def _spelled(value: Any) -> Any:
    """JSON has neither infinity nor NaN."""
    constants = {"Infinity": "inf", "-Infinity": "-inf", "NaN": None}
    return json.loads(json.dumps(value, default=dict), parse_constant=constants.get)


def _digest(core: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(_spelled(core), sort_keys=True).encode()).hexdigest()
