import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from helpers import SMALL

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.skipif(
    not os.environ.get("JGNNMI_TEST_INSTALL"),
    reason="installs every dependency anew; set JGNNMI_TEST_INSTALL=1",
)


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def figures(pattern, printed):
    return [float(found) for found in re.findall(pattern, printed)]


def trials_leak_and_lower(printed):
    aucs = figures(r"(?:orig|all_edges|no_graph) +\S+ +(\S+)", printed)
    assert len(aucs) == 6 and min(aucs) > 0.55
    assert "cuda: 0 calls" in printed and "tpu: 0 calls" in printed


def accuracy_rises_with_epsilon(printed):
    least, _, most = figures(r"test accuracy ([\d.]+)", printed)
    assert most > least + 0.1


def the_method_passes_four_commands(printed):
    assert re.search(r"Smoothing +no violation found", printed)
    assert figures(r"Smoothing +[12] +\S+ +(\S+)", printed) == [4, 4]
    assert re.search("Smoothing +loss", printed) and re.search("Smoothing +influence", printed)


def the_model_learns(printed):
    assert figures(r"NormalisedSAGE +loss +(\S+)", printed)[0] > 0.7


def the_attack_works_thrice(printed):
    aucs = figures(r"Isolation (\S+)", printed)
    assert len(aucs) == 3 and min(aucs) > 0.8


EXAMPLES = {
    "study_as_one_program": trials_leak_and_lower,
    "gap_by_import": accuracy_rises_with_epsilon,
    "own_private_method": the_method_passes_four_commands,
    "own_training": the_model_learns,
    "own_attack": the_attack_works_thrice,
}


UV = sys.executable, "-m", "uv"
LARGE_DEPENDENCIES = "jax", "flax", "optax", "pandas", "matplotlib", "scikit-learn"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder with the wheel in an environment of its own."""
    folder = tmp_path_factory.mktemp("installed")
    run(*UV, "build", f"--out-dir={folder / 'dist'}", cwd=ROOT)
    run(*UV, "venv", f"--python={sys.executable}", "env", cwd=folder)
    run(*UV, "pip", "install", "--python=env", *(folder / "dist").glob("*.whl"), cwd=folder)
    yield folder
    shutil.rmtree(folder / "env")


def test_a_wheel_and_a_git_url_install_and_run_outside_the_checkout(installed):
    study = ["study", *SMALL, "--splits=1", "--epochs=5", "--attacks=loss", "--samplers=random"]
    assert "Results are in" in run("env/bin/jgnnmi", *study, cwd=installed)
    assert list(installed.glob("results/*/report.html"))
    assert list(installed.glob("env/lib/*/site-packages/jgnnmi/commands/published/cells.csv"))

    run(*UV, "pip", "uninstall", "--python=env", "jgnnmi", cwd=installed)
    run(*UV, "pip", "install", "--python=env", f"git+{ROOT.as_uri()}", cwd=installed)
    assert "homophily" in run("env/bin/python", "-m", "jgnnmi", "describe", cwd=installed)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs_from_the_installed_package(installed, name):
    EXAMPLES[name](run("env/bin/python", "-I", ROOT / "examples" / f"{name}.py", cwd=installed))


def test_the_wheel_installs_beside_torch_and_leaves_it_working(installed, tmp_path):
    """By pip, as users do, which also finds a CPU build of torch where its settings name one."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    install = "env/bin/pip", "install", "--quiet", "--no-compile"
    run(*install, *project["optional-dependencies"]["oracle"], cwd=tmp_path)
    # pip is slow to unpack these, and torch needs none of them.
    run(*UV, "pip", "install", "--python=env", *LARGE_DEPENDENCIES, cwd=tmp_path)
    run(*install, *(installed / "dist").glob("*.whl"), cwd=tmp_path)
    run("env/bin/pip", "check", cwd=tmp_path)
    program = "import torch, torch_geometric, jgnnmi, dp_accounting; print(torch.ones(3).sum())"
    assert "3." in run("env/bin/python", "-I", "-c", program, cwd=tmp_path)
    shutil.rmtree(tmp_path / "env")
