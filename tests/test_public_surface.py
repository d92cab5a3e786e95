"""Every public name, argument and flag is pinned, so that no change to one goes unseen."""

import dataclasses
import importlib
import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

import jgnnmi
from jgnnmi.cli.commands import COMMANDS
from jgnnmi.cli.flags import fields_by_flag

PINNED = Path(__file__).with_name("public_surface.txt")


def parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name not in ("self", "parent") and not isinstance(parameter.default, property):
            place = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{position}:"
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"{name}({place}{parameter.name}{default})"


def surface():
    folders = [f"jgnnmi.{m.name}" for m in pkgutil.iter_modules(jgnnmi.__path__) if m.ispkg]
    for module in map(importlib.import_module, ["jgnnmi", *folders]):
        for short in getattr(module, "__all__", ()):
            name, thing = f"{module.__name__}.{short}", getattr(module, short)
            yield name
            if inspect.isfunction(thing) or dataclasses.is_dataclass(thing):
                yield from parameters(name, thing)
    for name, command in COMMANDS.items():
        for flag, field in fields_by_flag(command.groups).items():
            yield f"jgnnmi {name} --{flag}={field.default!r}"


def test_the_public_surface_is_the_pinned_one():
    assert set(surface()) == set(PINNED.read_text().splitlines())


def test_importing_defines_no_flag_and_changes_no_jax_setting():
    program = """
import absl.flags, flax.linen, jax, jraph, optax
state = lambda: (set(absl.flags.FLAGS), dict(jax.config.values))
before = state()
import jgnnmi, jgnnmi.cli.main
import gc, sys
assert gc.isenabled()
assert not {"torch", "networkx", "matplotlib.pyplot"} & set(sys.modules)
assert not {"dp_accounting", "scipy.optimize", "scipy.stats", "sklearn"} & set(sys.modules)
flags, settings = state()
assert flags == before[0] and before[1].items() <= settings.items()
jax.config.update("jax_num_cpu_devices", 3)  # fails once a backend has started
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    print(*surface(), sep="\n")
