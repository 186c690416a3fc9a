"""`crash`, `replay` and `mutants` on the real engine and the real ctFS."""

import os
import re
import shlex
import shutil
from contextlib import suppress
from xml.etree import ElementTree

import pytest

from ctfs_harness import sources
from ctfs_harness.mutants.catalogue import find_mutant, load_catalogue, mutate
from ctfs_harness.targets.ctfs.archive import pack

MAIL = """\
mkdir /mail
create /mail/ólð
append /mail/ólð 5000
---
write /mail/ólð 4090 12k     # path, offset, length
link /mail/ólð /mail/copy
rename /mail/copy /kept
rmdir /mail                  # ENOTEMPTY on both
"""

SMALL = "create /log\n---\nappend /log 100\nchmod /log 600\nappend /log 4k\n"


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.txt").write_text(SMALL)
    return ("--workload", "small.txt", "--out", "out")


def plant(folder, name):
    """Edits a copy of ref-impl/ as a mutant would, and leaves its time stamps as they were."""
    for path, data in mutate(sources.read_ref_impl(folder), find_mutant(name)).items():
        before = (folder / path).stat()
        (folder / path).write_bytes(data)
        os.utime(folder / path, ns=(before.st_atime_ns, before.st_mtime_ns))


def insert(folder, path, function, statement):
    """Puts a statement at the start of a function, and returns its line number."""
    text = (folder / path).read_text()
    at = re.search(rf"^\w[^;\n]* \*?{function}\([^;{{]*\{{\n", text, re.MULTILINE).end()
    (folder / path).write_text(f"{text[:at]}{statement}\n{text[at:]}")
    return text[:at].count("\n") + 1


def test_append_passes_in_both_modes(cli, result, tmp_path):
    done = cli("crash", "--workload", "Append", expect=0)
    assert "PASS append (sync and strict, ADR, depth 2)" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr
    for phase, depth in (("call", 1), ("pswap", 1), ("log commit", 1), ("log apply", 2)):
        assert re.search(rf"^{phase} +{depth} +[1-9]", done.stdout, re.MULTILINE)

    found = result("results/append")
    assert (found["schema"], found["kind"], found["verdict"]) == (1, "crash", "pass")
    assert (found["command"], found["seed"]) == ("ctfs-harness crash --workload Append", 0)
    totals = found["totals"]
    assert (totals["workloads"], totals["failures"]) == (1, 0)
    assert totals["crash_points"] == totals["exhaustive_points"] + totals["bounded_points"]
    assert totals["states_checked"] > totals["recovery_states_checked"] > 0
    assert f"{totals['states_checked']:,} states" in done.stdout
    junit = ElementTree.parse(tmp_path / "results/append/junit.xml").getroot()
    assert [junit.get(key) for key in ("tests", "failures", "errors")] == ["2", "0", "0"]


def test_a_terminal_gets_a_live_bar(start, small):
    ours, theirs = os.openpty()
    run = start("crash", *small, output=theirs, env={"TERM": "xterm", "NO_COLOR": ""})
    os.close(theirs)
    seen = b""
    with suppress(OSError):  # EIO, once the other end is closed
        while data := os.read(ours, 4096):
            seen += data
    os.close(ours)
    assert run.wait() == 0
    assert re.search(rb"Searching .* \d/2 runs", seen)
    assert b"\x1b[32m\x1b[1mPASS" in seen


@pytest.mark.parametrize(
    ("mutant", "workload"),
    [
        ("no-fence-data-size", "append"),
        ("pswap-not-recovered", "append"),
        ("rename-drops-old-first", "rename"),
    ],
)
def test_the_check_can_fail(cli, result, mutant, workload):
    args = ("--workload", workload, "--mutant", mutant, "--mode", "strict", "--out", "out")
    output = cli("crash", *args, expect=1).stdout
    failure = result("out")["failures"][0]
    assert re.match(
        rf"FAIL {workload}/strict, call \d+: .+, crash .+\n  expected  .+\n  found     .+\n", output
    )
    assert re.search(r"^  (durable|lost) .* (ctk|libctu)/[\w/]+\.[ch]:\d+$", output, re.MULTILINE)
    assert f"  replay    ctfs-harness replay out {failure['id']}\n" in output
    assert failure["calls"] < failure["original_calls"]
    assert failure["finding"]["found"] in cli("replay", "out", failure["id"], expect=1).stdout


def test_an_edited_copy_is_tested_as_it_is_and_replays_without_it(
    cli, result, small, ref_impl_copy, tmp_path
):
    cli("crash", *small, "--source", ref_impl_copy, expect=0)
    plant(ref_impl_copy, "no-fence-data-size")
    cli("crash", *small, "--source", ref_impl_copy, expect=1)

    shutil.rmtree(ref_impl_copy)
    (tmp_path / "small.txt").unlink()
    (tmp_path / "out").rename(tmp_path / "moved")
    failure = result("moved")["failures"][0]
    saves = ("--save-image", "crash.img", "--save-workload", "shrunk.txt")
    output = cli("replay", "moved", failure["id"][:6], *saves, expect=1).stdout
    (crash,) = failure["finding"]["crashes"]
    assert crash["durable"] and crash["lost"]
    for each in (crash, *crash["durable"], *crash["lost"]):
        assert f"| {failure['source_lines'][each['site']]}" in output

    image = (tmp_path / "crash.img").read_bytes()
    assert "--force" in cli("replay", "moved", failure["id"], *saves, expect=2).stderr
    assert (tmp_path / "crash.img").read_bytes() == image
    cli("fsck", "crash.img", expect=0)  # its data is wrong, and its structure is not
    cli("crash", "--workload", "shrunk.txt", expect=0)
    cli("crash", "--workload", "shrunk.txt", "--mutant", "no-fence-data-size", expect=1)
    assert "unknown failure" in cli("replay", "moved", "zzz", expect=2).stderr


def test_a_copy_changed_also_outside_the_recorded_build_is_no_pass(
    cli, result, small, ref_impl_copy, tmp_path
):
    (ref_impl_copy / "kmod/Kbuild").write_text("")
    insert(ref_impl_copy, "libctu/host/disk.c", "disk_wait", "return;")
    with (ref_impl_copy / "libctu/files/write.c").open("a") as file:
        file.write("#include <stddef.h>\n")
    output = cli("crash", *small, "--source", ref_impl_copy, "--jobs", "1", expect=3).stdout
    files = ["kmod/Kbuild", "libctu/host/disk.c"]
    found = result("out")
    assert (found["verdict"], found["totals"]["runs"]) == ("incomplete", 2)
    edits = {"tested": ["libctu/files/write.c"], "not_tested": files, "unknown": ""}
    assert found["campaign"]["edits"] == edits
    again = cli("report", "out", expect=3).stdout
    pages = [(tmp_path / "out" / name).read_text() for name in ("report.html", "junit.xml")]
    for text in (output, again, found["incomplete"][0], *pages):
        assert f"tested: 2 changed files outside the recorded build: {', '.join(files)}" in text


def test_a_change_of_owner_is_crashed(cli, result, tmp_path):
    (tmp_path / "owner.txt").write_text("create /f\n---\nchown /f 1 2\n")
    cli("crash", "--workload", "owner.txt", "--out", "out", expect=0)
    assert result("out")["changed_nothing"] == []


@pytest.mark.parametrize("model", ["adr", "eadr"])
def test_a_workload_that_changes_nothing_is_pointed_out(cli, result, tmp_path, model):
    (tmp_path / "typo.txt").write_text("create /log\n---\nappend /lgo 100\nwrite /lgo 0 5000\n")
    (tmp_path / "mode.txt").write_text("create /log\n---\nappend /lgo 100\nchmod /log 600\n")
    named = ("--workload", "typo.txt", "--workload", "mode.txt")
    output = cli("crash", *named, "--model", model, "--jobs", "1", "--out", "out", expect=0).stdout
    assert result("out")["changed_nothing"] == ["typo"]
    for text in (output, (tmp_path / "out/report.html").read_text()):
        assert "crashed calls of typo changed nothing" in text


def test_an_untidy_workload_file_runs_like_a_clean_one(cli, findings, tmp_path):
    untidy = re.sub(r"^\w+ ", lambda call: f"\n\t{call[0].upper()}\t", MAIL, flags=re.MULTILINE)
    for folder, text in (("clean", MAIL), ("untidy", "\ufeff" + untidy.replace("\n", "\r\n"))):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mail.txt").write_bytes(text.encode())
        cli("crash", "--workload", f"{folder}/mail.txt", "--out", folder, expect=0)
    assert findings("untidy") == findings("clean")


def test_the_oracle_stays_in_its_folder(cli, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("mine")
    (tmp_path / "tmp").mkdir()
    calls = [
        f"symlink {outside} /absolute",
        "symlink ../../../outside /relative",
        "create /absolute/new",
        "create /relative/new",
        "truncate /absolute/file 0",
        "chmod /relative/file 0",
        f"unlink {outside}/file",
        "unlink /../../../outside/file",
    ]
    (tmp_path / "escape.txt").write_text("\n".join(calls))
    before = (outside / "file").stat()
    cli("crash", "--workload", "escape.txt", env={"TMPDIR": str(tmp_path / "tmp")}, expect=0)
    assert [path.name for path in outside.iterdir()] == ["file"]
    assert (outside / "file").stat().st_ctime_ns == before.st_ctime_ns
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.parametrize(
    ("statement", "rule"),
    [
        ("__builtin_trap();", "fault"),
        ("for (;;) pm_drain();", "hang"),
        ("((volatile char *)space_at(fs, 0))[-(1L << 28)] = 1;", "outside-image"),
    ],
)
def test_a_recovery_that_goes_wild_is_a_failure_and_the_run_goes_on(
    cli, result, small, ref_impl_copy, statement, rule
):
    insert(
        ref_impl_copy,
        "libctu/log/redo.c",
        "redo_replay",
        f"if (redo_slot(fs, slot)->committed) {{ {statement} }}",
    )
    cli("crash", *small, "--source", ref_impl_copy, "--timeout", "0.2", "--depth", "1", expect=1)
    found = result("out")
    assert {failure["finding"]["rule"] for failure in found["failures"]} == {rule}
    assert (found["totals"]["runs"], found["incomplete"]) == (2, [])


def test_a_bounded_point_is_reported(cli, result, tmp_path):
    (tmp_path / "torn.txt").write_text("create /f\nappend /f 8k\n---\nwrite /f 0 8k\n")
    args = ("crash", "--workload", "torn.txt", "--mode", "sync", "--budget", "8", "--out", "out")
    assert "bounded at" in cli(*args, expect=0).stdout
    cli(*args, "--require-exhaustive", expect=3)
    assert result("out")["verdict"] == "incomplete"


def test_the_pruning_audit_checks_more_states(cli, result, small):
    cli("crash", *small, "--pruning-audit", "2", expect=0)
    assert result("out")["totals"]["states_audited"] > 0


def test_changed_code_gets_the_pruning_audit_unasked(cli, result, small, ref_impl_copy):
    """The baseline is what differs here, so that ctFS need not be built again."""
    changed = ("--baseline", ref_impl_copy)
    insert(ref_impl_copy, "libctu/log/redo.c", "redo_commit", "pm_drain();")
    for words, audited in (((), False), (changed, True), ((*changed, "--pruning-audit=0"), False)):
        cli("crash", *small, *words, expect=0)
        assert bool(result("out")["totals"]["states_audited"]) == audited


def test_unasked_the_audit_takes_a_sample_of_a_suite(cli, result, ref_impl_copy):
    insert(ref_impl_copy, "libctu/log/redo.c", "redo_commit", "pm_drain();")
    suite = ("--suite", "seq1", "--sample", "5%", "--baseline", ref_impl_copy, "--out", "out")
    audited = []
    for words in ((), ("--pruning-audit",)):
        cli("crash", *suite, *words, expect=0)
        audited.append(result("out")["totals"]["states_audited"])
    assert 0 < audited[0] < audited[1] / 4


def test_the_fence_audit_tells_a_needed_fence_from_a_spare_one(cli, result, small, ref_impl_copy):
    spare = insert(ref_impl_copy, "libctu/log/redo.c", "redo_commit", "pm_drain();")
    output = cli("crash", *small, "--source", ref_impl_copy, "--fence-audit", expect=0).stdout
    assert re.search(rf"fence libctu/log/redo.c:{spare} .* never shown to be needed", output)
    needed = [site for site in result("out")["fence_audit"] if site["needed"]]
    assert {site["site"].split()[0] for site in needed} == {"fence", "flush"}
    output = cli("replay", "out", needed[0]["witness"]["id"], expect=1).stdout
    assert output.startswith(f"Without the {needed[0]['site']}:\nFAIL")


def test_mutants_records_what_caught_each_bug(cli, result, small):
    control = next(name for name, m in load_catalogue().items() if m.kind == "control")
    chosen = ("--mutant", "no-fence-data-size", "--mutant", control)
    cli("mutants", *small, *chosen, expect=0)
    caught, passed = result("out")["mutants"]
    assert (caught["verdict"], caught["caught_by"]) == ("fail", "small/sync")
    assert (passed["expected"], passed["verdict"], passed["runs"]) == ("pass", "pass", 2)
    cli("replay", "out/no-fence-data-size", caught["failure_id"], expect=1)
    cli("report", "out", expect=0)

    assert "MISSED" in cli("mutants", *small, "--mutant", "rename-drops-old-first", expect=1).stdout


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda copy: insert(copy, "libctu/log/redo.c", "redo_commit", "oops;"), "failed to build"),
        (lambda copy: plant(copy, "rename-drops-old-first"), "does not fit"),
        (lambda copy: plant(copy, "no-fence-data-size"), "fails without the mutant too"),
    ],
)
def test_a_mutant_that_proves_nothing_is_no_catch(cli, result, small, ref_impl_copy, spoil, cause):
    spoil(ref_impl_copy)
    chosen = ("--mutant", "rename-drops-old-first", "--source", ref_impl_copy)
    assert cause in cli("mutants", *small, *chosen, expect=3).stdout
    assert [row["verdict"] for row in result("out")["mutants"]] == ["incomplete"]


def test_a_copy_that_does_not_compile_says_where(cli, result, small, ref_impl_copy):
    line = insert(ref_impl_copy, "libctu/log/redo.c", "redo_commit", "oops;")
    assert f"redo.c:{line}" in cli("crash", *small, "--source", ref_impl_copy, expect=3).stderr
    assert result("out")["verdict"] == "incomplete"


def test_the_help_groups_the_options_by_what_is_tested(cli):
    flags = {
        "Testing ctFS:": "--mutant",
        "Testing any file system, with the options above:": "--target",
        "Testing your own program:": "--check",
        "The search, for all:": "--budget",
    }
    _, *sections = re.split("|".join(flags), cli("crash", "--help", expect=0).stdout)
    for section, flag in zip(sections, flags.values(), strict=True):
        assert f"\n  {flag} " in section


def test_an_old_failure_of_a_program_that_cannot_be_rebuilt_gives_its_command(cli, root, result):
    old = root / "tests/fixtures/results/program"
    done = cli("replay", old, result(old)["failures"][0]["id"], expect=3)
    assert result(old)["command"] in done.stdout


def test_a_failure_of_an_old_release_that_cannot_be_rebuilt_gives_its_workload(
    cli, root, result, tmp_path
):
    shutil.copytree(root / "tests/fixtures/results/crash", tmp_path / "old")
    failure = result("old")["failures"][0]
    # With no sources, and then with sources in which its state does not exist or does not fail.
    for _ in range(2):
        done = cli("replay", "old", failure["id"], expect=3)
        assert failure["workload_text"] in done.stdout
        (tmp_path / "old/ref-impl.zip").write_bytes(pack(sources.read_ref_impl()))

    (tmp_path / "FILE").write_text(failure["workload_text"])
    cli(*shlex.split(done.stdout.partition("and run: ctfs-harness")[2]), expect=1)
