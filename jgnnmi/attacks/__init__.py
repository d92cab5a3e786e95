"""Membership scores from a model's outputs."""

__all__: list[str] = []
