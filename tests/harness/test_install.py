"""An installed copy works outside the checkout, for an ordinary user."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def python_for_all():
    """Root's own Python may lie where nobody else can run it."""
    probe = "import sys, venv; sys.exit(sys.version_info < (3, 10))"
    for python in (sys.executable, "/usr/bin/python3"):
        try:
            if subprocess.run([python, "-I", "-c", probe], cwd="/", **NOBODY).returncode == 0:
                return python
        except OSError:
            continue
    pytest.skip("there is no Python 3.10 that an ordinary user can run")


@pytest.mark.slow
def test_pip_install(root):
    python = python_for_all()
    with tempfile.TemporaryDirectory() as name:
        base = Path(name)
        base.chmod(0o755)
        made = shutil.ignore_patterns(".*", "build", "dist", "results", "*.egg-info", "__pycache__")
        shutil.copytree(root, base / "checkout", symlinks=True, ignore=made)
        subprocess.run([python, "-m", "venv", "--without-pip", base / "venv"], check=True)
        pip = [sys.executable, "-m", "pip", "--python", base / "venv"]
        subprocess.run([*pip, "install", "--quiet", base / "checkout"], check=True)
        shutil.rmtree(base / "checkout")

        (site,) = base.glob("venv/lib/*/site-packages")
        (record,) = site.glob("ctfs_harness-*/top_level.txt")
        assert record.read_text().split() == ["ctfs_harness"]

        home = base / "home"
        home.mkdir()
        home.chmod(0o777)

        def harness(*args):
            return subprocess.run(
                [base / "venv/bin/ctfs-harness", *args],
                cwd=home,
                env={"HOME": str(home), "PATH": "/usr/local/bin:/usr/bin:/bin"},
                capture_output=True,
                text=True,
                **NOBODY,
            )

        done = harness("crash", "--workload", "append")
        assert (done.returncode, "Building" in done.stderr) == (0, False), done.stderr
        done = harness("crash", "--workload", "append", "--mutant", "no-fence-data-size")
        assert done.returncode == 1, done.stderr
        assert "libctu/" in done.stdout
        for args in (("mkfs", "img", "--size", "4M"), ("fsck", "img"), ("list",)):
            assert harness(*args).returncode == 0
