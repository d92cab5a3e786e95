"""Frozen dataclasses as pytrees whose floats are leaves."""

import dataclasses
from typing import Any, Self

import jax

from jgnnmi.methods.fields import type_name


class FloatTree:
    """Makes each subclass a pytree, so that instances that differ in floats share a program.

    Its leaves are the fields typed `float`, and those of the `FloatTree`s that it holds. A field
    with `static` in its metadata is no leaf. One with `off_at_zero` is none while it is 0, so
    that the code which it switches off is not compiled.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        jax.tree_util.register_pytree_with_keys(cls, _flatten, cls._unflatten)

    @classmethod
    def _unflatten(cls, structure: Any, children: Any) -> Self:
        """Skips `__post_init__`, since JAX puts placeholders of any type among the leaves."""
        (names, static), tree = structure, object.__new__(cls)
        for name, value in (*static, *zip(names, children, strict=True)):
            object.__setattr__(tree, name, value)
        return tree


def _flatten(tree: Any) -> tuple[list[tuple[Any, Any]], Any]:
    fields = [field for field in dataclasses.fields(tree) if hasattr(tree, field.name)]
    values = {field.name: getattr(tree, field.name) for field in fields} | vars(tree)
    names = tuple(field.name for field in fields if _is_child(field, values[field.name]))
    children = [(jax.tree_util.GetAttrKey(name), values.pop(name)) for name in names]
    return children, (names, tuple(values.items()))


def _is_child(field: dataclasses.Field[Any], value: Any) -> bool:
    is_off = field.metadata.get("off_at_zero") and isinstance(value, float) and value == 0
    if is_off or field.metadata.get("static"):
        return False
    held = value if isinstance(value, tuple) else (value,)
    return type_name(field) == "float" or any(isinstance(each, FloatTree) for each in held)
