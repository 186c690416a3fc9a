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


@pytest.fixture(scope="session")
def fault(tmp_path_factory):
    """The environment in which the posix target commits one fault of faulty_io.c."""
    library = tmp_path_factory.mktemp("fault") / "faulty_io.so"
    source = Path(__file__).with_name("faulty_io.c")
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE"]
    subprocess.run([*native.compiler("CC"), *flags, source, "-o", library], check=True)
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
