"""`cmake --install`, as a C programmer meets it."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from ctfs_harness import __version__, native


def call(*argv, **env):
    done = subprocess.run(argv, capture_output=True, text=True, env={**os.environ, **env})
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(root, tmp_path_factory):
    """An installed tree, which has since been moved."""
    base, cmake = tmp_path_factory.mktemp("installed"), native.build_tool("cmake")
    build = Path(os.environ.get("CTFS_TEST_BUILD", root / "build" / "plain"))
    if not (build / "CMakeCache.txt").exists():
        build = base / "build"
        ninja = f"-DCMAKE_MAKE_PROGRAM={native.build_tool('ninja')}"
        call(cmake, "-GNinja", ninja, "-S", root, "-B", build)
    call(cmake, "--build", build, "--target", "ctfs")
    call(cmake, "--install", build, "--prefix", base / "first")
    return (base / "first").rename(base / "moved")


def pkg_config(prefix, *options):
    (file,) = prefix.rglob("ctu.pc")
    return shlex.split(call("pkg-config", *options, "ctu", PKG_CONFIG_PATH=str(file.parent)))


@pytest.mark.parametrize("static", [False, True])
def test_the_example_builds_and_runs(prefix, tmp_path, static):
    (example,) = prefix.rglob("hello.c")
    flags = pkg_config(prefix, "--cflags", "--libs", *["--static"] * static)
    strict = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", *["-static"] * static]
    call(*native.compiler("CC"), *strict, example, *flags, "-o", tmp_path / "hello")

    (libdir,) = [""] if static else pkg_config(prefix, "--variable=libdir")
    call(prefix / "bin/mkfs.ctfs", "--size", "8M", tmp_path / "pm.img")
    for times in (1, 2):
        said = call(tmp_path / "hello", tmp_path / "pm.img", LD_LIBRARY_PATH=libdir)
        assert said == "hello\n" * times
    run = [prefix / "bin/ctfs-run", "--image", tmp_path / "pm.img", "--"]
    assert call(*run, "cat", "/ctfs/greetings") == said
    call(prefix / "bin/fsck.ctfs", tmp_path / "pm.img")


def test_each_header_stands_alone_and_the_library_has_what_they_declare(prefix):
    declared = set()
    for header in (prefix / "include").iterdir():
        call(*native.compiler("CC"), "-Wall", "-Werror", "-fsyntax-only", "-xc", header)
        call(*native.compiler("CXX"), "-Wall", "-Werror", "-fsyntax-only", "-xc++", header)
        declared |= set(
            re.findall(r"^(?!typedef|static)\w.*?\b(ctu_\w+)\(", header.read_text(), re.M)
        )
    (library,) = prefix.rglob("libctu.so")
    exported = call("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert "ctu_mount" in declared
    assert set(exported) == declared
    assert pkg_config(prefix, "--modversion") == [__version__]
