import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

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
    aucs = figures(r"AUC (\S+)", printed)
    assert len(set(aucs)) == 3 and min(aucs) > 0.6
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
    "vmapped_trial": trials_leak_and_lower,
    "gap_by_import": accuracy_rises_with_epsilon,
    "own_private_method": the_method_passes_four_commands,
    "own_training": the_model_learns,
    "own_attack": the_attack_works_thrice,
}


def test_a_wheel_and_a_git_url_install_and_run_outside_the_checkout(tmp_path):
    uv = sys.executable, "-m", "uv"
    run(*uv, "build", f"--out-dir={tmp_path / 'dist'}", cwd=ROOT)
    run(*uv, "venv", f"--python={sys.executable}", "env", cwd=tmp_path)
    jgnnmi, python = (tmp_path / "env" / "bin" / name for name in ("jgnnmi", "python"))
    install = *uv, "pip", "install", f"--python={python}"

    run(*install, *(tmp_path / "dist").glob("*.whl"), cwd=tmp_path)
    study = ["study", "--splits=1", "--epochs=5", "--attacks=loss", "--samplers=random"]
    assert "Results are in" in run(jgnnmi, *study, cwd=tmp_path)
    assert list(tmp_path.glob("results/*/report.html"))
    assert list(tmp_path.glob("env/lib/*/site-packages/jgnnmi/commands/published/cells.csv"))
    for name, check in EXAMPLES.items():
        check(run(python, "-I", ROOT / "examples" / f"{name}.py", cwd=tmp_path))

    run(*uv, "pip", "uninstall", f"--python={python}", "jgnnmi", cwd=tmp_path)
    run(*install, f"git+{ROOT.as_uri()}", cwd=tmp_path)
    assert "homophily" in run(python, "-m", "jgnnmi", "describe", cwd=tmp_path)
    shutil.rmtree(tmp_path / "env")
