"""A recorder is built once, tested once, and refused if it fails."""

import pytest

from ctfs_harness import recorders
from ctfs_harness.errors import BuildError, CannotRunError
from ctfs_harness.recorders import base, selftest, table, valgrind

slow = pytest.mark.slow


def edit(path, old, new):
    text = path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        (
            "common/decode.c",
            "case 0x1e7:",
            "",
            r"instructions\.c:\d+: expected `stream 512 f+`, and found `store 512 f+`",
        ),
        pytest.param(
            "common/decode.c", "= REC_CLWB", "= REC_CLFLUSH", "found `clflush 64`", marks=slow
        ),
        pytest.param(
            "common/syscalls.c",
            "[__NR_pwrite64] = follow_write,",
            "",
            "does not rebuild",
            marks=slow,
        ),
        pytest.param(
            "valgrind/tool.c",
            "VG_(atfork)(NULL, NULL, reset_thread);",
            "",
            "expected `T2 store",
            marks=slow,
        ),
        pytest.param(
            "valgrind/tool.c",
            "VG_(get_IP)(id) - 1",
            "VG_(get_IP)(id) + 40",
            "was put at",
            marks=slow,
        ),
    ],
)
def test_a_faulty_tool_is_refused_before_it_runs_the_program(
    rig, own_sources, file, old, new, cause
):
    edit(own_sources / file, old, new)
    for _ in range(2):
        with pytest.raises(
            CannotRunError, match=f"failed its self-test, and is refused: .*{cause}"
        ):
            rig.play("store")
    assert not any(rig.pool.read_bytes())


def test_the_build_and_the_pass_are_cached_by_content(rig, own_sources, monkeypatch):
    first = recorders.prepare("valgrind")
    rig.play("store")
    assert not (rig.out / "program.log").read_text(), "the space in the cache's path upset ld.so"
    table._prepared.clear()
    with monkeypatch.context() as patch:
        patch.setattr(base, "build_step", lambda *_: pytest.fail("built or tested again"))
        assert recorders.prepare("valgrind").identity == first.identity

    edit(own_sources / "selftest/instructions.c", "store 1 11 */", "store 1 11; fence */")
    with pytest.raises(CannotRunError, match="expected `fence`, and found `store 2 3322`"):
        selftest.require_pass(first)
    edit(own_sources / "common/kernel.h", "#define REC_LINE", "#error planted\n#define REC_LINE")
    with pytest.raises(BuildError, match="planted"):
        valgrind.build(None)


def test_a_valgrind_without_its_libraries(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/valgrind").touch(0o755)
    with pytest.raises(
        CannotRunError, match=r"has no valgrind/libcoregrind.*apt-get install valgrind"
    ):
        recorders.prepare("valgrind", tmp_path)
