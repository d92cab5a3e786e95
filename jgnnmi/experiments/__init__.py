"""The experiments: each takes a frozen config and returns tables."""

__all__: list[str] = []
