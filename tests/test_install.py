import os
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


def test_a_wheel_and_a_git_url_install_and_run_outside_the_checkout(tmp_path):
    run(sys.executable, "-m", "build", f"--outdir={tmp_path / 'dist'}", cwd=ROOT)
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    pip, jgnnmi, python = (tmp_path / "env" / "bin" / name for name in ("pip", "jgnnmi", "python"))
    study = ["study", "--splits=1", "--epochs=5", "--attack_epochs=1", "--samplers=random"]

    run(pip, "install", "--no-compile", *(tmp_path / "dist").glob("*.whl"), cwd=tmp_path)
    assert "Results are in" in run(jgnnmi, *study, cwd=tmp_path)
    assert list(tmp_path.glob("env/lib/*/site-packages/jgnnmi/experiments/published/cells.csv"))

    run(pip, "uninstall", "--yes", "jgnnmi", cwd=tmp_path)
    run(pip, "install", f"git+{ROOT.as_uri()}", cwd=tmp_path)
    assert "Results are in" in run(python, "-m", "jgnnmi", *study, cwd=tmp_path)
    shutil.rmtree(tmp_path / "env")
