"""Fixtures for the tests of the binary recorders."""

import functools
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from ctfs_harness import recorders
from ctfs_harness.errors import CannotRunError
from ctfs_harness.recorders import base, journal, selftest
from ctfs_harness.recorders.trace import read_trace

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """Compiles one of programs/, once for each set of flags."""

    @functools.cache
    def build(name, *flags):
        made = tmp_path_factory.mktemp(name) / name
        return selftest.compile_program(PROGRAMS / f"{name}.c", made, *flags)

    return build


@dataclass
class Rig:
    """A pool of zeros, its copy, and a folder for the recorder's output."""

    pool: Path
    before: Path
    out: Path
    scenes: Path

    def resize(self, size):
        for image in (self.pool, self.before):
            image.touch()
            os.truncate(image, size)

    def record(self, argv, recorder="valgrind", **options):
        return recorders.record(
            recorder, argv, self.pool, before=self.before, out=self.out, **options
        )

    def play(self, scene, number=0, **options):
        """The trace of one scene of scenes.c."""
        return read_trace(self.record([self.scenes, self.pool, scene, str(number)], **options))


@pytest.fixture
def rig(tmp_path, program):
    folder = tmp_path / 'it\'s a "%p" $folder'
    folder.mkdir()
    made = Rig(folder / "the pool", folder / "before", folder / "out", program("scenes"))
    made.resize(selftest.POOL_BYTES)
    return made


@pytest.fixture
def real_pmemcheck():
    try:
        recorders.RECORDERS["pmemcheck"].find(None)
    except CannotRunError as error:
        pytest.skip(f"pmemcheck is in no registry: {error}")


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty cache, but for the assembler, which is slow to build."""
    assembler = journal.find_assembler()
    monkeypatch.setattr(journal, "find_assembler", lambda: assembler)
    monkeypatch.setenv("CTFS_HARNESS_CACHE", str(tmp_path / "the cache"))
    return tmp_path / "the cache"


@pytest.fixture
def own_sources(tmp_path, monkeypatch, own_cache):
    """A copy of crashgen/record/ that the recorders are built from, and that may be edited."""
    copy = shutil.copytree(base.native_folder(), tmp_path / "recorders")
    monkeypatch.setattr(base, "native_folder", lambda: copy)
    return copy
