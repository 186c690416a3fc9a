"""Workloads that users might write, on the real ctFS and through the command."""

import json
import re

import pytest

from ctfs_harness.workloads import SUITES, builtin_names


def crash(cli, tmp_path, *names, expect=0, env=None):
    arguments = [word for name in names for word in ("--workload", name)]
    cli("crash", *arguments, "--out", "out", expect=expect, env=env)
    return json.loads((tmp_path / "out" / "result.json").read_text())


def test_every_builtin_and_a_sample_of_each_suite_passes(cli, tmp_path):
    members = [s.name_of(i) for s in SUITES.values() for i in s.sample(2 / len(s), 0)]
    result = crash(cli, tmp_path, *builtin_names(), *members)
    assert result["verdict"] == "pass"
    assert result["totals"]["workloads"] >= len(builtin_names()) + len(members)


def test_the_examples_in_the_manual_pass(cli, tmp_path, root):
    manual = (root / "docs" / "workloads.md").read_text()
    examples = [block for block in re.split(r"```\w*\n", manual)[1::2] if "\n---\n" in block]
    assert len(examples) >= 4
    for i, text in enumerate(examples):
        (tmp_path / f"{i}.txt").write_text(text)
    assert crash(cli, tmp_path, *(f"{i}.txt" for i in range(len(examples))))["verdict"] == "pass"


def test_what_other_file_systems_fail_passes_and_is_in_the_manual(cli, tmp_path, root):
    files = sorted((root / "workloads" / "peers").glob("*.txt"))
    manual = (root / "docs" / "peer-bugs.md").read_text()
    assert [file.stem for file in files if f"`{file.stem}`" not in manual] == []
    assert crash(cli, tmp_path, *files)["totals"]["workloads"] == len(files) > 0


def test_the_manual_has_the_size_of_every_suite(root):
    manual = (root / "docs" / "workloads.md").read_text()
    assert [s.name for s in SUITES.values() if f"| `{s.name}` | {len(s):,} |" not in manual] == []


def test_odd_paths_mean_the_same_and_touch_nothing_outside(cli, tmp_path):
    victim = tmp_path / "victim"
    victim.write_text("kept")
    before = victim.stat()
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    (tmp_path / "odd.txt").write_text(
        f"""
        symlink {victim} /absolute
        symlink ../../../../../../../../.. /up
        symlink loop /loop
        ---
        truncate /absolute 0
        open a /up{victim} creat,trunc
        chmod /../../../../../..{victim} 000
        unlink {victim}
        create /up/../inside
        append /loop 1
        mkdir relative/
        create /relative/./../relative//é
        rename /relative/é /relative/
        rmdir /
        rmdir /relative/..
        unlink ''
        create /{"x" * 256}
        symlink {"x" * 4096} /long
        write /inside 4G 1
        fwrite closed 1
        open d /relative rdonly
        lseek d 0 end
        openat b d ../../../../../../../..{victim} creat,trunc
        truncateat d ../up{victim} 0
        fchmodat d ../absolute 000
        open link /absolute path,nofollow
        reopen c link trunc
        linkat d ../absolute d stolen follow
        chmod /relative 000
        chmod / 000
        """
    )
    assert crash(cli, tmp_path, "odd.txt", env={"TMPDIR": str(temporary)})["verdict"] == "pass"
    assert (victim.read_text(), victim.stat().st_ctime_ns) == ("kept", before.st_ctime_ns)
    assert list(temporary.iterdir()) == []


def test_a_death_is_followed_in_a_directory_that_its_user_has_shut(cli, tmp_path):
    setup = "user\nmkdir /d\nopen a /d/f creat 6755\nfwrite a 200\nfchmod a 6555\nchmod /d 000"
    (tmp_path / "w.txt").write_text(f"{setup}\n---\ndie pwritev a 10 70,70\nmkdir /e\n")
    assert crash(cli, tmp_path, "w.txt")["verdict"] == "pass"


def test_a_tree_too_deep_to_check_is_refused(cli, tmp_path):
    name = "d" * 250
    lines = ["mkdir /a"] + ["mkdir /b", f"rename /a /b/{name}", "rename /b /a"] * 17
    (tmp_path / "deep.txt").write_text("\n".join([*lines, "---", "create /f"]))
    assert "4095 bytes" in cli("crash", "--workload", "deep.txt", expect=2).stderr


@pytest.mark.parametrize("size", [49, 50, 51])
def test_a_stale_tail_is_found_whatever_the_size(cli, tmp_path, size):
    (tmp_path / "w.txt").write_text(f"create /f\nappend /f 5000\n---\ntruncate /f {size}\n")
    done = cli("crash", "--workload", "w.txt", "--mutant", "shrink-leaves-tail", expect=1)
    assert "extended after recovery" in done.stdout


def test_a_set_up_that_does_not_fit_is_refused(cli, tmp_path):
    (tmp_path / "w.txt").write_text("image 1M\ncreate /f\nappend /f 1M\n---\nwrite /f 0 2M\n")
    assert "`append /f 1M` gives ENOSPC" in cli("crash", "--workload", "w.txt", expect=2).stderr
