"""scripts/tidy.py finds planted faults, whether it reads a target's files together or alone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow  # Only `make test-full` installs clang-tidy.

PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(tiny C CXX)
add_library(product crashgen/sound.cpp crashgen/null.cpp)
add_library(checks tests/sound.cpp tests/branches.cpp)
add_library(plain crashgen/null.c)
set_target_properties(product checks PROPERTIES UNITY_BUILD ON)
"""
NULL = "int load(void) { int *p = 0; return *p; }\n"
FILES = {
    "crashgen/sound.cpp": "int one() { return 1; }\n",
    "crashgen/null.cpp": NULL,
    "crashgen/null.c": NULL,
    "crashgen/stray.c": "int stray;\n",
    # The analyser is off in tests/.
    "tests/sound.cpp": NULL,
    "tests/branches.cpp": "int pick(int n) { if (n) return 1; else return 1; }\n",
}


@pytest.mark.parametrize("depth", [[], ["--deep"]])
def test_planted_faults_are_found_and_no_file_is_passed_over(root, tmp_path, depth):
    for name, text in {"CMakeLists.txt": PROJECT, **FILES}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    for name in (".clang-tidy", "tests/.clang-tidy"):
        shutil.copy(root / name, tmp_path / name)
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def run(*argv):
        return subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)

    def tidy(*files):
        done = run(sys.executable, root / "scripts/tidy.py", "--build=b", *depth, *files)
        errors = [line for line in done.stdout.splitlines() if ": error: " in line]
        return done.returncode, sorted(Path(line.partition(":")[0]).name for line in errors)

    assert run("cmake", "-GNinja", "-Bb", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON").returncode == 0
    assert tidy(*FILES.keys() - {"crashgen/stray.c"}) == (1, ["branches.cpp", "null.c", "null.cpp"])
    assert tidy("crashgen/sound.cpp", "tests/sound.cpp") == (0, [])
    assert tidy("crashgen/sound.cpp", "crashgen/stray.c") == (1, [])
