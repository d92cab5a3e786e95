"""A saved model: a folder of safetensors weights and JSON, with no key, seed or cached row."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from jgnnmi.data.graph import Graph
from jgnnmi.errors import InputError
from jgnnmi.methods.protocol import Method
from jgnnmi.methods.registry import METHODS, settings_of
from jgnnmi.privacy.guarantee import NODE, Guarantee
from jgnnmi.privacy.mechanisms import KINDS
from jgnnmi.privacy.statement import joint_columns, module_rows, not_covered
from jgnnmi.results.files import check_version, write_atomically

FORMAT_VERSION = 2
DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"

_UNCHECKED = (
    "The model is of format 1, which does not record whether its graph was within the degree bound "
    "or its classes and categories were declared; train it again."
)
_STORED_AS = {"degree_bound": "max_degree"}
_FACTS = ("for_release", "end_to_end", "unit", "epsilon_spent", "delta", "releases")
_MODULE_FACTS = ("module", "mechanism", "count", "sensitivity", "noise_std", "module_epsilon")


@dataclasses.dataclass(frozen=True, eq=False)
class SavedModel:
    """`others` are the guarantees of its folder's other models with its unit, if they are known."""

    name: str
    method: Method
    features: int
    weights: Any
    guarantee: Guarantee | None
    columns: str | None = None
    others: Sequence[Guarantee] | None = None


def columns_digest(graph: Graph) -> str | None:
    """Of the features' names, if it has them. The names themselves may be private."""
    names = graph.feature_names
    return None if names is None else _digest({"names": [name.casefold() for name in names]})


def save_model(folder: Path, model: SavedModel) -> str:
    """Returns the SHA-256 of the weights, by which a private file names its model."""
    flat = flatten_dict(model.weights, sep="/")
    weights = safetensors.numpy.save({name: array.copy() for name, array in flat.items()})
    core: dict[str, Any] = {
        "model": model.name,
        "settings": settings_of(model.method),
        "features": model.features,
        "guarantee": model.guarantee and _guarantee_as_json(model.guarantee),
        # Another model's gaps tell of the data, and this one may be for release.
        "others": [_guarantee_as_json(other) | {"gaps": []} for other in model.others or ()],
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        **({"columns_sha256": model.columns} if model.columns else {}),
    }
    description = {
        "format_version": FORMAT_VERSION,
        "statement": _statement(model.guarantee, model.others or ()),
        **core,
        "sha256": _digest(core),
    }
    write_atomically(folder / WEIGHTS, weights)
    write_atomically(folder / DESCRIPTION, json.dumps(_spelled(description), indent=2).encode())
    return str(core["weights_sha256"])


def load_model(folder: Path) -> tuple[SavedModel, str]:
    """Returns the model and the SHA-256 of its weights. Epsilon is derived anew, never read."""
    try:
        core = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8-sig"))
        check_version(core.pop("format_version"), FORMAT_VERSION)
        del core["statement"]
        weights = (folder / WEIGHTS).read_bytes()
        # An edited noise scale or degree bound would misstate what the training has spent.
        if core.pop("sha256") != _digest(core):
            raise ValueError(f"{DESCRIPTION} was changed after it was saved")
        if hashlib.sha256(weights).hexdigest() != core["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} is damaged, or is another model's")
        model = SavedModel(
            core["model"],
            METHODS[core["model"]](**core["settings"]),
            core["features"],
            unflatten_dict(safetensors.numpy.load(weights), sep="/"),
            core["guarantee"] and _guarantee_from_json(core["guarantee"]),
            core.get("columns_sha256"),
            list(map(_guarantee_from_json, core["others"])) if "others" in core else None,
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
