"""The manual's site: `make docs` builds it into build/manual."""

import dataclasses
import re
from typing import Any

from jgnnmi.options import Options
from jgnnmi.version import __version__

project, release = "jgnnmi", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
myst_heading_anchors = 3

default_role = "code"  # docstrings quote as Markdown does
autodoc_default_options = {"members": True, "exclude-members": "given"}
autodoc_typehints = "none"
napoleon_use_ivar = True


def _describe_fields(app: Any, kind: str, name: str, thing: Any, _: Any, lines: list[str]) -> None:
    """A config's fields have the meanings that --help gives its flags."""
    if isinstance(thing, type) and issubclass(thing, Options):
        for field in dataclasses.fields(thing):
            meaning = re.sub(r"[*_]", r"\\\g<0>", field.metadata["meaning"])
            lines.append(f":param {field.name}: {meaning}")


def setup(app: Any) -> None:
    app.connect("autodoc-process-docstring", _describe_fields)
