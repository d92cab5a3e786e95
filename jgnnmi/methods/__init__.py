"""Trainable targets, one family a file."""

__all__: list[str] = []
