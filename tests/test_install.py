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

    run(*uv, "pip", "uninstall", f"--python={python}", "jgnnmi", cwd=tmp_path)
    run(*install, f"git+{ROOT.as_uri()}", cwd=tmp_path)
    assert "homophily" in run(python, "-m", "jgnnmi", "describe", cwd=tmp_path)
    shutil.rmtree(tmp_path / "env")
