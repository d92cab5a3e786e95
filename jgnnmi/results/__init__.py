"""The tables, and their folder on disk."""

__all__: list[str] = []
