"""The workload language: what it accepts, what it refuses, and that text round-trips."""

import os
import pickle

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ctfs_harness.errors import InputError
from ctfs_harness.workloads import (
    Call,
    WorkloadError,
    builtin_names,
    load,
    load_file,
    parse,
    user_text,
    worker_text,
)
from ctfs_harness.workloads.arguments import KINDS

CLEAN = """\
# Mail
mkdir /mail
create "/mail/é 日本"
---
write "/mail/é 日本" 4090 12k     # path, offset, length
symlink old /mail/latest
chmod /mail/latest 600
"""


def only_call(line):
    (call,) = parse(line, "test").calls
    return call.op, *call.args


def test_a_clean_file():
    workload = parse(CLEAN, "mail")
    assert workload.summary == "Mail"
    assert workload.setup == (
        Call("mkdir", ("/mail", 0o755)),
        Call("create", ("/mail/é 日本", 0o644)),
    )
    assert workload.calls == (
        Call("write", ("/mail/é 日本", 4090, 12288)),
        Call("symlink", ("old", "/mail/latest")),
        Call("chmod", ("/mail/latest", 0o600)),
    )
    assert [call.line for call in workload.calls] == [5, 6, 7]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\r\r\n").encode(),
        CLEAN.replace("\n", "  \n\n \t\n").encode(),
        CLEAN.replace(" /", "\t/").encode(),
        CLEAN.replace(" 4090 ", "\u00a04090\u00a0").encode(),
        CLEAN.replace("mkdir", "MKDIR")
        .replace("write", "  Write")
        .replace("12k", "12KiB")
        .encode(),
        CLEAN.replace("---", "-------  # crashed from here").encode(),
        CLEAN.rstrip().encode(),
        CLEAN.encode() + b"\x1a",
        CLEAN.encode("utf-8-sig"),
        *(("\ufeff" + CLEAN).encode(f"utf-{n}-{end}") for n in (16, 32) for end in ("le", "be")),
    ],
    ids=lambda _: "",
)
def test_an_untidy_file_reads_like_a_clean_one(data, tmp_path):
    (tmp_path / "mail.txt").write_bytes(data)
    assert load_file(tmp_path / "mail.txt") == parse(CLEAN, "mail")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("create /a#b # comment's end", ("create", "/a#b", 0o644)),
        ("create '/a #b' 0600", ("create", "/a #b", 0o600)),
        (r"create /a\ #b", ("create", "/a #b", 0o644)),
        ('unlink ""', ("unlink", "")),
        ("unlink /{}", ("unlink", "/{}")),
        ("unlink /a\u2028b", ("unlink", "/a\u2028b")),
        ("write /f 0x1000 1.5k", ("write", "/f", 4096, 1536)),
        ("truncate /f 1GiB", ("truncate", "/f", 1 << 30)),
        ("chown /f 7", ("chown", "/f", 7, -1)),
        ("utimens /f 1.000000002 OMIT", ("utimens", "/f", 1_000_000_002, -2)),
        ("open a /f O_WRONLY|O_APPEND", ("open", "a", "/f", os.O_WRONLY | os.O_APPEND, 0o644)),
        ("open a /f creat 600", ("open", "a", "/f", os.O_RDWR | os.O_CREAT, 0o600)),
        ("open a /d O_TMPFILE|O_WRONLY", ("open", "a", "/d", os.O_TMPFILE | os.O_WRONLY, 0o644)),
        ("fallocate /f 1 2", ("fallocate", "/f", 1, 2, 0)),
        ("fallocate /f 1 2 Punch-Hole", ("fallocate", "/f", 1, 2, 3)),
        ("fallocate /f 1 2 keep-size,punch-hole", ("fallocate", "/f", 1, 2, 3)),
        (
            "ffallocate a 1 2 FALLOC_FL_ZERO_RANGE|FALLOC_FL_KEEP_SIZE",
            ("ffallocate", "a", 1, 2, 17),
        ),
        ("lseek a -4k SEEK_END", ("lseek", "a", -4096, os.SEEK_END)),
        ("open a /f O_PATH|O_NOFOLLOW", ("open", "a", "/f", os.O_PATH | os.O_NOFOLLOW, 0o644)),
        ("reopen a b wronly,sync", ("reopen", "a", "b", os.O_WRONLY | os.O_SYNC)),
        ("writev a 7,0,1.5k", ("writev", "a", "7,0,1536", 0)),
        ("pwritev a 1 2 RWF_APPEND|RWF_DSYNC", ("pwritev", "a", 1, "2", 0x12)),
        ("renameat / a d b RENAME_NOREPLACE", ("renameat", "/", "a", "d", "b", 1)),
        ("fstatat d '' AT_SYMLINK_NOFOLLOW,empty-path", ("fstatat", "d", "", 0x1100)),
        ("access /f R_OK|X_OK", ("access", "/f", os.R_OK | os.X_OK)),
        ("limit None", ("limit", -1)),
        ("pswap 1 600 300 noflag", ("pswap", 1, 600, 300, 0)),
    ],
)
def test_arguments(line, expected):
    assert only_call(line) == expected


@given(st.data())
def test_any_flags_that_are_read_are_written_back(data):
    kind = data.draw(st.sampled_from([kind for kind in KINDS.values() if kind.words]))
    words = data.draw(st.lists(st.sampled_from(kind.words), min_size=1, max_size=3))
    try:
        value = kind.read(",".join(words))
    except ValueError:
        assume(len(words) == 1)
        raise
    assert kind.read(kind.show(value)) == value


def test_a_user_line_is_never_crashed():
    workload = parse("user\nmkdir /d", "test")
    assert [call.op for call in workload.calls] == ["mkdir"]
    assert parse(user_text(workload), "test") == workload != parse("mkdir /d", "test")


def test_repeat_numbers_its_calls():
    calls = parse("repeat 3 link /f /d/{}x", "test").calls
    assert [call.args[1] for call in calls] == ["/d/1x", "/d/2x", "/d/3x"]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("create /a\napend /a 5", 2, "did you mean append"),
        ("write /a 5", 1, "write PATH OFFSET LENGTH"),
        ("unlink /a /b", 1, "too many"),
        ("append /a lots", 1, "LENGTH 'lots' is not a whole number"),
        ("append /a 1,000", 1, "not a whole number"),
        ("append /a 5.000", 1, "thousands"),
        ("append /a 0.3k", 1, "not a whole number"),
        ("append /a -1", 1, "from 0 to 64M"),
        ("append /a 65M", 1, "from 0 to 64M"),
        ("truncate /a 1T", 1, "from 0 to 4G"),
        ("append /a " + "9" * 5000, 1, "not a whole number"),
        ("chmod /a 888", 1, "octal"),
        ("chown /a root", 1, "UID 'root'"),
        ("utimens /a 1 yesterday", 1, "MTIME"),
        ("open a /f rdonly,wronly", 1, "only one"),
        ("fallocate /f 0 4k punch", 1, "MODE 'punch' is not one of 0 keep-size punch-hole"),
        ("fallocate /f 0 4k insert-range,keep-size", 1, "is not one of"),
        ("fwrite /f 10", 1, "descriptor's name"),
        ("writev a 1,000", 1, "thousands"),
        ("writev a 1,,2", 1, "a list such as 100,0,4k"),
        ("writev a 40M,40M", 1, "more than 64M"),
        ("writev a 1" + ",1" * 16, 1, "more than 16 pieces"),
        ("mkdirat /d sub", 1, "neither a descriptor's name nor /"),
        ("renameat / a / b noreplace,exchange", 1, "not one of 0, noreplace, exchange"),
        ("unlinkat / a follow", 1, "not a list of 0, removedir"),
        ("create /a\nuser\n---\ntick", 2, "before the first call"),
        ("user", 1, "no call"),
        ("thread 1\nlist d", 2, "beside another thread"),
        ("thread 1\ndup d a\nthread 2\nlinkat / f d g", 4, "opens or closes d"),
        ("repeat 65 mkdirat d{} sub", 1, "64 descriptors"),
        ("create '/a", 1, "quote"),
        ("create /a\\", 1, "ends in"),
        ("\ncreate /a\0", 2, "NUL"),
        ("create /\x1b[0m", 1, r"U\+001B"),
        ("create /" + "x" * 9000, 1, "longer than 8192"),
        ("#" * 30000, 1, "line is longer"),
        ("", 1, "no call"),
        ("create /a\n---\n# none", 2, "nothing would be crashed"),
        ("---\ncreate /a\n---", 3, "first is line 1"),
        ("create /a\nimage 4M", 2, "before the first call"),
        ("image 4k", 1, "from 1M to 1G"),
        ("create /a\nfill /f", 2, "set-up"),
        ("create /a\npswap 0 1 1", 2, "bare image"),
        ("repeat 10001 create /{}", 1, "from 1 to"),
        ("repeat 1001 create /{}", 1, "at most 1000"),
        ("repeat 9000 create /{}\nrepeat 9000 tick", 2, "more than 10000"),
        ("repeat 2 repeat 2 tick", 1, "the form is"),
        ("repeat 65 open d{} /f", 1, "64 descriptors"),
        ("thread 3", 1, "thread 1, or thread 2"),
        ("join", 1, "follows thread"),
        ("thread 1\ntick\n---\ntick", 3, "set-up"),
        ("thread 1\nrepeat 5 tick", 2, "at most 4"),
        ("thread 1\npswap 0 1 1", 2, "no lock"),
        ("open a /f\nthread 1\nclose a\nthread 2\nfwrite a 1", 5, "line 3"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_file_names_line_and_cause(text, line, cause):
    with pytest.raises(WorkloadError, match=cause) as caught:
        parse(text, "bad", "bad.txt")
    assert str(caught.value).startswith(f"bad.txt:{line}: ")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "latin").write_bytes("create /a\ncreate /é\n".encode("latin-1"))
    for path, cause in [
        (tmp_path / "latin", "latin:2: this is not UTF-8"),
        (tmp_path / "missing", "No such file"),
        (tmp_path, "Is a directory"),
        ("/dev/zero", "may hold 4 MiB"),
        ("apend", "did you mean append"),
        ("seq1-99999", "has workloads 0 to"),
    ]:
        with pytest.raises(InputError, match=cause):
            load(path)


def test_names_ignore_case_and_a_path_wins_over_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "append").write_text("mkdir /mine")
    assert load("APPEND") == load("append") != load("./append")
    assert load("./append").calls[0].op == "mkdir"


def test_the_image_grows_with_the_data():
    assert parse("append /f 40M", "test").image_size > 40 << 20
    assert parse("writev a 20M,0,20M", "test").image_size > 40 << 20
    assert parse("image 3M\nappend /f 40M", "test").image_size == 3 << 20


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("repeat 100 append /f 64M", 1, "writes 6.2 GiB, and the largest image is 1G"),
        ("create /f\nrepeat 100 append /f 64M\n---\ntick", 2, "largest image"),
        ("create /f\n---\ntick\nrepeat 100 write /f 0 64M\ntick", 4, "largest image"),
        ("repeat 2000 create /{}\nrepeat 2000 append /{} 1M\n---\ntick", 2, "largest image"),
        ("thread 1\npwrites a 8 0 64M\nthread 2\npwrites b 8 0 64M", 4, "largest image"),
        ("repeat 5 back {}000000 60000\n---\nrelease 0 1", 1, "largest image"),
        ("fwrite a 64M\nmmap a 1\nrepeat 60 ffallocate a 0 4k collapse-range", 3, "most is 2G"),
        ("image 200M\nrepeat 100 write /f 0 64M", 2, "writes 6.2 GiB, and the most is 2G"),
        ("image 1G\nfill /a\nunlink /a\nfill /a\nunlink /a\nfill /a\n---\ntick", 6, "most is 2G"),
        ("image 512M\ncreate /f\nrepeat 9 append /f 64M\n---\ntick", 3, "more than 512M"),
        (
            "image 64M\nmkdir d\nrepeat 9 create /d/{}\nrepeat 9 write d/{} 1G 8M\n---\ntick",
            4,
            "set-up does not fit",
        ),
        ("image 9M\nopen a /f creat\nfwrite a 5M\npwrites a 3 4M 2M\n---\ntick", 4, "than 9M"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_fit_is_refused_before_it_runs(text, line, cause):
    with pytest.raises(WorkloadError, match=f"^big:{line}: .*{cause}"):
        parse(text, "big")


@pytest.mark.parametrize(
    "setup",
    [
        "create /f\nrepeat 9 write /f 0 3M",
        "create /f\nappend /f 3M\nfallocate /f 1M 3M\nwrite /f 0 4M",
        "create /f\nappend /f 3M\ntruncate /f 0\nappend /f 3M",
        "create /f\nappend /f 3M\nopen a /f trunc\npwrite a 3M 3M",
        "create /f\nlink /f /g\ncreate /g\nwrite /f 0 3M\nwrite /g 0 3M",
        "create /f\ncreate //f\nwrite /f 0 3M\nwrite //f 0 3M",
        "create /none/f\nrepeat 9 append /none/f 3M",
        "open a /f rdonly,creat\nrepeat 9 fwrite a 3M",
        "limit 1M\ncreate /f\nrepeat 9 append /f 3M",
        "user\ncreate /f 444\nrepeat 9 append /f 3M",
        "open a /f creat\nfwrite a 3M\nlseek a 0\nfwrite a 3M",
        "create /f\n---\nrepeat 100 append /f 64M",
    ],
    ids=lambda value: value[-24:],
)
def test_what_fits_or_may_fail_is_not_refused(setup):
    text = f"image 5M\n{setup}\n" + ("" if "---" in setup else "---\ntick")
    assert parse(text, "test").image_size == 5 << 20


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9)), min_size=1, max_size=12))
def test_a_set_up_is_refused_if_and_only_if_its_data_exceeds_the_image(writes):
    text = "image 12M\ncreate /f\n" + "".join(f"write /f {at}M {n}M\n" for at, n in writes)
    held = {at + i for at, n in writes for i in range(n)}
    try:
        parse(text + "---\ntick", "test")
    except WorkloadError:
        refused = True
    else:
        refused = False
    assert refused == (len(held) > 12)


@pytest.mark.parametrize("name", builtin_names())
def test_builtins_round_trip(name):
    workload = load(name)
    assert workload.summary
    assert parse(user_text(workload), name) == workload


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"]), max_size=12))
def test_any_name_survives_both_texts(name):
    quoted = "'" + name.replace("'", "'\\''") + "'"
    workload = parse(f"unlink {quoted}", "test")
    assert workload.calls[0].args == (name,)
    assert parse(user_text(workload), "test") == workload
    assert worker_text(workload).isascii()
    assert len(worker_text(workload).splitlines()[-1].split(" ")) == 5


WORDS = "write open thread join repeat image --- tick pswap back 1 2 4k -1 /f a ' \\ # {} \n \n \n"


@given(st.one_of(st.text(), st.lists(st.sampled_from(WORDS.split(" "))).map(" ".join)))
def test_any_text_is_read_or_refused(text):
    try:
        workload = parse(text, "test")
    except WorkloadError as error:
        line = error.line
    else:
        line = workload.calls[0].line
        assert parse(user_text(workload), "test") == workload
    assert line >= 1


@pytest.mark.parametrize("name", ["threads", "descriptors", "full-image", "pswap"])
@given(data=st.data())
def test_what_is_left_after_dropping_calls_is_a_workload(name, data):
    workload = load(name)
    dropped = data.draw(st.sets(st.integers(0, workload.size - 2)))
    smaller = workload.without(dropped)
    assert smaller.size == workload.size - len(dropped)
    assert parse(user_text(smaller), name) == smaller


def test_a_section_with_one_thread_left_becomes_plain_calls():
    workload = parse("thread 2\nmkdir /b\nthread 1\nmkdir /a\njoin\nmkdir /c", "test")
    assert [(call.args[0], call.thread) for call in workload.calls] == [
        ("/a", 1),
        ("/b", 2),
        ("/c", 0),
    ]
    assert [call.thread for call in workload.without([0]).calls] == [0, 0]
