import json
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from ctfs_harness import native


@pytest.fixture(scope="session")
def driver():
    return native.program("ctfs-micro")


@pytest.fixture
def shm():
    """An empty directory on tmpfs, which the test must leave empty."""
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="ctfs test ") as name:
        yield Path(name)
        assert not list(Path(name).iterdir())


@pytest.fixture
def bench(cli, driver, shm, tmp_path):
    """The finished command, and its result if it wrote one."""

    def run(*args, expect, env=None):
        done = cli("bench", "--tmpfs", shm, "--out", "out", *args, expect=expect, env=env)
        path = tmp_path / "out" / "result.json"
        return done, json.loads(path.read_text()) if path.exists() else None

    return run


@pytest.fixture(scope="session")
def preloadable(tmp_path_factory):
    """Compiles one of the C files here."""

    def build(name):
        library = tmp_path_factory.mktemp(name) / f"{name}.so"
        flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", Path(__file__).with_name(f"{name}.c")]
        subprocess.run([*native.compiler("CC"), *flags, "-o", library], check=True)
        return library

    return build


@pytest.fixture(scope="session")
def fault(preloadable):
    """The environment in which the posix target commits one fault of faulty_io.c."""
    library = preloadable("faulty_io")
    return lambda name="", at=0: {"LD_PRELOAD": str(library), "FAULT": name, "FAULT_AT": str(at)}


@pytest.fixture(scope="session")
def wait_for():
    """Polls until a function returns something true, and returns that."""

    def wait(function, seconds=300):
        deadline = time.monotonic() + seconds
        while not (value := function()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.01)
        return value

    return wait


def _living():
    """The id, the parent and the command line of each process that has not ended."""
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            state, parent = (folder / "stat").read_text().rpartition(")")[2].split()[:2]
            command = (folder / "cmdline").read_bytes()
        except OSError:
            continue
        if state != "Z":
            yield int(folder.name), int(parent), command


@pytest.fixture(scope="session")
def children():
    """The children of a process whose command line holds `word`."""
    return lambda of, word: [
        pid for pid, parent, command in _living() if parent == of and word.encode() in command
    ]


@pytest.fixture(scope="session")
def has_ended():
    return lambda pid: pid not in [living for living, _, _ in _living()]
