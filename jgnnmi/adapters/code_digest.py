"""A hash of a user's function that changes when what it would compute changes.

It follows the function into the user's other code, and into the values that it can see. An
installed package counts by its version. A file that the function reads is beyond it.
"""

import contextlib
import dis
import functools
import hashlib
import importlib
import inspect
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from jgnnmi.data.arrays import from_tensor

_PLAIN = str | bytes | int | float | complex | None
_INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
)


def code_digest(*things: Any) -> str:
    digest = hashlib.sha256()
    for thing in _reached(things):
        if isinstance(thing, _PLAIN):
            digest.update(thing if isinstance(thing, bytes) else f"{thing!r},".encode())
    return digest.hexdigest()[:16]


def own_modules(*things: Any) -> list[types.ModuleType]:
    """The user's modules, but for the main one, whose code or values these things use."""
    kinds = types.ModuleType | types.FunctionType | type
    names = (
        thing.__name__ if isinstance(thing, types.ModuleType) else thing.__module__
        for thing in _reached(things)
        if isinstance(thing, kinds)
    )
    found = (sys.modules.get(name) for name in dict.fromkeys(names) if name != "__main__")
    return [module for module in found if module and not _is_installed(module)]


def _reached(start: Any) -> Iterator[Any]:
    """All that it is made of. Something that is met again is given as its number."""
    waiting, seen = [start], dict[int, tuple[int, Any]]()  # held, so that no address is reused
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, _PLAIN):
            yield thing
        elif id(thing) in seen and not isinstance(thing, tuple):  # Python may share equal tuples
            yield f"number {seen[id(thing)][0]}"
        else:
            if not isinstance(thing, tuple):
                seen[id(thing)] = len(seen), thing
            yield thing
            waiting += _parts(thing)


def _parts(thing: Any) -> list[Any]:
    """What decides how it behaves, one level down."""
    if isinstance(thing, types.ModuleType):
        if _is_installed(thing):
            return [thing.__name__, str(vars(thing).get("__version__"))]
        return [{name: each for name, each in vars(thing).items() if not name.startswith("__")}]
    if isinstance(thing, types.CodeType):  # not its lines or file, which move with any edit
        return [thing.co_code, thing.co_consts, thing.co_names]
    if isinstance(thing, types.FunctionType):
        return _of_function(thing)
    if isinstance(thing, type):
        if _is_installed(module := sys.modules.get(thing.__module__)):
            return [thing.__qualname__, module and sys.modules[module.__name__.partition(".")[0]]]
        own = {k: v for k, v in vars(thing).items() if callable(v) or not k.startswith("__")}
        return [thing.__bases__, own]
    if isinstance(thing, types.MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, property | staticmethod | classmethod):
        return [getattr(thing, "fget", None) or thing.__func__]  # type: ignore[union-attr]
    return _of_value(thing)


def _of_function(function: types.FunctionType) -> list[Any]:
    """One from a package may be a decorator, and so hold the user's own in its closure."""
    held = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
    if _is_installed(sys.modules.get(function.__globals__.get("__name__", ""))):
        return [function.__qualname__, *(each for each in held if callable(each))]
    seen = function.__globals__
    used = {
        name: seen[name]
        for code in _codes(function.__code__)
        for name in code.co_names
        if name in seen
    }
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, defaults, vars(function), held, used, _imported_by(function)]


def _imported_by(function: types.FunctionType) -> list[types.ModuleType]:
    """The user's modules that it imports when it runs."""
    found, package = [], function.__globals__.get("__package__")
    for code in _codes(function.__code__):
        for step in dis.get_instructions(code):
            for name in (step.argval, f".{step.argval}") if step.opname == "IMPORT_NAME" else ():
                with contextlib.suppress(ImportError, TypeError, ValueError):
                    found.append(importlib.import_module(name, package))
                    break
    return [module for module in found if not _is_installed(module)]


def _of_value(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        attributes = getattr(value, "__dict__", None) if isinstance(value, dict) else None
        return [len(value), attributes or None, *(each for pair in value.items() for each in pair)]
    if isinstance(value, list | tuple):
        return [len(value), *value]
    if isinstance(value, set | frozenset):
        return sorted(map(code_digest, value))
    if isinstance(value, pd.DataFrame | pd.Series):
        return [
            list(value.keys().astype(str)),
            pd.util.hash_pandas_object(value.astype(str)).to_numpy(),
        ]
    if hasattr(type(value), "grad_fn"):  # a torch tensor
        is_lazy = type(value).__name__.startswith("Uninitialized")
        return [] if is_lazy else [from_tensor(value)]
    if scipy.sparse.issparse(value):
        return [value.shape, value.tocoo().coords, value.tocoo().data]
    if hasattr(type(value), "__array__"):
        array = np.asarray(value)
        return [array.shape, array.tolist() if array.dtype.hasobject else array.tobytes()]
    if inspect.isbuiltin(value):
        return [value.__qualname__]
    kind = type(value)
    if wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):  # as by a cache, or a jit
        return [kind, wrapped]
    if kind.__module__.partition(".")[0] in ("logging", "_io", "threading", "multiprocessing"):
        return [kind]  # their state differs in every process, and changes no model
    with contextlib.suppress(Exception):  # a user's object may refuse in any way
        return [kind, value.__reduce_ex__(4)[1:3]]  # what pickle would keep of it
    return [kind, getattr(value, "__dict__", None)]


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _codes(inner)


def _is_installed(module: types.ModuleType | None) -> bool:
    """A script, a notebook, and code that was made at run time are the user's own."""
    if module is None or module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    return file is None or file.startswith(_INSTALLED)
