"""Fixtures for running programs with an image at /ctfs."""

import os
import subprocess
import tempfile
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
