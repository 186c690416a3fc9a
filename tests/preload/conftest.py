"""Fixtures for running programs with an image at /ctfs."""

import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from ctfs_harness import launcher, native

HERE = Path(__file__).parent
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "LC_ALL": "C",
    "TZ": "UTC",
    "HOME": "/nonexistent",
    "PYTHONDONTWRITEBYTECODE": "1",
}

PRELUDE = """
import ctypes, errno, fcntl, os, select, socket, struct, sys

def attempt(call, *args, **options):
    try:
        return call(*args, **options)
    except OSError as error:
        return errno.errorcode[error.errno]

def show(call, *args, **options):
    print(attempt(call, *args, **options))

def read(path, **options):
    return os.read(os.open(path, os.O_RDONLY, **options), 100).decode()

def write(path, text="text", **options):
    return os.write(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666, **options), text.encode())

def syscall(*args):
    libc = ctypes.CDLL(None, use_errno=True)
    libc.syscall.restype = ctypes.c_long
    result = libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in args))
    return result if result >= 0 else errno.errorcode[ctypes.get_errno()]

top = sys.argv[-1]
os.chdir(top)
"""


def run(argv, expect=0, env=None, **options):
    done = subprocess.run(
        [str(word) for word in argv],
        env={**ENVIRONMENT, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600,
        **options,
    )
    assert done.returncode == expect, done.stdout[-3000:] + done.stderr[-3000:]
    return done


class Image:
    def __init__(self, folder):
        self.path, self.plain = folder / "image", folder / "plain"
        self.plain.mkdir(mode=0o755)
        run([native.program("mkfs.ctfs"), self.path, "--size", "128M"])

    def prefix(self, mode="sync"):
        return launcher.prefix(self.path, mode=mode)

    def run(self, *argv, mode="sync", **options):
        return run([*self.prefix(mode), *argv], **options)

    def fsck(self):
        """It must also have been unmounted, so that recovery hides no leak."""
        report = run([native.program("fsck.ctfs"), self.path]).stdout
        assert ": clean. " in report
        return report

    def compare(self, *argv, mode="sync", **options):
        """Runs a command with /ctfs, and with a plain directory, as its last argument."""
        expected = run([*argv, self.plain], **options)
        found = self.run(*argv, "/ctfs", mode=mode, **options)
        assert found.stdout == expected.stdout.replace(str(self.plain), "/ctfs")
        assert found.stderr == expected.stderr.replace(str(self.plain), "/ctfs")
        self.fsck()
        return found.stdout

    def compare_script(self, script, **options):
        return self.compare("bash", "-euo", "pipefail", "-c", f'cd "$0"\n{script}', **options)


@pytest.fixture(name="run", scope="session")
def run_on_the_host():
    return run


@pytest.fixture(scope="session")
def python():
    """The command for a script that follows PRELUDE, and takes a directory as its last argument."""
    return lambda script: (sys.executable, "-S", "-c", PRELUDE + textwrap.dedent(script))


@pytest.fixture
def image():
    """In memory, since fsync on a disk would take most of the time."""
    assert not os.path.lexists("/ctfs"), "these tests need a host that has no /ctfs"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        Path(folder).chmod(0o755)
        yield Image(Path(folder).resolve())
    assert not os.path.lexists("/ctfs")


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Compiles a file of this folder, or C text, once for each set of flags."""
    built = {}

    def compile_once(source, *flags):
        if (source, flags) not in built:
            folder = tmp_path_factory.mktemp("built")
            path = HERE / source if source.endswith(".c") else folder / "program.c"
            if path.parent == folder:
                path.write_text(source)
            options = ["-O2", "-D_GNU_SOURCE", "-pthread", "-fexceptions"]
            run([*native.compiler("CC"), *options, path, "-o", folder / "program", *flags])
            built[source, flags] = folder / "program"
        return built[source, flags]

    return compile_once


@pytest.fixture(scope="session")
def cases_of():
    """The names in a C program's table of cases."""

    def names(source):
        table = (HERE / source).read_text().rpartition("cases[] = {")[2]
        return table.split('"')[1::2]

    return names
