"""What the module is built with, for a kernel that is not this machine's."""

import shutil
import subprocess
from pathlib import Path

import pytest

from ctfs_harness.errors import CannotRunError
from ctfs_harness.lab import distributions, kbuild, module
from ctfs_harness.lab.kernel import Kernel
from ctfs_harness.lab.programs import Program


def test_a_kernel_that_is_too_old_is_refused_before_anything_is_fetched(tmp_path):
    with pytest.raises(CannotRunError, match=r"needs Linux 6\.1 or later.* 5\.15\.0-91"):
        module.build(Kernel(tmp_path / "absent", "5.15.0-91-generic", None))


def test_a_stand_in_starts_its_programs_on_other_libraries(tmp_path):
    tree, libraries = tmp_path / "it's a tree", tmp_path / "libraries"
    for folder in (tree, libraries / "lib64"):
        folder.mkdir(parents=True)
    shell = Path(shutil.copy("/bin/sh", tree / "shell"))
    (tree / "text").write_text("kept")
    for name, path in Program(shell).libraries().items():
        shutil.copy(path, libraries / "lib64" / Path(name).name)

    folder = kbuild.stand_in(tree, tmp_path / "stand-in", libraries)
    script = "echo $0; cat /proc/$$/maps; true"
    said = subprocess.check_output([folder / "shell", "-c", script], text=True)
    assert said.startswith(f"{folder}/shell\n")
    assert f"{libraries}/lib64/libc." in said
    assert (folder / "text").read_text() == "kept"


def test_the_usual_compiler_is_tried_where_the_kernels_own_is_not_offered(tmp_path, monkeypatch):
    def refuse(bundles):
        raise CannotRunError(f"there is no {bundles[0].package}")

    (tmp_path / ".config").write_text("CONFIG_GCC_VERSION=990100\n")
    monkeypatch.setenv(kbuild.HEADERS_VARIABLE, str(tmp_path))
    monkeypatch.setattr(distributions, "fetch", refuse)
    setup = kbuild.prepare(Kernel(tmp_path / "image", "6.8.0", None), tmp_path)
    assert shutil.which(setup.arguments[-1].removeprefix("CC=").split()[0])
    assert "GCC 99 built that kernel" in setup.doubt
    assert "no gcc-99" in setup.doubt
