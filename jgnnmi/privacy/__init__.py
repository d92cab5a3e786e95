"""Mechanisms and their accounting."""

from jgnnmi.privacy.aggregation import aggregate

__all__ = ["aggregate"]
