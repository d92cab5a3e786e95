"""The games and inspections with which `verify` tests a privacy claim."""

__all__: list[str] = []
