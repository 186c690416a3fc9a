"""A kernel that goes wrong as it recovers a crash state, in a real guest."""

import os

import pytest

from ctfs_harness.lab import debian, guest, module

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not debian.has_apt(), reason="there is no apt to fetch a kernel with"),
]

# A write to its parameter does what the word says.
MODULE = """
#include <linux/module.h>
#include <linux/sched.h>

static noinline int trouble_make(const char *word, const struct kernel_param *unused)
{
	if (sysfs_streq(word, "oops"))
		return *(volatile int *)24;
	if (sysfs_streq(word, "error"))
		pr_err("trouble: block 12 is bad\\n");
	if (sysfs_streq(word, "notice"))
		pr_warn("trouble: this is experimental\\n");
	WARN_ON_ONCE(sysfs_streq(word, "warn"));
	while (sysfs_streq(word, "spin"))
		cpu_relax();
	while (sysfs_streq(word, "block")) {
		set_current_state(TASK_UNINTERRUPTIBLE);
		schedule();
	}
	return sysfs_streq(word, "refuse") ? -EIO : 0;
}

static const struct kernel_param_ops ops = {.set = trouble_make};
module_param_cb(make, &ops, NULL, 0200);
MODULE_LICENSE("Dual MIT/GPL");
"""
# The mount says each name that it finds in the workload's root.
TABLE = """
[troubled]
like = "ext4-dax"
paths.module = "{module}"
modules = ["crc32c_intel", "crc32c_generic", "ext4", "{{module}}"]
mount = '''sh -ec 'mount -t ext4 -o dax {{device}} {{dir}}; for name in {{dir}}/workload/*; do
  basename "$name" >/sys/module/ctk/parameters/make; done' '''
cleanup = "umount {{dir}}"
"""
CRASH = ("crash", "--target", "troubled", "--targets", "t.toml", "--workload", "w.txt")
QUICKLY = ("--jobs", 1, "--depth", 1, "--timeout", 1, "--out", "out")


@pytest.fixture(scope="module")
def trouble(tmp_path_factory):
    tree = {"kmod/ctk.c": MODULE.encode(), "kmod/Kbuild": b"obj-m := ctk.o\n"}
    path = tmp_path_factory.mktemp("module") / "trouble.ko"
    path.write_bytes(module.build(guest.prepare([], "tcg").kernel, tree))
    return path


@pytest.fixture
def crash(cli, trouble, tmp_path):
    def run(workload, expect):
        (tmp_path / "t.toml").write_text(TABLE.format(module=os.fspath(trouble)))
        (tmp_path / "w.txt").write_text(workload)
        return cli(*CRASH, *QUICKLY, expect=expect).stdout

    return run


@pytest.mark.parametrize(
    ("word", "rule", "found", "console"),
    [
        ("oops", "oops", "NULL pointer dereference", "trouble_make+"),
        ("warn", "warning", "WARNING: CPU", "trouble_make+"),
        ("error", "warning", "trouble: block 12 is bad", "block 12"),
        ("spin", "hang", "still running", "trouble_make+"),
        ("block", "hang", "blocked for more than", "trouble_make+"),
        ("refuse", "recovery", "mount gives", "EXT4-fs (pmem0)"),
    ],
)
def test_it_is_a_finding_with_its_console(crash, result, word, rule, found, console):
    crash(f"---\ncreate /{word}\nsync\n", expect=1)
    findings = [failure["finding"] for failure in result("out")["failures"]]
    assert {(each["rule"], each["confirmed"]) for each in findings} == {(rule, True)}
    assert all(found in each["found"] and console in each["output"] for each in findings)


def test_a_search_goes_on_after_an_oops_and_ends_at_the_fourth(crash, result):
    crash("create /oops\n---\nrename /oops /sound\nsync\n", expect=1)
    assert {failure["finding"]["rule"] for failure in result("out")["failures"]} == {"oops"}
    assert result("out")["totals"]["states_checked"] == 4


def test_a_milder_message_is_no_finding(crash):
    assert "PASS" in crash("---\ncreate /notice\nsync\n", expect=0)
