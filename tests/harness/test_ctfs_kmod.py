"""ctFS as it ships, in a guest: what an edit needs there, and what the target catches."""

import re

import pytest

from ctfs_harness import sources
from ctfs_harness.coverage.files import marked_files
from ctfs_harness.coverage.instrument import WHOLE, with_no_ops
from ctfs_harness.coverage.plans import plans_of
from ctfs_harness.crash.adapting import adapted
from ctfs_harness.crash.library import added, library_gaps
from ctfs_harness.crash.standard_kmod import ABILITIES, MEMBERS, kmod_group
from ctfs_harness.mutants.catalogue import load_catalogue
from ctfs_harness.schema.code import by_line
from ctfs_harness.schema.crash import LibraryCall
from ctfs_harness.targets.ctfs.builds import InGuest
from ctfs_harness.targets.ctfs.edits import changes_of
from ctfs_harness.workloads import parse
from ctfs_harness.workloads.abilities import obstacle

SMALL = {
    "CMakeLists.txt": b"",
    "ctk/log.c": b"void commit(void)\n{\n#ifdef __KERNEL__\n\tkernel();\n#endif\n}\n",
    "kmod/Kbuild": b"ctk-y := main.o ../ctk/log.o",
    "kmod/main.c": b"""long ioctl(void __user *to)
{
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 9, 0)
\tnewer();
#else
\tolder();
#endif
}
""",
    "libctu/host/pm_x86.c": b"void flush(void)\n{\n\tline();\n}\n",
    "libctu/rig/window.c": b"void map(void)\n{\n\trig();\n}\n",
    "preload/calls.c": b"void sync(int all)\n{\n\tfirst();\n\tif (all)\n\t\trare();\n}\n",
    "tools/mkfs.c": b"void main(void)\n{\n\tformat();\n}\n",
}


def edit(word, release="6.1.0-9-amd64"):
    """The copy in which the one call of `word` calls something else, and what that needs."""
    copy = {path: data.replace(word + b"();", b"other();") for path, data in SMALL.items()}
    return copy, changes_of(copy, SMALL, InGuest(release))


@pytest.mark.parametrize("word", [b"kernel", b"older", b"line", b"first", b"rare"])
def test_an_edit_of_what_a_guest_runs_needs_its_own_line_to_run(word):
    copy, changes = edit(word)
    (need,) = by_line(changes.needs)
    assert changes.edits.tested == (need.path,)
    marked = with_no_ops(copy, plans_of(copy, WHOLE), need.marks)
    assert list(marked) == [need.path]
    numbers = re.findall(rb"nopl (0x\w+)", marked[need.path])
    assert [int(each, 16) - 0x4D400000 for each in numbers] == list(need.marks)
    assert marked[need.path].count(b"\n") == copy[need.path].count(b"\n")


@pytest.mark.parametrize("word", [b"newer", b"rig", b"format"])
def test_an_edit_of_what_it_does_not_run_can_never_pass(word):
    (need,) = edit(word)[1].needs
    assert (need.outside, need.marks) == (True, ())


def test_the_kernel_decides_which_lines_are_in_the_module():
    assert edit(b"newer", "6.12.4+deb12")[1].edits.tested == ("kmod/main.c",)
    assert edit(b"older", "6.12.4+deb12")[1].edits.not_tested == ("kmod/main.c",)


def test_each_function_of_the_module_can_be_measured():
    files = marked_files(sources.read_ref_impl(), WHOLE)
    module = [file for path, file in files.items() if path.startswith("kmod/")]
    assert sum(file.plan.marks for file in module) > 500
    assert not [f.path for f in module if any(s.kind == "unmeasured" for s in f.plan.spans)]


def test_its_standard_workloads_lose_nothing_to_the_guest():
    (group,) = adapted([kmod_group(0)], ABILITIES)
    workloads = [group.make(member) for member in group.members]
    assert [(each.name, each.without_use_of) for each in workloads] == [(m, ()) for m in MEMBERS]


@pytest.mark.parametrize(("options", "runs"), [("module,clflush,sse2", True), ("disk", False)])
def test_it_has_only_some_mount_options(options, runs):
    workload = parse(f"mount {options}\n---\ncreate /a\n", "w", "w")
    assert (obstacle(workload, ABILITIES) is None) == runs


def test_a_library_must_serve_most_writes_unless_it_is_a_layer():
    names = LibraryCall("rename", 0, 9)
    assert not library_gaps(
        added([names, LibraryCall("write", 1, 1)], [LibraryCall("write", 2, 0)])
    )
    (gap,) = library_gaps((LibraryCall("fsync", 5, 0), LibraryCall("write", 2, 1)))
    assert "of 3 crashed writes" in gap
    (gap,) = library_gaps((names,))
    assert "passed every crashed call" in gap
    assert not library_gaps(added([LibraryCall("write", 0, 3, is_layer=True)]))


@pytest.fixture
def crash(cli, tmp_path):
    (tmp_path / "msync.txt").write_text(
        "open a /f creat\nfwrite a 99\n---\nstore a 0 8\nmsync a 0 8\n"
    )
    words = ("crash", "--target", "ctfs-kmod", "--workload", "msync.txt", "--out", "out", "-j", 1)
    return lambda *more, expect: cli(*words, *more, expect=expect).stdout


@pytest.mark.slow
def test_a_bug_of_the_preloaded_library_is_caught_and_replayed(cli, crash, result):
    assert "sync and strict" in crash(expect=0)
    crash("--mutant", "preload-msync-passed", "--mode", "sync", "--fail-fast", expect=1)
    failure = result("out")["failures"][0]
    assert failure["finding"]["confirmed"]
    output = cli("replay", "out", failure["id"], expect=1).stdout
    assert "never flushed" in output and "from preload/mappings.c:" in output
    assert "an unknown function" not in output  # The store took a page fault, and has callers.


@pytest.mark.slow
def test_an_edit_passes_only_if_it_ran_in_the_guest(crash, ref_impl_copy):
    def change(path, old, new):
        text = (ref_impl_copy / path).read_text()
        assert text.count(old) == 1
        (ref_impl_copy / path).write_text(text.replace(old, new))

    words = ("--source", ref_impl_copy, "--mode", "sync")
    change("kmod/ioctl.c", "ctk_free_pages(&device->ctk);", "0 + ctk_free_pages(&device->ctk);")
    change("preload/mappings.c", "return ctu_msync(", "return 0 + ctu_msync(")
    assert "every changed line ran" in crash(*words, expect=0)
    change("preload/file_calls.c", "return ctu_fsync(", "return 0 + ctu_fsync(")
    (gap,) = re.findall(r"not tested: (\S+)", crash(*words, expect=3))
    assert gap.startswith("preload/file_calls.c:")


@pytest.mark.slow
def test_a_call_that_runs_an_edit_is_no_repeat_of_one_that_does_not(cli, ref_impl_copy, tmp_path):
    (tmp_path / "w.txt").write_text("open a /f creat\n---\n" + "fchmod a 600\nfchmod a 640\n" * 3)
    words = (
        "crash",
        "--target",
        "ctfs-kmod",
        "--workload",
        "w.txt",
        "--mode",
        "sync",
        "--depth",
        1,
    )

    def repeats():
        output = cli(*words, "--source", ref_impl_copy, expect=0).stdout
        return int(re.search(r"(\d+) of 6 calls were crashed only after", output)[1])

    usual, path = repeats(), ref_impl_copy / "preload/file_calls.c"
    head = "long do_fchmod(struct request *request)\n{\n"
    edit = "\tif ((request->arg[1] & 0777) == 0640)\n\t\trequest->arg[1] = 0640;\n"
    path.write_text(path.read_text().replace(head, head + edit))
    assert repeats() == usual - 1


@pytest.mark.slow
def test_mutants_tries_a_bug_of_the_module_in_a_guest(cli, result, tmp_path):
    (tmp_path / "swap.txt").write_text("create /f\nappend /f 4k\n---\nappend /f 100\n")
    assert load_catalogue()["kmod-no-sfence"].needs
    words = ("--workload", "swap.txt", "--mode", "sync", "--out", "out", "-j", 1)
    cli("mutants", "--mutant", "kmod-no-sfence", *words, expect=0)
    assert result("out")["mutants"][0]["caught_by"]
