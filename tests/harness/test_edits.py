"""Which changes in a copy of ref-impl/ count as tested."""

import shlex
import subprocess

import pytest

from ctfs_harness import native, sources
from ctfs_harness.crash.edits import Edits, edits_of, recorded_files
from ctfs_harness.reports.summary import render_text


def edited(*paths):
    tree = sources.read_ref_impl()
    return {**tree, **{path: tree.get(path, b"") + b"\n" for path in paths}}


def test_the_recorded_files_are_those_that_the_compiler_reads(root):
    home = root / "ref-impl"
    core = [
        path.relative_to(home) for part in ("ctk", "libctu") for path in home.glob(f"{part}/*.c")
    ]
    flags = ["-MM", "-D_GNU_SOURCE", "-DPM_RECORDED", "-Ilibctu/include", "-I."]
    rules = subprocess.check_output([*native.compiler("CC"), *flags, *core], cwd=home, text=True)
    words = shlex.split(rules.replace("\\\n", " "))
    read = {word.removeprefix("./") for word in words if not word.endswith(":")}
    assert recorded_files(sources.read_ref_impl()) == read


def test_changed_added_and_removed_files_are_sorted_by_the_build():
    assert edits_of(edited()) == Edits()
    copy = edited("ctk/pm.h", "libctu/new.c", "libctu/unused.h", "libctu/host/image.h")
    copy["libctu/new.c"] = b'#include "more/used.h"\n/*\n#include "unused.h"\n*/\n'
    copy["libctu/more/used.h"] = b'#include "used.h"\n'
    del copy["ctk/log.c"], copy["tools/fsck.c"]
    assert edits_of(copy) == Edits(
        tested=("ctk/log.c", "ctk/pm.h", "libctu/more/used.h", "libctu/new.c"),
        not_tested=("libctu/host/image.h", "libctu/unused.h", "tools/fsck.c"),
    )


@pytest.mark.parametrize(
    ("others", "count", "verdict"),
    [((), 1, "incomplete"), (("libctu/write.c",), 1, "pass"), ((), 4, "fail")],
)
def test_an_untested_change_is_named_beside_any_verdict(fake, others, count, verdict):
    result = fake("out", count=count, ref_impl=edited("kmod/main.c", *others))
    assert result.verdict == verdict
    assert "not tested: 1 changed file outside the recorded build: kmod/main.c" in render_text(
        result
    )


def test_no_name_in_an_edit_can_turn_the_hooks_off(root, tmp_path):
    """filter.h reaches the hooks' state by name, and a file's own symbol would come first."""
    compiler = native.compiler("CC")
    if "clang" in subprocess.check_output([*compiler, "--version"], text=True):
        pytest.skip("needs GCC: clang's build has no filter")
    (tmp_path / "edit.c").write_text("static long tap[4];\nlong *f(long *p) { return tap + *p; }\n")
    flags = ["-fsanitize=thread", "-fPIC", f"-include{root}/crashgen/recorders/builtin/filter.h"]
    subprocess.run([*compiler, *flags, "-c", "edit.c"], cwd=tmp_path, check=True)
    assert "tap" in subprocess.check_output(["nm", "-u", "edit.o"], cwd=tmp_path, text=True)
