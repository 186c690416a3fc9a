"""SplitFS and its ports: their tables, the trial of relink, and the label of a port."""

import base64
import csv
import hashlib
import io
import os
import re
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctfs_harness import native
from ctfs_harness.bench import micro, places, relink
from ctfs_harness.bench.model import Job, Place, Settings, TargetUnavailableError
from ctfs_harness.bench.suites import SUITES, with_known_parts
from ctfs_harness.errors import InputError
from ctfs_harness.lab import debian
from ctfs_harness.lab.base import TMPFS, Finished
from ctfs_harness.schema.bench import PORT
from ctfs_harness.targets import catalogue
from ctfs_harness.targets.guest import again
from ctfs_reports import paper

TINY = ("--size", "64k", "--repeat", "1")
PORTED = """
[splitfs]
paths = { module = "mine.ko", build = "sync" }
type = "myext4"
version = "v1"
changes = { module = "a renamed ext4", build = "an ioctl" }
for.ycsb.paths.build = "sync-ycsb"
for.ycsb.changes = "LEDGER_YCSB=1"
[splitfs-strict]
paths.build = "strict"
"""


@pytest.fixture
def load(tmp_path):
    def run(text):
        (tmp_path / "t.toml").write_text(text)
        return catalogue.load([tmp_path / "t.toml"], SUITES)

    return run


def test_one_port_serves_every_mode_and_no_build_does(load, tmp_path):
    known = load(PORTED)
    for name in ("splitfs", "splitfs-posix", "splitfs-strict"):
        assert known[name].filesystem.mount[0][:3] == ("mount", "-t", "myext4")
        assert known[name].own_modules == (tmp_path / "mine.ko",)
        assert "mine.ko" in known[name].port
    strict = known["splitfs-strict"].built_for("ycsb", "load-a")
    assert f"LD_PRELOAD={tmp_path}/strict/libnvp.so" in strict.wrap
    assert (strict.version, strict.changes) == (None, ("module: a renamed ext4",))
    assert strict.extra_space > known["splitfs-strict"].extra_space
    assert "built in POSIX mode" in known["splitfs-posix"].built_for("ycsb", "run-a").unavailable


def test_a_suite_gets_its_own_build_with_its_further_changes(load, tmp_path):
    target = load(PORTED)["splitfs"]
    assert target.built_for("micro", "append") is target
    built = target.built_for("ycsb", "run-a")
    assert f"LD_PRELOAD={tmp_path}/sync-ycsb/libnvp.so" in built.wrap
    assert (built.name, built.version) == ("splitfs", "v1")
    assert built.changes == (*target.changes, "LEDGER_YCSB=1")
    assert again.table_of(target)["parts"][0]["cells"] == "ycsb"


def test_a_workloads_build_lies_over_its_suites_and_a_misspelt_one_is_refused(load):
    def splitfs(pattern):
        own = f'for."{pattern}".paths.build = "/own"\n[splitfs-strict]'
        return load(PORTED.replace("[splitfs-strict]", own))["splitfs"]

    target = with_known_parts(splitfs("ycsb/run-a"))
    one, rest = (target.built_for("ycsb", name) for name in ("run-a", "run-b"))
    assert ["LD_PRELOAD=/own/libnvp.so" in each.wrap for each in (one, rest)] == [True, False]
    assert one.extra_space == rest.extra_space > target.extra_space
    assert with_known_parts(splitfs("fio/read-4k-64"))
    with pytest.raises(InputError, match="'micro/rww' names no workload"):
        with_known_parts(splitfs("micro/rww"))


def test_a_table_like_splitfs_keeps_its_own_module_and_mount(load, tmp_path):
    mine = load(f"""{PORTED}
        [mine]
        like = "splitfs"
        paths = {{ build = "other", ko = "other.ko" }}
        modules = ["{{ko}}"]
        mount = "mount -t otherfs -o dax=always {{device}} {{dir}}"
    """)["mine"].built_for("ycsb", "run-a")
    assert mine.paths == (tmp_path / "other", tmp_path / "other.ko")
    assert (mine.filesystem.mount[0][2], mine.changes, mine.version) == ("otherfs", (), None)
    assert (mine.kernel.relink, mine.kernel.symbol) == (True, None)


def test_with_no_port_it_is_on_ext4_and_a_crash_test_needs_its_own_kernel(load):
    stock, ported = load('[splitfs]\npaths.build = "."')["splitfs"], load(PORTED)["splitfs"]
    assert (stock.filesystem.mount[0][2], stock.own_modules, stock.port) == ("ext4", (), None)
    assert stock.lacks_patch("T do_exit")
    assert not stock.lacks_patch("T sys_dynamic_remap")
    assert not ported.lacks_patch("T do_exit")


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), min_size=1, max_size=4))
def test_what_is_said_of_a_build_stays_with_it(tmp_path_factory, chain):
    """Each table is like the one before, and may name a build, a build for a suite, or both."""
    text = '[t0]\nguarantee = "none"\nwrap = "{b}"\npaths.b = "/b0"\nchanges.b = "/b0"\n'
    for n, (builds, for_suite, says) in enumerate(chain, 1):
        text += f'[t{n}]\nlike = "t{n - 1}"\n'
        text += (f'paths.b = "/b{n}"\n' + f'changes.b = "/b{n}"\n' * says) * builds
        text += f'for.fio.paths.b = "/f{n}"\n' * for_suite
    (file := tmp_path_factory.getbasetemp() / "chain.toml").write_text(text)
    last = catalogue.load([file])[f"t{len(chain)}"]
    usual, for_fio = last.wrap[0], last.built_for("fio", "x").wrap[0]
    assert last.changes in ((), (f"b: {usual}",))
    assert int(for_fio[2:]) >= int(usual[2:])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[splitfs]\nfor.yscb.paths.build = "x"', ":2: [splitfs] for: 'yscb' names no suite"),
        ('[splitfs]\nfor.ycsb = "x"', "such as for.ycsb.paths.build"),
        ('[splitfs]\nfor.ycsb.mount = "x"', "ycsb takes paths, version"),
        ('[splitfs]\nfor.ycsb.paths.bild = "x"', "has no use for paths.bild"),
        ('[splitfs]\nfor.ycsb.paths.dir = "x"', "the lab alone"),
        ('[splitfs]\nchanges.bild = "x"', "there is no paths.bild"),
        ("[splitfs]\nchanges = 3", "expected some text"),
        ('[splitfs]\ntype = "ext4 -o ro"', "one word"),
        ("[splitfs]\nrelink = false", "is a shipped target"),
        ('[ext4-dax]\ntype = "xfs"', "has no use for `type`"),
    ],
)
def test_a_wrong_table_is_refused_with_the_cause(load, text, said):
    with pytest.raises(InputError, match=re.escape(said)):
        load(text)


@pytest.fixture(scope="module")
def library(preloadable):
    return preloadable("library_fs")


@pytest.fixture
def compare(bench, library, tmp_path):
    """Runs a target for each setting of library_fs.c: the output, the result, and the causes."""

    def run(settings, *more, keys='like = "tmpfs"\nrelink = true', expect=1):
        tables = "".join(
            f'[{name}]\n{keys}\npaths.build = "{library}"\nenv.LD_PRELOAD = "{{build}}"\n{text}\n'
            for name, text in settings.items()
        )
        (tmp_path / "t.toml").write_text(tables)
        args = ("--targets", "t.toml", "--compare", ",".join(settings))
        done, result = bench(*TINY, *args, *more, expect=expect)
        failed = {one["target"]: one["message"] for one in result["failed"]}
        skipped = {one["target"]: one["reason"] for one in result["skipped"]}
        assert result["stopped"] is None
        return done.stdout, result, failed, skipped

    return run


def staging(*ways):
    return {way: f'env.STAGE = "{way}"' for way in ways}


def rows_of_peers(result):
    rows = (row for row in result["rows"] if row["backend"] == "library")
    return {(row["workload"], row["target"]) for row in rows}


def test_only_a_target_that_relinks_gets_rows_and_each_other_one_gets_its_cause(compare):
    settings = staging("relink", "refused", "write", "lose", "hang")
    settings["passes"] = 'env.HABIT = "pass-all"'
    _, result, failed, skipped = compare(settings, "--workload", "append,rr", "--timeout", "5")
    assert rows_of_peers(result) == {("append", "relink"), ("rr", "relink")}
    assert len(result["rows"]) == 8
    assert skipped.keys() == {"refused", "write"}
    assert re.match(r"it needs relink: .* signal 6", skipped["refused"])
    assert "fsync copied the appended data" in skipped["write"]
    assert failed.keys() == {"lose", "hang", "passes"}
    assert "wrong data: the kernel's file lacks block 0" in failed["lose"]
    assert "did not finish in 5 s" in failed["hang"]
    assert "passed every write to the kernel" in failed["passes"]


def test_a_port_is_labelled_wherever_it_appears_and_its_builds_are_recorded(
    compare, library, tmp_path
):
    other = tmp_path / "other.so"
    other.write_bytes(library.read_bytes() + b"\0")
    builds = 'changes = "<b>mended</b>"\nfor."micro/rr".paths.build = "other.so"\n'
    builds += 'for."micro/rr".changes = "for reads"\nfor."micro/rw".paths.build = "gone.so"\n'
    settings = {"seen": builds + 'env.STAGE = "relink"\nrelink = true'}
    settings |= {"plain": "", "said": "port = true"}
    more = ("--workload", "append,rr,rw", "--tables")
    said, result, _, skipped = compare(settings, *more, keys='like = "tmpfs"', expect=3)

    targets = {each["target"]: each for each in result["targets"]}
    assert "seen to append without system call 335" in targets["seen"]["port"]
    assert [(one["changes"], one["sha256"]) for one in targets["seen"]["builds"]] == [
        (changes, {str(path): hashlib.sha256(path.read_bytes()).hexdigest()})
        for changes, path in ((["<b>mended</b>"], library), (["<b>mended</b>", "for reads"], other))
    ]
    assert [one["cells"] for one in targets["seen"]["builds"]] == [["micro"], ["micro/rr"]]
    assert "gone.so is missing" in skipped["seen"]
    assert result["skipped"][0]["workloads"] == ["rw"]
    assert {one["target"] for one in result["rows"] + result["ratios"] if one["port"]} == {
        "seen",
        "said",
    }

    page = (tmp_path / "out/report.html").read_text()
    for text in (said, page):
        assert "seen (port)/ctfs-sync" in text
        assert "said (port)/ctfs-sync" in text
        assert not re.search(r"seen/|said/|plain \(port", text)
    assert "&lt;b&gt;mended" in page
    data = base64.b64decode(re.search(r"text/csv;charset=utf-8;base64,([\w+/=]+)", page)[1])
    rows = csv.DictReader(io.StringIO(data.decode()))
    assert {row["target"] for row in rows if row["port"] == "True"} == {"seen", "said"}


def test_a_port_has_the_papers_figures_beside_it():
    claims = paper.groups("micro", f"splitfs{PORT}", "ctfs-sync")
    assert [claim.speedup for claim in claims] == ["3.1x", "1.97x"]


class TriedLab:
    """Its target relinks, says that on standard error, and leaves some files."""

    def __init__(self, name, release, said="", left=""):
        self.name, self.kernel_release, self.said, self.left = name, release, said, left
        self.commands = []

    def mentions(self, file, text):
        return self.kernel_release.startswith("4.13")

    def run(self, program, arguments, timeout):
        self.commands.append(arguments)
        counts = f"{self.said}\nctfs-passed: 0 reads, 0 writes, 0 queued"
        return Finished(0, self.left, counts)


@pytest.fixture
def try_in(monkeypatch):
    monkeypatch.setattr(places, "prepared", lambda *_: nullcontext(Place("/pm")))

    def run(lab, name="splitfs"):
        relinks = relink.Relinks(lab, TMPFS, Settings(4096, 1, 0), {})
        tools = dict.fromkeys(("ctfs-relink", "ctfs-passed"), "x")
        target = catalogue.load([])[name]
        for workload in ("rr", "append"):
            assert relinks.tried(Job(micro.SUITE, workload), tools, target) == replace(
                target, kernel=None
            )
        assert sum("append" in words for words in lab.commands) == 1
        return relinks.ports.get(name)

    return run


@pytest.mark.parametrize(
    ("release", "said", "port"),
    [
        ("4.13.0", "ctfs-passed: 1 relinks", None),
        ("4.13.0", "", "it was seen to append without system call 335 on Linux 4.13.0"),
        (
            "5.1.0",
            "ctfs-passed: 1 relinks",
            "it was seen to append by system call 335 on Linux 5.1.0",
        ),
    ],
)
def test_only_its_own_call_on_its_own_kernel_is_no_port(try_in, release, said, port):
    assert try_in(TriedLab("vm-tcg", release, said)) == port


@pytest.mark.parametrize(
    ("lab", "release", "withheld"),
    [("host", "6.17.0", True), ("host", "4.13.0", False), ("vm-tcg", "6.17.0", False)],
)
def test_call_335_is_withheld_from_this_machines_kernel(try_in, lab, release, withheld):
    try_in(tried := TriedLab(lab, release))
    assert (tried.commands[0][:2] == ["--without", "335"]) == withheld


def test_a_withheld_call_is_not_made(tmp_path):
    code = "import os, contextlib\nwith contextlib.suppress(OSError): os.mkdir('made')"
    mkdir = "83"
    argv = [native.program("ctfs-passed"), "--without", mkdir, ".", sys.executable, "-SBc", code]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=300, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "it asked for system call 83, and was refused\n")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("left", "name", "mode"),
    [
        ("DR-a1 append.log", "splitfs-posix", "POSIX"),
        ("DR-a1 append.log operation.log", "splitfs", "sync"),
        ("DR-OVER-a1 append.log operation.log", "splitfs-strict", "strict"),
    ],
)
def test_a_build_runs_only_under_the_name_of_its_mode(try_in, left, name, mode):
    try_in(TriedLab("vm-tcg", "6.1.0", left=left), name)
    for other in {"splitfs-posix", "splitfs", "splitfs-strict"} - {name}:
        with pytest.raises(TargetUnavailableError, match=f"built in {mode} mode"):
            try_in(TriedLab("vm-tcg", "6.1.0", left=left), other)


@pytest.mark.slow
@pytest.mark.skipif(
    not debian.has_apt() and "CTFS_HARNESS_KERNEL" not in os.environ,
    reason="there is no apt to fetch a kernel with, and CTFS_HARNESS_KERNEL is not set",
)
def test_stand_ins_for_splitfs_on_ext4_dax_in_a_guest(compare):
    settings = staging("relink", "call-335", "copy")
    settings["misnamed"] = 'env.STAGE = "relink"\nenv.LEAVE = "operation.log"'
    keys = 'like = "splitfs-posix"\nextra_space = "1M"\nextra_memory = "1M"'
    more = ("--workload", "append,rr", "--accel", "tcg", "--no-instructions")
    _, result, _, skipped = compare(settings, *more, keys=keys, expect=3)
    spared = {("rr", name) for name in ("relink", "call-335", "copy")}
    assert rows_of_peers(result) == {("append", "relink"), *spared}
    assert {row["target"] for row in result["rows"] if row["port"]} == {"relink"}
    assert skipped["call-335"].startswith("it needs relink")
    assert "fsync copied the appended data" in skipped["copy"]
    assert "built in sync mode" in skipped["misnamed"]
