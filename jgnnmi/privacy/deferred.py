"""`dp_accounting`, imported at its first use: that takes a second, and many commands never do."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["dp_accounting"]


class _Deferred:
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("dp_accounting"), name)


if TYPE_CHECKING:
    import dp_accounting
else:
    dp_accounting = _Deferred()
