"""crashgen-program, which follows a program in a guest and copies its directory. It needs none."""

import os
import shutil
import socket
import struct
import subprocess

import pytest

from ctfs_harness import native

RECORD = struct.Struct("<IIQ")


def talk(*words, gives=b"", env=None):
    """Its notes, each as a letter and the rest. The pieces of a copy are joined."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    argv = ["bash", "-c", 'exec "$@" 63<&0 </dev/null', "-", native.program("crashgen-program")]
    notes, copy = [], b""
    with ours, subprocess.Popen([*argv, *words], stdin=theirs, env=env) as helper:
        theirs.close()
        ours.settimeout(60)
        while note := ours.recv(1 << 16):
            kind, rest = chr(note[0]), note[1:]
            if kind in "MSH":
                (threads,) = struct.unpack_from("<I", rest)
                notes.append((kind, rest[4 + 4 * threads :].decode(), threads))
                ours.send(b"go on" if kind == "H" else b"copy")
            elif kind == "U":
                size = RECORD.size + RECORD.unpack_from(gives)[1] if gives else 0
                ours.send(b"+" + gives[:size])
                gives = gives[size:]
            elif kind == "C":
                copy += rest
            else:
                notes.append((kind, copy or rest))
                copy = b""
    assert helper.returncode == 0
    return notes


def only(kinds, notes):
    return [note for note in notes if note[0] in kinds]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "d").mkdir()
    return tmp_path.resolve() / "d"


def test_markers_and_syncs_are_told_with_a_copy_of_that_moment(compiled, folder):
    steps = f"o{folder}/a wone s mfirst wtwo tthread fchild O{folder}/b wx d{folder}"
    steps += f" o{folder}-log wx s k"
    notes = talk("trace", folder, "", compiled("settings"), *steps.split())

    assert only("MS", notes) == [
        ("S", "fsync {}/a", 1),
        ("M", "first", 1),
        ("M", "thread", 2),
        ("M", "child", 2),
        ("S", "write {}/b", 1),
        ("S", "fsync {}", 1),
    ]
    assert [b"onetwo" in copy for _, copy in only("D", notes)] == [False] * 2 + [True] * 4
    assert only("WE", notes) == [("W", os.fsencode(f"{folder}-log")), ("E", struct.pack("<I", 9))]


def test_calls_that_change_the_directory_are_told(compiled, folder):
    steps = f"o{folder}/a wone r{folder}/b o{folder}-log wx"
    notes = talk("trace", folder, "", compiled("settings"), *steps.split())

    assert [text for _, text, _ in only("H", notes)] == ["open {}/a", "write {}/a", "rename"]


def test_a_marker_is_found_in_a_program_that_a_script_starts(compiled, folder):
    notes = talk("trace", folder, "", "sh", "-c", f"{compiled('settings')} mdeep; cat /no/such")

    assert [text for _, text, _ in only("M", notes)] == ["deep"]
    assert ("N", b"/no/such") in notes


def test_a_sync_that_a_preloaded_library_answers_is_told_once(compiled, folder, tmp_path):
    (tmp_path / "fs.c").write_text("int fsync(int file) { return file < 0; }\n")
    build = [*native.compiler("CC"), "-shared", "-fPIC", "fs.c", "-o", "fs.so"]
    subprocess.run(build, cwd=tmp_path, check=True)
    shim = shutil.copy(native.library("crashgen-syncs"), tmp_path)

    for library in (tmp_path / "fs.so", "libm.so.6"):
        env = {**os.environ, "LD_PRELOAD": str(library)}
        notes = talk("trace", folder, shim, compiled("settings"), f"o{folder}/a", "s", env=env)
        assert only("PS", notes) == [("P", b""), ("S", "fsync {}/a", 1)]


def test_a_copy_gives_the_same_directory_again(folder, tmp_path, tree):
    (folder / "sub" / "empty").mkdir(parents=True, mode=0o700)
    (folder / "sub" / "long").write_bytes(b"x" * 70_000 + bytes(9000) + b"end")
    (folder / "nothing").touch(0o600)
    (folder / "link").symlink_to("sub/long")
    with (folder / "holes").open("wb") as file:
        file.seek(3 << 20)
        file.write(b"middle")
        file.truncate(6 << 20)
    (again := tmp_path / "again").mkdir()

    ((_, copy),) = talk("pack", folder)
    talk("unpack", again, gives=copy)

    assert tree(again) == tree(folder)
    assert len(copy) < 100_000
    assert talk("pack", again) == [("D", copy)]


def test_a_child_that_outlives_the_program_is_followed_to_its_end(compiled, folder):
    orphaned = "while kill -0 $$ 2>/dev/null; do sleep 0.1; done"
    script = f"({orphaned}; {compiled('settings')} mlate; exit 7) &"
    notes = talk("trace", folder, "", "sh", "-c", script)

    assert only("ME", notes)[-1] == ("E", struct.pack("<I", 0))
    assert [text for _, text, _ in only("M", notes)] == ["late"]


def test_the_children_of_a_program_that_fails_are_not_waited_for(folder):
    notes = talk("trace", folder, "", "sh", "-c", "sleep 1000 & exit 1")

    assert only("E", notes) == [("E", struct.pack("<I", 1 << 8))]
