"""Fixtures for all Python tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).resolve().parents[1]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# Builds are cached by content, so test runs can share them. The user's own cache stays untouched.
os.environ.setdefault("CTFS_HARNESS_CACHE", str(ROOT / "build" / "cache"))
# The tests are of the tree as it stands, so what is not yet committed counts as no change.
os.environ["CTFS_HARNESS_BASELINE"] = str(ROOT / "ref-impl")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A `skipif` whose reason says "needs root" stands for the mark, so that CI loses no test."""
    for item in items:
        reasons = [mark.kwargs.get("reason", "") for mark in item.iter_markers("skipif")]
        if any("needs root" in reason for reason in reasons):
            item.add_marker("root")
        elif item.get_closest_marker("root") and os.geteuid():
            item.add_marker(pytest.mark.skip(reason="needs root"))


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT


@pytest.fixture
def cli(tmp_path):
    """Runs ctfs-harness in tmp_path as a user would. With `expect`, checks its exit code."""

    def run(*args, expect=None, env=None, timeout=800):
        done = subprocess.run(
            [sys.executable, "-m", "ctfs_harness", *map(str, args)],
            cwd=tmp_path,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr, done.stderr
        if expect is not None:
            assert done.returncode == expect, done.stdout + done.stderr
        return done

    return run
