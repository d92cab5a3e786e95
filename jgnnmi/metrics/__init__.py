"""ROC figures and intervals."""

__all__: list[str] = []
