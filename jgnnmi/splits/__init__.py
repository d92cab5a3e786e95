"""Samplers of training graphs, and the graphs that queries carry."""

__all__: list[str] = []
