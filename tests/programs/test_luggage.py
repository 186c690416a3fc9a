"""What a program takes into a guest, and what is refused before one starts."""

import importlib.util
import py_compile
import shutil
from pathlib import Path

import pytest

from ctfs_harness.errors import InputError
from ctfs_harness.programs import luggage
from ctfs_harness.programs.luggage import Luggage

ON_EXT4 = ("crash", "--target", "ext4-dax")


def names(packed):
    return {Path(path).name for path in packed.files.files()}


def test_words_bring_files_scripts_and_what_those_name(tmp_path):
    script = "#!/usr/bin/env sh\n# not sort\ncat <'data.txt' | tr a b >logs/new\n"
    files = {"run.sh": script, "data.txt": "", "my input.sql": ".read more.sql", "more.sql": ""}
    for name, text in {**files, "unnamed": ""}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "logs").mkdir()
    packed = Luggage(tmp_path)

    packed.add_named_in(["A=1 ./run.sh {}/db 'my input.sql' /dev/zero \0 " + "x" * 5000])

    assert {*files, "env", "cat", "tr", "libc.so.6"} <= names(packed)
    assert not {"unnamed", "sort", "zero"} & names(packed)
    assert f"{tmp_path}/logs\0".encode()[1:] in packed.files.archive()


def test_only_files_with_a_marker_are_traced_in_checks(compiled, tmp_path):
    packed = Luggage(tmp_path)
    packed.add_program("cat")
    assert not packed.may_mark("recovered", "cat recovered")

    packed.add_program(str(compiled("settings")))
    assert not packed.may_mark("recovered", "settings mother")
    assert packed.may_mark("recovered", "settings mrecovered")


def test_bytecode_needs_no_source_of_its_time_unless_it_is_stale(tmp_path):
    for name in ("fresh", "stale"):
        (tmp_path / f"{name}.py").write_text("x = 1\n")
        mode = py_compile.PycInvalidationMode.TIMESTAMP
        py_compile.compile(str(tmp_path / f"{name}.py"), invalidation_mode=mode)
    (tmp_path / "stale.py").write_text("x = 22\n")
    packed = Luggage(tmp_path)

    packed.add_whole(Path())

    paths = (importlib.util.cache_from_source(str(tmp_path / n)) for n in ("fresh.py", "stale.py"))
    assert [packed.files.files()[path][4] for path in paths] == [1, 0]


def test_a_script_with_crlf_is_blamed_for_its_first_line(tmp_path):
    (tmp_path / "check").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    (tmp_path / "check").chmod(0o755)

    with pytest.raises(InputError, match=r"#! line names '/bin/sh\\r'"):
        Luggage(tmp_path).add_named_in(["./check {}"])


def test_too_much_is_refused_before_it_is_read(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(luggage.MAX_BYTES + 1)

    with pytest.raises(InputError, match="huge, the guest would need over"):
        Luggage(tmp_path).add_named_in(["cat huge"])


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ((*ON_EXT4, "--check", "true"), "the program is missing"),
        ((*ON_EXT4, "--", "true"), "--dump or --check is missing"),
        ((*ON_EXT4, "--suite", "seq1", "--check", "true", "--", "true"), "--suite is for workl"),
        ((*ON_EXT4, "--image", shutil.which("sh"), "--check", "true", "--", "true"), "no folder"),
        (
            ("crash", "--image", "p", "--bring", ".", "--check", "true", "--", "true"),
            "--bring goes",
        ),
    ],
)
def test_options_that_do_not_go_together(cli, words, said):
    assert said in cli(*words, expect=2).stderr
