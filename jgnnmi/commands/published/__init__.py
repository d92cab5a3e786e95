"""The papers' own figures. Each file credits its source."""

import importlib.resources

import pandas as pd


def published(file: str, keys: list[str]) -> pd.DataFrame:
    """With `published_` before the name of each column that is no key."""
    with (importlib.resources.files(__name__) / file).open() as text:
        table = pd.read_csv(text, comment="#")
    return table.set_index(keys).add_prefix("published_").reset_index()
