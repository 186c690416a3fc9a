"""How much of ctFS the suite `standard` crashes. scripts/crashed_share.py has the account."""

import runpy
import subprocess
import sys

import pytest


@pytest.fixture
def account(root, tmp_path):
    argv = [sys.executable, root / "scripts/crashed_share.py", tmp_path / "out"]
    return lambda: subprocess.run(argv, capture_output=True, text=True)


@pytest.mark.slow
def test_standard_crashes_its_share_and_what_stores(cli, account):
    cli("crash", "--out", "out", expect=0)
    done = account()
    assert done.returncode == 0, done.stdout + done.stderr


def test_one_workload_does_not(cli, account):
    cli("crash", "--workload", "append", "--mode", "sync", "--out", "out", expect=0)
    done = account()
    assert done.returncode == 1
    assert "under 95% of the lines" in done.stderr
    assert "libctu/calls/rename.c:" in done.stderr


def test_the_docs_explain_each_kind_and_each_exception(root):
    script = runpy.run_path(root / "scripts/crashed_share.py")
    page = (root / "docs/coverage.md").read_text()
    assert [kind.name for kind in script["KINDS"] if f"| {kind.name} |" not in page] == []
    assert [name for name in script["STORING"] if f"`{name}`" not in page] == []
