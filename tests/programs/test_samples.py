"""Real programs and saved logs: the sound ones pass, and each planted bug is found."""

import gzip
import os
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from ctfs_harness.errors import CannotRunError
from ctfs_harness.recorders import RECORDERS

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "variant", "options", "code"),
    [
        ("redo", "ok", ["--require-exhaustive"], 0),
        pytest.param("redo", "noflush", [], 1, marks=slow),
        pytest.param("redo", "nofence", [], 1, marks=slow),
        ("list", "ok", ["--require-exhaustive"], 0),
        pytest.param("list", "noflush", [], 1, marks=slow),
        ("list", "nofence", [], 1),
        pytest.param("list", "lateflush", [], 1, marks=slow),
        pytest.param("list", "earlyhead", [], 1, marks=slow),
        ("list", "earlyhead", ["--model", "eadr"], 1),
        pytest.param("list", "noflush", ["--model", "eadr"], 0, marks=slow),
        ("tx", "ok", ["--budget", "4"], 0),
        ("tx", "noadd", ["--budget", "4"], 1),
        pytest.param("tx", "ok", [], 0, marks=slow),
        pytest.param("tx", "noadd", [], 1, marks=slow),
    ],
)
def test_sample_programs(cli, program, result, tmp_path, name, variant, options, code):
    command = program(name)
    before = (tmp_path / "pool").read_bytes()
    cli(*command, *options, "--", f"./{name}", variant, "pool", expect=code)
    totals, recording = result()["totals"], result()["recording"]
    assert (tmp_path / "pool").read_bytes() == before
    assert (recording["recorder"], recording["verified"]) == ("valgrind", True)
    assert totals["crash_points"] == totals["exhaustive_points"] + totals["bounded_points"]
    assert 1 < totals["states_checked"] <= 1000


@pytest.mark.parametrize(
    ("name", "run", "output"),
    [
        ("journal", "append pool 3", None),
        pytest.param("journal", "append pool 3 no-fence", "record 1 is torn", marks=slow),
        ("journal", "append pool 3 no-persist", "has 0 records, and 1 were promised"),
        pytest.param("stack", "push pool 1", None, marks=slow),
        pytest.param("stack", "push pool 1 no-snapshot", "the height is", marks=slow),
    ],
)
def test_examples(cli, program, name, run, output):
    done = cli(*program(name), "--", f"./{name}", *run.split(), expect=int(bool(output)))
    assert (output or "PASS") in done.stdout


@pytest.mark.parametrize(("variant", "code"), [("ok", 0), ("noadd", 1)])
def test_under_pmemcheck_the_bytes_that_it_missed_are_listed(cli, program, result, variant, code):
    try:
        RECORDERS["pmemcheck"].find(None)
    except CannotRunError as error:
        pytest.skip(f"no registry has pmemcheck: {error}")
    done = cli(
        *program("tx"), "--recorder", "pmemcheck", "--", "./tx", variant, "pool", expect=code
    )
    assert "the trace does not rebuild" in done.stdout
    assert result()["recording"]["missed"] and not result()["recording"]["verified"]


@pytest.mark.parametrize(
    ("name", "code"), [("redo_ok", 0), ("tx_ok", 0), ("redo_noflush", 1), ("list_nofence", 1)]
)
def test_saved_logs(cli, saved, result, name, code):
    done = cli(*saved(name), "--require-exhaustive", expect=code)
    assert "unverified" in done.stdout and "lossy" in done.stdout
    assert result()["totals"]["bounded_points"] == 0


def test_the_first_and_last_images_are_shown(cli, saved, root, tmp_path):
    name = "redo_noflush"
    command = saved(name)
    (tmp_path / "seen").mkdir()
    cli(*command, "--check", "cp {} $(mktemp -p seen)", expect=0)
    seen = {path.read_bytes() for path in (tmp_path / "seen").iterdir()}
    for end in ("before", "after"):
        assert gzip.decompress((root / f"tests/pmemcheck/{name}.{end}.gz").read_bytes()) in seen


def test_warnings_name_the_line(cli, program, result, tmp_path):
    done = cli(*program("redo"), "--", "./redo", "noflush", "pool", expect=1)
    warnings = {(w["kind"], w["site"].rpartition("/")[2]): w for w in result()["warnings"]}
    assert set(warnings) == {
        ("not-durable", "redo.c:23"),
        ("not-durable", "redo.c:24"),
        ("redundant-fence", "redo.c:26"),
    }
    assert "pmem_drain" in warnings["redundant-fence", "redo.c:26"]["source_line"]
    for text in (done.stdout, (tmp_path / "out" / "report.html").read_text()):
        assert "redo.c:23" in text and "2 of 4 stores never made durable: 16 bytes" in text


def test_a_failure_is_shrunk_and_replays_from_its_folder_alone(cli, saved, result, tmp_path):
    cli(*saved("list_nofence"), expect=1)
    (failure,) = result()["failures"]
    (crash,) = failure["finding"]["crashes"]
    assert [store["site"] for store in crash["durable"]] == ["list.c:29"]
    assert crash["lost"][0]["site"] == "list.c:25"
    assert ElementTree.parse(tmp_path / "out" / "junit.xml").getroot().get("failures") == "1"

    cli("report", "out", "--out", "copy", expect=1)
    shutil.rmtree(tmp_path / "out")
    for name in ("pool", "log"):
        (tmp_path / name).unlink()
    done = cli("replay", "copy", failure["id"], "--save-image", "crash.img", expect=1)
    assert "list.c:25" in done.stdout
    image = (tmp_path / "crash.img").read_bytes()
    assert image == b"\1" + bytes(4095)
    assert subprocess.run(["./list", "check", "crash.img"], cwd=tmp_path).returncode == 1

    assert (
        "not reproduced" in cli("replay", "copy", failure["id"], "--check", "true", expect=3).stderr
    )
    # A checker that is gone fails on every image. That is no reproduction, but the image is saved.
    (tmp_path / "list").unlink()
    done = cli("replay", "copy", failure["id"], "--save-image", "again.img", expect=2)
    assert "untouched image" in done.stderr
    assert (tmp_path / "again.img").read_bytes() == image
    os.truncate(tmp_path / "copy" / "program.zip", 100)
    assert "program.zip: damaged" in cli("report", "copy", "--out", "again", expect=2).stderr
    assert "program.zip: damaged" in cli("replay", "copy", failure["id"], expect=2).stderr


def test_a_log_reads_alike_with_crlf_and_messages_and_from_a_pipe(cli, saved, result, tmp_path):
    command = saved("list_nofence")
    cli(*command, expect=1)
    clean = result()
    text = (tmp_path / "log").read_text().replace("|FLUSH", "Warning: noted\n==7== |FLUSH")
    (tmp_path / "dirty").write_bytes(text.replace("\n", "\r\n").encode())
    (tmp_path / "log").unlink()
    os.mkfifo(tmp_path / "log")
    with subprocess.Popen(["cp", "dirty", "log"], cwd=tmp_path):
        cli(*command, expect=1)
    for key in ("failures", "totals", "warnings"):
        assert result()[key] == clean[key]
    cli("replay", "out", clean["failures"][0]["id"], expect=1)
