"""Targets as data: the shipped ones, a user's file, and a target that misbehaves."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctfs_harness.bench import micro, planning, selection
from ctfs_harness.bench.model import Job
from ctfs_harness.bench.request import Request
from ctfs_harness.bench.suites import SUITES
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.lab import host
from ctfs_harness.lab.base import FileSystem, Finished, fill
from ctfs_harness.targets import catalogue

SMALL = ("--size", "1M", "--repeat", "1", "--workload", "append")
NEW = '[new]\nguarantee = "none"\n'


@pytest.fixture(autouse=True)
def no_peers(monkeypatch):
    monkeypatch.delenv(catalogue.VARIABLE, raising=False)


@pytest.fixture
def load(tmp_path):
    def run(text):
        (tmp_path / "t.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return catalogue.load([tmp_path / "t.toml"], SUITES)

    return run


def test_every_peer_is_compared_like_for_like_and_none_runs_without_its_build():
    known = catalogue.load()
    assert {name: known[name].baseline for name in catalogue.peers(known)} == {
        **dict.fromkeys(["nova", "splitfs", "splitfs-posix", "arckfs", "simurgh"], "ctfs-sync"),
        **dict.fromkeys(["pmfs", "winefs"], "ctfs-sync"),
        **dict.fromkeys(["nova-strict", "splitfs-strict", "madfs", "winefs-strict"], "ctfs-strict"),
    }
    assert all(catalogue.peers(known).values())
    assert "it needs sufs.ko" in known["arckfs"].unavailable


def test_a_users_own_target_replaces_one_that_was_shipped_later(load, tmp_path):
    known = load(
        '[pmfs]\nlike = "winefs"\n[winefs]\nguarantee = "fsync"\nmount = "mount {device} {dir}"'
    )
    for name in ("pmfs", "winefs"):
        own = known[name]
        assert (own.guarantee, own.unavailable, own.filesystem.format) == ("fsync", None, ())
    assert "winefs-strict" not in known

    (tmp_path / "w.ko").touch()
    strict = load('[winefs]\npaths.module = "w.ko"')["winefs-strict"]
    assert (strict.unavailable, "strict" in strict.filesystem.mount[0]) == (None, True)
    with pytest.raises(InputError, match="is a shipped target"):
        load('[nova]\nguarantee = "strict"')


def test_one_module_serves_both_novas_but_each_splitfs_mode_needs_its_own_build(load, tmp_path):
    (tmp_path / "nova.ko").touch()
    known = load('[NOVA]\npaths.module = "nova.ko"\n[splitfs]\npaths.build = "."\nversion = "v"')
    assert known["nova-strict"].unavailable is known["splitfs"].unavailable is None
    assert known["nova-strict"].filesystem.modules[-1] == str(tmp_path / "nova.ko")
    assert f"LD_PRELOAD={tmp_path}/libnvp.so" in known["splitfs"].wrap
    assert "built in strict mode" in known["splitfs-strict"].unavailable
    assert known["splitfs-strict"].version is None
    assert "gone.so is missing" in load('[madfs]\npaths.library = "gone.so"')["madfs"].unavailable


def test_a_variant_keeps_its_bases_skips_and_another_build_is_not_given_its_version(load):
    known = load("""
        [nova]
        paths.module = "a.ko"
        version = "a"
        [nova-strict]
        paths.module = "b.ko"
        [same]
        like = "nova"
        [mine]
        like = "madfs"
        skip.ycsb = "slow"
        skip.fio = false
    """)
    assert [known[name].version for name in ("nova", "nova-strict", "same")] == ["a", None, "a"]
    skips = dict(known["mine"].skips).keys()
    assert skips == dict(known["madfs"].skips).keys() - {"fio"} | {"ycsb"}


def test_a_file_from_windows_reads_the_same(load):
    text = NEW + 'wrap = "nice -n 1"\n'
    assert load("\ufeff" + text.replace("\n", "\r\n"))["new"] == load(text)["new"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "from 1 to 200 tables"),
        ("[a\n", "line 1"),
        ((NEW + "# café").encode("latin-1"), ":3: this is not UTF-8 text"),
        ("a = " + "[" * 100_000, "nest too deeply"),
        ("#" * 300_000, "may hold"),
        ('mount = "x"', ":1: [mount] is not a table"),
        ('["a,b"]', "is not a name"),
        ("[floor]", "cannot be changed"),
        ('\n[nvoa]\npaths.module = "x"', ":2: [nvoa] is new, and needs `guarantee` or `like`; did"),
        ('[nova]\n\nmount = "mount -t ext4"', ":3: [nova] is a shipped target"),
        ('[nova]\nmodule = "x"', ":2: [nova] unknown key 'module'; write paths.module"),
        ('[nova]\npaths.modul = "x"', ":2: [nova] has no use for paths.modul; it needs module"),
        (NEW + 'fromat = "x"', ":3: [new] unknown key 'fromat'; did you mean 'format'"),
        ('[new]\nguarantee = "strcit"', "did you mean 'strict'"),
        ('[new]\nlike = "ext4dax"', ":2: [new] like: unknown target 'ext4dax'; did you mean"),
        ('[a]\nlike = "b"\n[b]\nlike = "a"', "circle"),
        (NEW + 'format = "mkfs {devcie}"', ":3: [new] format: there is no {devcie}"),
        (NEW + 'format = ["mkfs", "-f"]', "whole command"),
        (NEW + 'format = "a && b"', "no shell"),
        (NEW + 'wrap = "LD_PRELOAD=x"', "no shell"),
        (NEW + 'wrap = "a \'b"', "no closing quotation"),
        (NEW + "wrap = 3", "expected some text"),
        (NEW + 'dax = "no"', "true or false"),
        (NEW + 'dir = "here"', "absolute"),
        (NEW + 'extra_space = "lots"', "is not a size"),
        (NEW + 'env."A B" = "x"', "not the name of a variable"),
        (NEW + 'modules = "x.ko"', "in `paths`"),
        (NEW + 'mount = "fusefs {dir}"', "needs a cleanup command"),
        (NEW + 'wrap = "run {device}"', "format or mount command must too"),
        (NEW + 'format = "mkfs {device}"', ":3: [new] format: nothing leads to it"),
        (NEW + 'format = "mkfs {device}"\ndir = "/mnt"', "needs `mount`"),
        (NEW + 'modules = "myfs"', ":3: [new] modules: nothing leads to it"),
        (NEW + 'paths.dir = "x"', "the lab alone"),
        ('[new]\nguarantee = "sync"\npaths.library = "x.so"', ":2: [new] guarantee: nothing leads"),
        ('[new]\nguarantee = "sync"\nformat = "mkfs /dev/sdz"', "tmpfs would be measured"),
        (NEW + 'skip."tar-*" = "x"', ":3: [new] skip: 'tar-*' names no suite"),
        (NEW + 'any_kernel = ["mikro/rr"]', ":3: [new] any_kernel: 'mikro/rr' names no suite"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_wrong_file_is_refused_with_its_line_and_the_cause(load, text, said):
    with pytest.raises(InputError, match=r"t\.toml") as refusal:
        load(text)
    assert said in str(refusal.value)


_VALUES = st.recursive(
    st.one_of(st.booleans(), st.integers(-9, 9), st.text("a/{}'\" $=-", max_size=8)),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner),
    max_leaves=3,
)


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)


@given(
    st.dictionaries(
        st.sampled_from(["like", "paths", "mount", "env", "wrap", "skip", "modules", "min_device"]),
        _VALUES,
        max_size=3,
    )
)
def test_any_value_is_taken_or_refused_in_words(tmp_path_factory, values):
    file = tmp_path_factory.getbasetemp() / "any.toml"
    file.write_text(NEW + "".join(f"{key} = {_toml(value)}\n" for key, value in values.items()))
    try:
        assert "new" in catalogue.load([file])
    except InputError as error:
        assert str(error).startswith(f"{file}:")


@given(st.text(min_size=1))
def test_a_value_stays_one_word(value):
    assert fill(("rm", "{dir}/x", "${dir}"), {"dir": value}) == ("rm", f"{value}/x", "${dir}")


class KernelLab:
    def __init__(self, name, patched):
        self.name, self.mentions = name, lambda file, text: patched


@pytest.mark.parametrize(
    ("lab", "patched", "runs"),
    [("vm-tcg", False, ["rr"]), ("host", False, []), ("host", True, ["append", "rr"])],
)
def test_a_target_that_names_a_symbol_runs_only_what_its_kernel_allows(load, lab, patched, runs):
    keys = 'kernel_symbol = "sys_new"\nkernel_reason = "a patched Linux"\nany_kernel = "micro/rr"'
    target = load(NEW + keys)["new"]
    jobs = tuple(Job(micro.SUITE, name) for name in ("append", "rr"))
    request, equipped = Request(jobs, compare=(target,)), [(job, {}) for job in jobs]
    tasks, skipped = selection.select(
        request, equipped, KernelLab(lab, patched), "kmod", lambda _: None
    )
    ours = {task.job.name: t for task in tasks for t in task.targets if t.name == target.name}
    assert list(ours) == runs
    assert all(bool(each.kernel) != patched for each in ours.values())
    assert ["patched Linux" in skip.reason for skip in skipped] == [True] * (2 - len(runs))


def test_a_users_target_is_formatted_mounted_wrapped_and_cleaned_up(bench, tmp_path):
    log = tmp_path / "a log"
    note = "sh -c 'echo $1 >>\"$0\"' {log}"
    (tmp_path / "t.toml").write_text(f"""
        [mine]
        guarantee = "strict"
        version = "1.0"
        paths.log = "a log"
        format = '''{note} format'''
        mount = ['''{note} mount''', '''{note} again''']
        cleanup = '''{note} cleanup'''
        env.WORD = "wrap"
        wrap = '''sh -c 'echo $WORD >>"$0"; echo noise; exec "$@"' {{log}}'''
        skip."micro/r?" = "it cannot seek"
    """)
    log.touch()
    args = ("--targets", "t.toml", "--compare", "Mine", *SMALL, "--workload", "rr")
    _, result = bench(*args, expect=3)
    assert log.read_text().split() == ["format", "mount", "again", "wrap", "cleanup"]
    (ratio,) = (one for one in result["ratios"] if one["target"] == "mine")
    assert (ratio["workload"], ratio["baseline"]) == ("append", "ctfs-strict")
    assert result["targets"][-1]["version"] == "1.0"
    assert result["skipped"] == [
        {"target": "mine", "reason": "it cannot seek", "suite": "micro", "workloads": ["rr"]}
    ]


def test_each_way_to_go_wrong_costs_only_that_target(bench, tmp_path):
    ways = {
        "hangs": "wrap = \"sh -c 'sleep 600'\"",
        "crashes": "wrap = \"sh -c 'kill -SEGV $$'\"",
        "idles": 'wrap = "true"',
        "unloaded": f'env.LD_PRELOAD = "{tmp_path}/t.toml"',
        "unformatted": 'format = "false"',
        "absent": 'wrap = "no-such-wrapper"',
        "stalls": 'format = "sleep 600"',
        "sticks": 'format = "true"\ncleanup = "false"',
        "unmounted": 'mount = "true"\ncleanup = "true"',
    }
    text = "".join(f'[{name}]\nlike = "tmpfs"\n{line}\n' for name, line in ways.items())
    (tmp_path / "t.toml").write_text(text)
    args = ("--targets", "t.toml", "--compare", ",".join(ways), "--timeout", "5")
    _, result = bench(*args, *SMALL, expect=1)
    said = {one["target"]: one["message"] for one in result["failed"]}
    assert said.keys() == {"hangs", "crashes", "idles", "stalls", "sticks"}
    said |= {one["target"]: one["reason"] for one in result["skipped"]}
    causes = ("not finish in 5 s", "signal 11", "no sample", "preloaded", "`false`", "no program")
    causes += ("`sleep 600` did not finish in 5 s", "`false`", "mounted nothing on")
    assert all(cause in said[name] for name, cause in zip(ways, causes, strict=True)), said
    assert {row["target"] for row in result["rows"]} == {"ctfs-sync", "ctfs-strict", "floor"}
    assert result["stopped"] is None


class ModuleLab(host.Host):
    """It only notes the commands that would load and remove modules."""

    def __init__(self, folder):
        super().__init__(folder)
        self.loaded = []

    def run(self, program, arguments, timeout):
        if program.name in ("insmod", "rmmod"):
            self.loaded.append(f"{program.name} {Path(arguments[0]).name}")
            return Finished(0, "", "")
        return super().run(program, arguments, timeout)


def _module(path, name):
    path.write_bytes(b"\0name=%s\0" % name.encode())
    return FileSystem(modules=(str(path),))


def test_two_builds_of_one_module_take_turns(tmp_path, shm):
    old, new = (_module(tmp_path / name, "myfs") for name in ("old.ko", "new.ko"))
    with closing(ModuleLab(shm)) as lab:
        for filesystem in (old, old, new):
            lab.directory(filesystem)
    assert lab.loaded == ["insmod old.ko", "rmmod myfs", "insmod new.ko", "rmmod myfs"]


def test_a_module_that_was_already_loaded_does_not_stand_in_for_the_named_build(tmp_path, shm):
    with closing(ModuleLab(shm)) as lab, pytest.raises(CannotRunError, match="already has"):
        lab.directory(_module(tmp_path / "mine.ko", "kernel"))
    assert not lab.loaded


def test_a_directory_of_this_machine_is_checked_for_room_and_never_faked_in_a_guest(
    load, bench, tmp_path, monkeypatch
):
    (folder := tmp_path / "disk").mkdir()
    target = load(f'{NEW}dir = "{folder}"')["new"]
    args = ("--targets", "t.toml", "--compare", "new", *SMALL, "--workload", "mwcl-1")
    _, result = bench(*args, expect=0)
    assert [row["workload"] for row in result["rows"] if row["target"] == "new"] == [
        "append",
        "mwcl-1",
    ]
    assert not list(folder.iterdir())
    assert "cannot see" in planning._guest_files([target])[0]["new"]
    usage = shutil.disk_usage
    monkeypatch.setattr(
        shutil, "disk_usage", lambda at: usage("/proc" if at == str(folder) else at)
    )
    request = Request((Job(micro.SUITE, "rr"),), compare=(target,), size=1 << 20)
    with pytest.raises(InputError, match=r"space in .*disk"), planning.open_session(request):
        pass


@pytest.mark.parametrize("more", ['format = "true"', 'format = "true"\nwrap = "nice"'])
def test_what_a_users_directory_already_holds_is_left_alone(bench, tmp_path, more):
    (folder := tmp_path / "disk" / "fxmark").mkdir(parents=True)
    (tmp_path / "t.toml").write_text(f'{NEW}dir = "{folder.parent}"\n{more}')
    args = ("--targets", "t.toml", "--compare", "new", "--size", "64k", "--repeat", "1")
    bench(*args, "--workload", "mwcl-1", expect=0)
    assert list(folder.parent.rglob("*")) == [folder]
