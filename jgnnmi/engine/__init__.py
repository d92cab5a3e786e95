"""The one grid behind every command: plan, train, attack, resume and tabulate."""

__all__: list[str] = []
