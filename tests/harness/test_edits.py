"""Which changes to ref-impl/ count as tested."""

import shlex
import signal
import subprocess

import pytest

from ctfs_harness import native, sources
from ctfs_harness.crash.merge import merge
from ctfs_harness.errors import BuildError, InputError
from ctfs_harness.schema.crash import Edits
from ctfs_harness.targets.ctfs.archive import SNAPSHOT, keep_snapshot
from ctfs_harness.targets.ctfs.baseline import Baseline, read_baseline
from ctfs_harness.targets.ctfs.compiled import code_map, compiled_stretches
from ctfs_harness.targets.ctfs.edits import changes_of, edits_of
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_reports.summary import render_text

# Like ref-impl/, and quicker to preprocess.
SMALL = {
    "CMakeLists.txt": b"",
    "dkms.conf": b"",
    "README.md": b"",
    "examples/hello.c": b"",
    "ctk/log.c": b'#include "pm.h"\ncommit;\n',
    "ctk/pm.h": b"#ifndef PM\n#define PM\n#ifdef __KERNEL__\nkernel;\n#else\nuser;\n#endif\n#endif",
    "libctu/write.c": b'#include "ctk/pm.h"\nchar quote = \'"\'; /* " */\nfence;\n',
    "libctu/host/pm_x86.c": b"",
    "libctu/host/pmemcheck.c": b"",
    "kmod/Kbuild": b"ctk-y := main.o ../ctk/log.o",
    "kmod/main.c": b"",
}


def edited(*paths):
    return {**SMALL, **{path: SMALL.get(path, b"") + b"\nint more;\n" for path in paths}}


def test_the_recorded_files_are_those_that_the_compiler_reads(root):
    home = root / "ref-impl"
    units = [*home.glob("ctk/*.c"), *home.glob("libctu/*/*.c")]
    core = [path.relative_to(home) for path in units if path.parent.name != "host"]
    core.append("libctu/host/pm_x86.c")
    flags = ["-MM", "-D_GNU_SOURCE", "-DPM_RECORDED", "-Ilibctu/include", "-I."]
    rules = subprocess.check_output([*native.compiler("CC"), *flags, *core], cwd=home, text=True)
    words = shlex.split(rules.replace("\\\n", " "))
    read = {word.removeprefix("./") for word in words if not word.endswith(":")}
    assert set(compiled_stretches(sources.read_ref_impl())) == read
    assert {file.path for file in code_map(sources.read_ref_impl()).files} == read


def test_changed_added_and_removed_files_are_sorted_by_the_build():
    assert edits_of(edited(), SMALL) == Edits()
    copy = edited("ctk/pm.h", "libctu/unused.h", "libctu/host/pmemcheck.c", "dkms.conf")
    copy["libctu/new.c"] = b'#include "more/used.def"\n/*\n#include "unused.h"\n*/\n'
    copy["libctu/more/used.def"] = b"row;\n"
    copy["libctu/more/deeper.c"] = b""
    del copy["libctu/write.c"], copy["kmod/main.c"]
    assert edits_of(copy, SMALL) == Edits(
        tested=(
            "ctk/pm.h",
            "libctu/more/deeper.c",
            "libctu/more/used.def",
            "libctu/new.c",
            "libctu/write.c",
        ),
        not_tested=("dkms.conf", "kmod/main.c", "libctu/host/pmemcheck.c", "libctu/unused.h"),
    )


@pytest.mark.parametrize(
    ("path", "old", "new", "tested"),
    [
        ("ctk/pm.h", b"user;", b"other;", True),
        ("ctk/pm.h", b"kernel;", b"other;", False),
        ("ctk/pm.h", b"kernel;", b"", False),
        ("ctk/pm.h", b"user;", b"#ifndef PM_RECORDED\nbug;\n#endif", False),
        ("libctu/write.c", b"fence;", b"#ifdef PM_RECORDED\nfence;\n#endif", False),
        ("libctu/write.c", b"fence;", b"fence;\n # if \\\n!PM_RECORDED\nbug;\n#endif", True),
        ("libctu/write.c", b"fence;", b"#if 1\nfence;\n#elif X\nbug;\n#endif", False),
        ("libctu/write.c", b"fence;", b"#if 0 /* off */\n#if X\nfence;\n#endif\n#endif", True),
        ("libctu/write.c", b"fence;", b"#if 0\nfence;\n#elif X\nbug;\n#endif", False),
        ("libctu/write.c", b"fence;", b"#ifndef __KERNEL__\nfence;\n#endif", True),
        ("libctu/write.c", b"fence;", b"/*\n#ifdef X\n*/", True),
        ("ctk/log.c", b"commit;", b"#ifndef __KERNEL__\ncommit;\n#endif", False),
        ("ctk/log.c", b"commit;", b"#if !MODULE || !CONFIG_SMP\ncommit;\n#endif", False),
        ("ctk/log.c", b"commit;", b"#if !MODULE || CONFIG_SMP\ncommit;\n#endif", False),
        ("ctk/log.c", b"commit;", b"commit;\n#ifndef __KERNEL__\nmore;\n#endif", True),
        ("ctk/log.c", b"commit;", b"#include <stddef.h>\n#if 1\nother;\n#endif", True),
        ("ctk/pm.h", b"#define PM\n", b"#define PM\n#define __KERNEL__\n", False),
    ],
)
def test_a_change_under_an_if_counts_only_if_it_is_compiled(path, old, new, tested):
    edits = edits_of({**SMALL, path: SMALL[path].replace(old, new)}, SMALL)
    assert edits == (Edits(tested=(path,)) if tested else Edits(not_tested=(path,)))


def test_what_the_module_has_or_lacks_is_outside_though_the_recorded_build_reads_it():
    before = {**SMALL, "libctu/kmod.c": b'#include "kmod/ioctl.h"\n', "kmod/ioctl.h": b"int a;"}
    assert edits_of({**before, "kmod/ioctl.h": b"long a;"}, before).not_tested == ("kmod/ioctl.h",)
    moved = {**SMALL, "ctk/log.c": b'#include "pm.h"\n', "ctk/not_in_kbuild.c": b"commit;"}
    assert edits_of(moved, SMALL).not_tested == ("ctk/not_in_kbuild.c",)


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        (b"FLAG 32", b"FLAG 16", "FLAG"),
        (b"UNIT 8", b"UNIT 4", "SIZE"),
        (b"FIRST,", b"FIRST, EXTRA,", "SECOND"),
        (b"SECOND }", b"SECOND, THIRD }", None),
        (b"INNER 1", b"INNER 2", None),
        (b"int size;", b"long more; int size;", None),
    ],
)
def test_a_constant_that_is_used_outside_the_recorded_build_is_not_tested(old, new, name):
    header = b"#define FLAG 32\n#define UNIT 8\n#define SIZE (2 * UNIT)\n#define INNER 1\n"
    header += b"enum kind { FIRST, SECOND };\nstruct fs { int size; };\n"
    before = {
        **SMALL,
        "libctu/a.h": header,
        "libctu/a.c": b'#include "a.h"\nint f(void) { return FLAG + UNIT + INNER; }',
        "libctu/host/b.c": b"int g(struct fs *fs) { return fs->size + FLAG + SIZE + SECOND; }",
        "examples/hello.c": b"int i = INNER;",
    }
    changes = changes_of({**before, "libctu/a.h": header.replace(old, new)}, before)
    said = [need.why for need in changes.needs if need.outside]
    use = f"changes {name}, which libctu/host/b.c:1 uses outside the recorded build"
    assert (said, changes.edits.not_tested) == (([use], ("libctu/a.h",)) if name else ([], ()))


def test_a_header_must_still_suit_the_code_that_is_not_recorded(monkeypatch):
    monkeypatch.setattr(Ctfs, "_own_engine", lambda _: "built")
    monkeypatch.setattr("ctfs_harness.targets.ctfs.target.require_layout", lambda *_: None)
    caller = b'#include "libctu/a.h"\nint f(void) { return attach(); }'
    before = {**SMALL, "libctu/a.h": b"int attach(void);", "libctu/host/b.c": caller}

    def build(header):
        copy = Ctfs({**before, "libctu/a.h": header}, source="copy")
        return copy.compared_with(Baseline(before)).engine()

    assert build(b"int attach(void), more(void);") == "built"
    with pytest.raises(BuildError, match=r"(?s)\nlibctu/host/b\.c:2.*attach.*Mend copy"):
        build(b"int join(void);")


@pytest.mark.parametrize(
    ("path", "old", "alike", "other", "line"),
    [
        ("kmod/a.c", "int a;\nint b = 1;", "int a ; /* */ int\nb=1; // c", "int a;\nint b = 2;", 2),
        ("kmod/a.c", "a();\nb();\nc();", "a( );b();\\\nc();", "a();\nc();", 2),
        ("preload/a.h", "#define A(x) x", "# define A( x ) \\\n x", "#define A (x) x", 1),
        ("preload/a.c", "// a\nb();", "b();", "// a \\\nb();", 1),
        ("preload/a.c", 'a("b c");', 'a ("b c") ;', 'a("b  c");', 1),
        ("preload/a.S", "nop\nret", "/* a */\n\tnop \n\nret", "nop ret", 1),
        ("kmod/Kbuild", "a := b\nc := d", "# e\na  := b # f\n\nc := d", "a := b\nc := e", 2),
        ("CMakeLists.txt", 'a(b "#c")', 'a(b # d\n\t"#c")', 'a(b "#d")', 1),
    ],
)
def test_comments_and_layout_are_no_change_in_any_file(path, old, alike, other, line):
    before = {**SMALL, path: old.encode()}
    assert edits_of({**before, path: alike.encode()}, before) == Edits()
    changes = changes_of({**before, path: other.encode()}, before)
    assert {(need.path, need.line, need.marks) for need in changes.needs} == {(path, line, ())}


def test_files_that_cannot_affect_ctfs_are_no_changes(ref_impl_copy):
    leftovers = "libctu/write.c~ ctk/#log.c# ctk/log.c.orig kmod/main.o kmod/ctk.mod.c kmod/ctk.ko"
    outputs = "kmod/Module.symvers results/a/result.json results/a/junit.xml CMakeFiles/id.c"
    for name in f"{leftovers} {outputs}".split():
        (ref_impl_copy / name).parent.mkdir(parents=True, exist_ok=True)
        (ref_impl_copy / name).write_text("x")
    # So they do not stand in the way of --resume, or of a merge.
    assert sources.read_ref_impl(ref_impl_copy) == sources.read_ref_impl()
    others = edited("README.md", "notes.txt", "examples/hello.c", "a.out", "fix.patch")
    assert edits_of(others, SMALL) == Edits()


@pytest.mark.parametrize(
    ("others", "count", "verdict"),
    [((), 1, "incomplete"), (("libctu/write.c",), 1, "incomplete"), ((), 4, "fail")],
)
def test_an_untested_change_is_no_pass_and_is_named(fake, others, count, verdict):
    result = fake("out", count=count, ref_impl=edited("kmod/main.c", *others), baseline=SMALL)
    assert result.verdict == verdict
    assert "not tested: 1 changed file outside the recorded build: kmod/main.c" in render_text(
        result
    )


def test_neither_a_merge_nor_resuming_forgets_an_untested_change(fake, tmp_path):
    """The change is committed in between, so that one of the runs sees none."""
    copy = edited("kmod/main.c")
    assert fake("1", count=2, shard=(1, 2), ref_impl=copy, baseline=copy).verdict == "pass"
    fake("2", count=2, shard=(2, 2), ref_impl=copy, baseline=SMALL)
    merged = merge([tmp_path / "1", tmp_path / "2"], tmp_path / "merged")
    resumed = fake("2", count=2, shard=(2, 2), ref_impl=copy, baseline=copy, resume=True)
    for result in (merged, resumed):
        assert result.verdict == "incomplete"
        assert result.incomplete[0].endswith("kmod/main.c")
        assert result.incomplete[1].startswith("not tested: kmod/main.c:2 is in the kernel module")


def test_a_caught_mutant_does_not_hide_an_untested_change(cli, result, ref_impl_copy, tmp_path):
    """The baseline is what differs here, so that ctFS need not be built again."""
    (ref_impl_copy / "kmod/Kbuild").write_text("")
    words = ("--mutant", "no-fence-data-size", "--workload", "append", "--mode", "sync")
    done = cli("mutants", *words, "--baseline", ref_impl_copy, "--out", "out", expect=3)
    assert result("out")["edits"]["not_tested"] == ["kmod/Kbuild"]
    for text in (done.stdout, (tmp_path / "out/report.html").read_text()):
        assert "1 of 1 planted bugs caught" in text
        assert "outside the recorded build: kmod/Kbuild" in text


def test_a_checkout_is_compared_with_its_last_commit(tmp_path, monkeypatch):
    def git(*words):
        identity = ("-c", "user.name=test", "-c", "user.email=test@invalid")
        subprocess.run(["git", "-C", tmp_path, *identity, *words], check=True, capture_output=True)

    def untested(baseline=None):
        return edits_of(sources.read_ref_impl(), read_baseline(baseline).tree).not_tested

    for name, data in {**SMALL, ".gitignore": b""}.items():
        (tmp_path / "ref-impl" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "ref-impl" / name).write_bytes(data)
    monkeypatch.setattr(sources, "source_root", lambda: tmp_path)
    git("init")
    (gap,) = Ctfs(SMALL).compared_with(read_baseline(None)).edits.gaps()
    assert "cannot be known (git says" in gap
    assert "--baseline" in gap
    git("add", "--all")
    git("commit", "--no-gpg-sign", "-m", "First")
    assert untested() == ()
    (tmp_path / "ref-impl/kmod/main.c").write_text("changed")
    (tmp_path / "ref-impl/kmod/new.c").write_text("")
    assert untested() == ("kmod/main.c", "kmod/new.c")
    git("add", "--all")
    git("commit", "--no-gpg-sign", "-m", "Second")
    assert (untested(), untested("HEAD~")) == ((), ("kmod/main.c", "kmod/new.c"))
    for wrong in ("nowhere", "--list"):
        with pytest.raises(InputError, match="no such folder"):
            read_baseline(wrong)
    monkeypatch.setenv("PATH", "")
    assert "git" in read_baseline(None).unknown


def test_a_tree_with_no_git_is_compared_with_what_was_first_installed(tmp_path, monkeypatch):
    for name, data in SMALL.items():
        (tmp_path / "ref-impl" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "ref-impl" / name).write_bytes(data)
    monkeypatch.setattr(sources, "source_root", lambda: tmp_path)
    assert "there is no .git" in read_baseline(None).unknown
    keep_snapshot(tmp_path)
    (tmp_path / "ref-impl/kmod/main.c").write_text("changed")
    keep_snapshot(tmp_path)
    assert read_baseline(None) == Baseline(SMALL, "ref-impl/ as it was installed")
    (tmp_path / SNAPSHOT).write_text("damaged")
    assert read_baseline(None).unknown


def test_a_run_with_no_baseline_is_no_pass(fake, tmp_path, monkeypatch):
    unknown = Baseline(sources.read_ref_impl(), unknown="git says: no")
    compare = Ctfs.compared_with
    monkeypatch.setattr(Ctfs, "compared_with", lambda self, _: compare(self, unknown))
    for result in (fake("out", count=1), merge([tmp_path / "out"], tmp_path / "merged")):
        assert result.verdict == "incomplete"
        assert "cannot be known (git says: no)" in render_text(result)


def test_no_name_in_an_edit_can_turn_the_hooks_off(root, tmp_path):
    """filter.h reaches the hooks' state by name, and a file's own symbol would come first."""
    compiler = native.compiler("CC")
    if "clang" in subprocess.check_output([*compiler, "--version"], text=True):
        pytest.skip("needs GCC: clang's build has no filter")
    (tmp_path / "edit.c").write_text("static long tap[4];\nlong *f(long *p) { return tap + *p; }\n")
    flags = ["-fsanitize=thread", "-fPIC", f"-include{root}/crashgen/record/builtin/filter.h"]
    subprocess.run([*compiler, *flags, "-c", "edit.c"], cwd=tmp_path, check=True)
    assert "tap" in subprocess.check_output(["nm", "-u", "edit.o"], cwd=tmp_path, text=True)


@pytest.mark.parametrize(("flags", "stops"), [([], False), (["-DPM_RECORDED"], True)])
def test_an_assertion_does_the_same_work_in_every_build(root, tmp_path, flags, stops):
    """Or a fence inside one would be tested, and not shipped."""
    (tmp_path / "a.c").write_text(
        '#include "ctk/types.h"\nint main(void) { int n = 0; ctk_assert(!++n); return n; }\n'
    )
    build = [*native.compiler("CC"), "-DNDEBUG", *flags, f"-I{root}/ref-impl", "a.c"]
    subprocess.run(build, cwd=tmp_path, check=True)
    code = subprocess.run(["./a.out"], cwd=tmp_path, check=False).returncode
    assert code == (-signal.SIGILL if stops else 1)
