"""Games that put a privacy claim to the test, and their judging."""

__all__: list[str] = []
