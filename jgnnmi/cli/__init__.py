"""Flags in, one library call, output."""

__all__: list[str] = []
