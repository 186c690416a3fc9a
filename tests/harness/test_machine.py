"""Bugs that only the real routines, the module's back end or a disk can show."""

import pytest

from ctfs_harness.crash.worker import make_job
from ctfs_harness.errors import InputError
from ctfs_harness.schema.crash import Settings
from ctfs_harness.workloads import SUITES, WorkloadError, load, parse

X86, KMOD, WRITE = "libctu/host/pm_x86.c", "libctu/layout/kmod.c", "libctu/files/write.c"
DATA_FENCE = "pm_drain(); /* The data must be durable before the size exposes it. */"
slow = pytest.mark.slow


@pytest.fixture
def crash_edited(cli, ref_impl_copy):
    def crash(workload, path, old, new, expect):
        text = (ref_impl_copy / path).read_text()
        assert old in text
        (ref_impl_copy / path).write_text(text.replace(old, new, 1))
        words = ("--workload", workload, "--mode", "sync", "--depth", 1, "--jobs", 1, "--fail-fast")
        return cli("crash", *words, "--source", ref_impl_copy, expect=expect).stdout

    return crash


def test_ctfs_passes_on_each_machine(cli, result):
    names = ("module", "disk", "alignments", "lesser-routines")
    words = [word for name in names for word in ("--workload", name)]
    cli("crash", *words, "--mode", "strict", "--depth", 1, "--jobs", 1, "--out", "out", expect=0)
    assert result("out")["changed_nothing"] == []


def bug(name, *edit, marks=slow):
    return pytest.param(*edit, id=name, marks=marks)


@pytest.mark.parametrize(
    ("workload", "path", "old", "new"),
    [
        bug("one-swap-of-two", "module", KMOD, "count == 1", "count <= 2", marks=()),
        bug("page-not-zeroed", "module", KMOD, ".flags = flags,", ".flags = flags & ~CTK_ZERO,"),
        bug("flush-tail", "alignments", X86, "start + len)", "start + len / 8 * 8)"),
        bug(
            "zeros-cached",
            "alignments",
            X86,
            "stream_si128((__m128i *)((",
            "store_si128((void *)((",
        ),
        bug("sse2-cached", "lesser-routines", X86, "_mm_stream_si128", "_mm_store_si128"),
        bug("no-clflushopt", "lesser-routines", X86, '"clflushopt %0"', '"prefetchw %0"'),
        bug("no-clflush", "lesser-routines", X86, '"clflush %0"', '"prefetchw %0"'),
        bug("copy-not-noted", "disk", X86, "() || disk_any()", "()"),
        bug(
            "hidden-by-an-if",
            "append",
            WRITE,
            DATA_FENCE,
            "\n#ifdef PM_RECORDED\npm_drain();\n#endif",
        ),
    ],
)
def test_a_bug_is_caught_with_no_choice_of_recorder(crash_edited, workload, path, old, new):
    crash_edited(workload, path, old, new, expect=1)


@slow
def test_a_fence_in_inline_assembly_counts(crash_edited):
    crash_edited("append", WRITE, DATA_FENCE, '__asm__ volatile("sfence" ::: "memory");', expect=0)


@slow
def test_a_store_with_no_hook_is_no_pass_and_says_why(crash_edited):
    store = '__asm__ volatile("movq %1, %0" : "=m"(node->inode->size) : "r"(outcome->size));'
    old = "pm_store64(&node->inode->size, outcome->size);"
    assert "inline assembly" in crash_edited("append", WRITE, old, store, expect=3)


@slow
def test_a_binary_recorder_gets_the_flush_that_is_named(cli, ref_impl_copy):
    x86 = ref_impl_copy / X86
    x86.write_text(x86.read_text().replace('"clflush %0"', '"prefetchw %0"'))
    words = ("--workload", "lesser-routines", "--mode", "sync", "--recorder", "valgrind")
    cli("crash", *words, expect=0)
    cli("crash", *words, "--source", ref_impl_copy, expect=1)


@pytest.mark.parametrize(
    "workload", [load("module"), load("disk"), parse("die create /f", "dies")], ids=lambda w: w.name
)
def test_a_binary_recorder_refuses_what_it_cannot_simulate(workload):
    with pytest.raises(InputError, match="need --recorder builtin"):
        make_job(Settings(recorder="valgrind"), workload, "sync")


def test_an_image_is_not_both_a_device_and_a_file():
    with pytest.raises(WorkloadError, match="only one of module, disk"):
        parse("mount module,disk", "both")


def test_each_member_of_mounts_is_mounted_before_its_tree_is_made():
    suite = SUITES["mounts"]
    for index in suite.sample(0.05, 0):
        first = next(call for call in suite[index].setup if call.op != "user")
        assert first.op == "mount"
        assert first.args != (0,)
