"""The build cache, on a project of one file."""

import os
import subprocess
import time

import pytest

from ctfs_harness import native, sources
from ctfs_harness.errors import BuildError

PROJECT = b"""
cmake_minimum_required(VERSION 3.18)
project(tiny C)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
add_executable(tiny main.c)
"""


def test_a_program_follows_the_content_of_its_sources(tmp_path, monkeypatch, capsys):
    cache = tmp_path / "a cache"
    monkeypatch.setenv("CTFS_HARNESS_CACHE", str(cache))
    monkeypatch.setattr(sources, "project_tree", lambda tree: {"CMakeLists.txt": PROJECT, **tree})

    def build_and_run(value):
        program = native.program("tiny", {"main.c": b"int main(void) { return %s; }" % value})
        return subprocess.run([program]).returncode, "Building" in capsys.readouterr().err

    assert build_and_run(b"1") == (1, True)
    assert build_and_run(b"2") == (2, True)
    assert build_and_run(b"1") == (1, False)
    with pytest.raises(BuildError, match=r"main\.c:1"):
        build_and_run(b"oops")
    assert build_and_run(b"3") == (3, True)

    # A file system whose clock ticks once a second can give this.
    soon = time.time() + 1
    for made in [*cache.rglob("*.o"), *cache.rglob(".ninja_log")]:
        os.utime(made, (soon, soon))
    assert build_and_run(b"4") == (4, True)
    (source,), (log,) = cache.rglob("main.c"), cache.rglob(".ninja_log")
    assert soon < source.stat().st_mtime <= log.stat().st_mtime
