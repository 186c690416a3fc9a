"""A results folder has one writer and one run's files, and an interrupted campaign is kept."""

import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from click.testing import CliRunner

from ctfs_harness.cli import cli as harness
from ctfs_harness.crash import runner
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.results import ResultsFolder

RESULTS = Path(__file__).resolve().parents[1] / "fixtures/results"


def invoke(*words):
    return CliRunner().invoke(harness, list(map(str, words)), catch_exceptions=False)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def interrupt(fake, monkeypatch):
    """Leaves a campaign in a folder that got about half way."""
    monkeypatch.setattr(runner, "_AHEAD", 2)

    def make(index):
        if index == 5:
            raise KeyboardInterrupt
        return fake.workload(index)

    def run(out):
        with pytest.raises(KeyboardInterrupt):
            fake(out, count=9, make=make)

    return run


@pytest.mark.parametrize(
    "words",
    [
        "crash --workload append --out out",
        "crash --workload append --resume --recorder valgrind --out out",
        "crash --image pool --check false{} --out out -- true",
        "mutants --out out",
        "mutants --mutant extra-fence --out .",
        "bench --out out",
        "nightly --site out",
        "report results/crash --out out",
        "report results/bench --out out",
        "report results/crash results/program --out out",
        "report results/crash",
        "report results/bench",
        "report results/night",
    ],
)
def test_a_second_writer_is_refused_before_it_touches_anything(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RESULTS, "results")
    Path("pool").write_bytes(bytes(4096))
    held = "extra-fence" if words.endswith(".") else "out" if " out" in words else words.split()[1]
    with ResultsFolder(Path(held)):
        before = contents(tmp_path)
        with pytest.raises(InputError, match=f"{held} is in use"):
            invoke(*words.split())
        assert contents(tmp_path) == before


def test_the_lock_dies_with_its_holder_though_a_child_lives_on(tmp_path):
    script = """if True:
        import pathlib, subprocess, sys
        from ctfs_harness.results import ResultsFolder
        folder = ResultsFolder(pathlib.Path(sys.argv[1]))
        subprocess.run(["sh", "-c", "echo; exec cat"], close_fds=False)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="in use"):
            ResultsFolder(tmp_path)
        holder.kill()
        holder.wait()
        assert ResultsFolder(tmp_path).write("report.html", "").exists()


def test_a_run_whose_folder_was_removed_stays_out_of_the_next_one(tmp_path):
    first = ResultsFolder(tmp_path / "out")
    first.write("report.html", "first")
    shutil.rmtree(first.path)
    ResultsFolder(first.path).write("report.html", "second")
    for attempt in (first.clear, lambda: first.write("report.html", "first")):
        with pytest.raises(CannotRunError, match="moved or removed"):
            attempt()
    assert (first.path / "report.html").read_text() == "second"


@pytest.mark.parametrize("second", ["afresh", "resumed", "another kind"])
def test_no_view_outlives_its_result_at_any_step(fake, interrupt, tmp_path, monkeypatch, second):
    """A kill leaves the folder as it is after some rename or unlink, so each of those is seen."""
    interrupt("out")
    out, names = tmp_path / "out", ("result.json", "junit.xml", "report.html")
    old = {name: (out / name).read_bytes() for name in names}
    steps = []

    def watched(call):
        def step(path, *rest, **options):
            done = call(path, *rest, **options)
            present = [name for name in names if (out / name).exists()]
            steps.append({(out / name).read_bytes() == old[name] for name in present})
            assert "result.json" in present or not present
            return done

        return step

    for name in ("replace", "unlink"):
        monkeypatch.setattr(Path, name, watched(getattr(Path, name)))
    if second == "another kind":
        invoke("report", RESULTS / "bench", "--out", out)
    else:
        fake("out", count=9, resume=second == "resumed")
    assert steps[-1] == {False}
    assert {True, False} not in steps


def test_mutants_leave_no_file_of_an_earlier_campaign(fake, tmp_path, monkeypatch):
    def unbuilt(*_):
        raise CannotRunError("not built")

    fake("out", count=4)
    monkeypatch.setattr("ctfs_harness.mutants.runner._try_mutant", unbuilt)
    invoke("mutants", "--mutant", "extra-fence", "--out", tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").glob("*.*")} == {
        *(".ctfs-harness", "result.json", "report.html")
    }


def test_a_new_run_keeps_an_interrupted_campaign_aside(
    fake, interrupt, findings, result, tmp_path, capsys
):
    interrupt("out")
    reached = result("out")["shares"][0]["reached"]
    fake("out", count=2, seed=1)
    said = capsys.readouterr().err
    assert f"after {reached} of 18 runs" in said
    assert f"--resume --out {tmp_path}/out/interrupted-1" in said

    interrupt("out")
    assert "--resume" in invoke("report", RESULTS / "bench", "--out", tmp_path / "out").stderr
    fake("whole", count=9)
    for kept in ("out/interrupted-1", "out/interrupted-2"):
        assert result(kept)["totals"]["runs"] > 0
        fake(kept, count=9, resume=True)
        assert findings(kept) == findings("whole")


def test_progress_that_cannot_be_kept_aside_is_not_written_over(fake, interrupt, tmp_path):
    interrupt("out")
    before = (tmp_path / "out/result.json").read_bytes()
    fsync, calls = os.fsync, count()

    def full_once(descriptor):
        if not next(calls):
            raise OSError(28, "No space left on device")
        fsync(descriptor)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(CannotRunError, match="No space"):
        patch.setattr(os, "fsync", full_once)
        fake("out", count=2)
    assert (tmp_path / "out/result.json").read_bytes() == before


@pytest.mark.parametrize("fail_fast", [False, True])
def test_a_campaign_that_came_to_its_end_is_simply_replaced(fake, tmp_path, capsys, fail_fast):
    assert (fake("out", count=9, fail_fast=fail_fast).totals.runs < 18) == fail_fast
    (tmp_path / "out/.result.json.1.partial").touch()
    fake("out", count=1)
    assert "--resume" not in capsys.readouterr().err
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        *(".ctfs-harness", "result.json", "report.html", "junit.xml")
    }
