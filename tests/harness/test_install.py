"""An installed copy works outside the checkout, for an ordinary user."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from ctfs_harness import __version__

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
PATH = "/usr/local/bin:/usr/bin:/bin"
# What is not installed. Any other folder must be, so a new one has to be shipped or named here.
FOR_DEVELOPERS = ("ci", "docs", "scripts", "tests", "LICENSES")
# Optimising takes most of a build's time, and has no bearing on what is installed. The slow forms
# are built as a user's are.
QUICK_BUILD = {"CMAKE_BUILD_TYPE": "None", "CFLAGS": "-O1"}


def python_for_all():
    """Root's own Python may lie where nobody else can run it."""
    probe = "import sys, venv; sys.exit(sys.version_info < (3, 10))"
    for python in (sys.executable, "/usr/bin/python3"):
        try:
            if subprocess.run([python, "-I", "-c", probe], cwd="/", **NOBODY).returncode == 0:
                return python
        except OSError:
            continue
    pytest.skip("there is no Python 3.10 that an ordinary user can run")


def call(*argv, env=None, **options):
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | (env or {})
    done = subprocess.run(argv, capture_output=True, text=True, env=env, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commit_a_copy(root, checkout):
    """The checkout as it is now, less what git ignores. Returns the names of its files."""
    made = (".git", ".venv", ".*_cache", ".hypothesis", "__pycache__", "*.egg-info")

    def ignore(folder, names):
        outputs = {"build", "dist", "results"} if Path(folder) == root else set()
        return outputs | shutil.ignore_patterns(*made)(folder, names)

    shutil.copytree(root, checkout, symlinks=True, ignore=ignore)
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for step in (["init"], ["add", "--all"], ["commit", "--no-gpg-sign", "-m", "A copy"]):
        call(*git, *step)
    return call(*git, "ls-files", "-z").split("\0")[:-1]


def installed_name(name):
    """Where a file of the checkout is in site-packages, or None."""
    top, _, rest = name.partition("/")
    hidden = any(part.startswith(".") for part in name.split("/"))
    if hidden or top in FOR_DEVELOPERS or (not rest and name != "CMakeLists.txt"):
        return None
    return rest if top in ("harness", "reports") else f"ctfs_harness/_sources/{name}"


def package(form, checkout, names):
    """What to give pip."""
    if form == "git":
        return f"git+{checkout.as_uri()}"
    call(sys.executable, "-m", "build", f"--{form}", "--outdir", checkout.parent / "dist", checkout)
    (made,) = (checkout.parent / "dist").iterdir()
    if form == "sdist":
        with tarfile.open(made) as archive:
            held = {name.partition("/")[2] for name in archive.getnames()}
        assert {name for name in names if name.startswith(FOR_DEVELOPERS)} <= held
    else:
        assert made.name == f"ctfs_harness-{__version__}-py3-none-linux_x86_64.whl"
    return made


@pytest.fixture(
    scope="module",
    params=["sdist", *(pytest.param(form, marks=pytest.mark.slow) for form in ("wheel", "git"))],
)
def installed(request, root):
    """Runs the installed ctfs-harness. The sources that it came from are gone by then."""
    python = python_for_all()
    with tempfile.TemporaryDirectory() as name:
        base = Path(name)
        base.chmod(0o755)
        names = commit_a_copy(root, base / "checkout")
        call(python, "-m", "venv", "--without-pip", base / "venv")
        pip = [sys.executable, "-m", "pip", "--python", base / "venv", "install", "--no-compile"]
        env = QUICK_BUILD if request.param == "sdist" else {}
        made = package(request.param, base / "checkout", names)
        call(*pip, "--quiet", made, env=env, umask=0o022)
        shutil.rmtree(base / "checkout")
        home = base / "a home"
        home.mkdir()
        home.chmod(0o777)

        def harness(*args, expect=0):
            done = subprocess.run(
                [base / "venv/bin/ctfs-harness", *args],
                cwd=home,
                env={"HOME": str(home), "PATH": PATH},
                capture_output=True,
                text=True,
                **NOBODY,
            )
            assert done.returncode == expect, done.stdout + done.stderr
            return done

        (harness.site,) = base.glob("venv/lib/*/site-packages")
        harness.names = names
        yield harness


def test_every_file_that_a_user_needs_is_installed(installed):
    wanted = filter(None, map(installed_name, installed.names))
    assert [name for name in wanted if not (installed.site / name).exists()] == []
    (record,) = installed.site.glob("ctfs_harness-*/top_level.txt")
    assert record.read_text().split() == ["ctfs_harness", "ctfs_reports"]


def test_ctfs_passes_with_nothing_to_build_and_a_mutant_fails(installed):
    done = installed("crash", "--workload", "append")
    assert "Building" not in done.stderr
    assert re.search(r"crashed [1-9][\d,]+ of ctFS's", done.stdout)
    done = installed("crash", "--workload", "append", "--mutant", "no-fence-data-size", expect=1)
    assert "libctu/" in done.stdout


def test_a_program_runs_on_an_image(installed):
    installed("mkfs", "img", "--size", "8M")
    installed("exec", "--image", "img", "--", "sh", "-c", "echo kept > /ctfs/file")
    assert installed("exec", "--image", "img", "--", "cat", "/ctfs/file").stdout == "kept\n"
    installed("fsck", "img")


@pytest.mark.slow
def test_the_valgrind_tool_is_built_on_first_use(installed):
    installed("crash", "--workload", "append", "--mode", "sync", "--recorder", "valgrind")


@pytest.mark.slow
def test_the_guest_benchmark_runs(installed):
    small = ("--workload", "append", "--size", "1M", "--repeat", "1", "--no-instructions")
    said = installed("bench", "--compare", "ext4-dax", "--accel", "tcg", *small).stdout
    assert "ext4-dax/ctfs-sync" in said
    assert "kmod back end" in said
