"""Planted bugs in code that only a guest can run never pass without one."""

import pytest

from ctfs_harness import sources
from ctfs_harness.mutants.catalogue import find_mutant, mutate
from ctfs_harness.schema.mutants import MutantRow, overall_verdict

FILES = {"kmod-no-sfence": "kmod/pm_kernel.c", "preload-msync-passed": "preload/mappings.c"}


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.txt").write_text("create /a\n")
    return ("--workload", "small.txt", "--mode", "sync", "--out", "out")


def test_mutants_does_not_call_it_caught_if_no_guest_can_try_it(cli, result, small, tmp_path):
    (tmp_path / "small.txt").write_text("die create /a\n")
    output = cli("mutants", *small, "--mutant", "kmod-no-sfence", expect=3).stdout
    assert "0 of 1 planted bugs caught (1 out of reach)" in output
    (row,) = result("out")["mutants"]
    assert (row["out_of_reach"], row["verdict"], row["caught_by"]) == (True, "incomplete", None)


def test_it_spoils_a_pass_only_when_it_is_named():
    bug = {"kind": "flush", "summary": "", "expected": "fail"}
    caught = MutantRow(name="a", verdict="fail", **bug)
    beyond = MutantRow(name="b", verdict="incomplete", out_of_reach=True, **bug)
    assert overall_verdict([caught, beyond], [], named=False) == "pass"
    assert overall_verdict([caught, beyond], [], named=True) == "incomplete"
    assert overall_verdict([beyond], [], named=False) == "incomplete"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "path"), FILES.items())
def test_crash_names_the_file_and_the_target_that_tests_it(cli, small, ref_impl_copy, name, path):
    way = f"to test {path} in a guest, run: ctfs-harness crash --target ctfs-kmod"
    assert f"{way} --mutant {name}" in cli("crash", *small, "--mutant", name, expect=3).stdout
    (ref_impl_copy / path).write_bytes(mutate(sources.read_ref_impl(), find_mutant(name))[path])
    output = cli("crash", *small, "--source", ref_impl_copy, expect=3).stdout
    assert f"{way} --source '{ref_impl_copy}'" in output
