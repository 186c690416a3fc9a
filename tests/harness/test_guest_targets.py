"""`crash --target`, as far as it goes without a guest."""

import json
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctfs_harness.commands.crash import command
from ctfs_harness.crash.campaign import difference, suite_group, workload_group
from ctfs_harness.crash.room import device_size_for
from ctfs_harness.errors import CannotRunError, HarnessError, InputError
from ctfs_harness.lab import shelf
from ctfs_harness.lab.base import split_env
from ctfs_harness.schema.crash import CampaignInfo, Settings, TargetInfo
from ctfs_harness.targets import catalogue
from ctfs_harness.targets.guest import again, description
from ctfs_harness.targets.guest.carried import carry
from ctfs_harness.targets.guest.source_lines import source_line
from ctfs_harness.workloads import SUITES, parse
from ctfs_harness.workloads.sizing import space_needed

MIB = 1 << 20
TABLES = """
[mine]
guarantee = "sync"
paths = { tools = "tools", module = "mine.ko" }
modules = ["crc32c_generic", "{module}"]
format = "{tools}/mkfs {device}"
mount = "mount -t minefs {device} {dir}"
fsck = ["{tools}/fsck {image}", "{tools}/fsck --slowly {device}"]
env.POOL = "{dir}/pool"
wrap = "nice -n 1"

[disk]
guarantee = "fsync"
dir = "/"

[careless]
like = "ext4-dax"
guarantee = "none"
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tools").mkdir()
    for name in ("tools/mkfs", "tools/fsck", "mine.ko"):
        (tmp_path / name).write_text(name)

    def write(text=TABLES):
        (tmp_path / "t.toml").write_text(text)
        return catalogue.load([tmp_path / "t.toml"])

    return write


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ("--target ext4", 2, "did you mean 'ext4-dax'"),
        ("--target tmpfs", 3, "stores nothing to the device"),
        ("--target disk --targets t.toml", 3, "a directory of this machine"),
        ("--target nova", 3, "it needs nova.ko"),
        ("--target arckfs", 3, "it needs sufs.ko"),
        ("--target floor", 2, "only a row of a benchmark"),
        ("--target careless --targets t.toml", 2, "guarantees nothing"),
        ("--target EXT4-dax --accel kvm", 2, "sees nothing under KVM"),
        ("--target ext4-dax --mode both", 2, "--mode both is for ctFS"),
        ("--target ext4-dax --mutant extra-fence", 2, "--mutant is for ctFS"),
        ("--target ext4-dax --source .", 2, "--source is for ctFS"),
        ("--target ext4-dax --recorder valgrind", 2, "--recorder does not go with ext4-dax"),
        ("--target ext4-dax --schedules 2", 2, "--schedules does not go with a guest"),
        ("--target ext4-dax --kernel 2.6.x", 2, "is not a kernel image"),
        ("--target ext4-dax --image pool --check true -- true", 2, "--image"),
        ("--target ctfs-sync --mode strict", 2, "means --mode sync"),
        ("--target ctfs --kernel 6.12", 2, "--kernel is for a guest"),
        ("--targets t.toml", 2, "--targets goes with --target"),
        ("--mode fsync", 2, "ctFS is sync or strict"),
    ],
)
def test_what_cannot_be_crashed_is_refused_with_its_cause(load, tmp_path, words, code, cause):
    load()
    with pytest.raises(HarnessError, match=cause) as refusal:
        command.main(words.split(), standalone_mode=False)
    assert refusal.value.exit_code == code
    assert not (tmp_path / "results").exists()


def test_a_mode_of_ctfs_is_a_target(cli, result):
    cli("crash", "--target", "ctfs-strict", "--workload", "append", "--out", "out", expect=0)
    campaign = result("out")["campaign"]
    assert (campaign["settings"]["modes"], campaign["target"]) == (["strict"], None)


def test_a_table_becomes_the_keys_of_a_guest(load, tmp_path):
    mine = load()["mine"]
    assert description.target_keys(mine, mine.fsck) == {
        "unit": 8,
        "dir": "/mnt/pm",
        "file_system": "minefs",
        "dax": True,
        "in_library": False,
        "env": ("POOL=/mnt/pm/pool",),
        "wrap": ("nice", "-n", "1"),
        "format.0": (f"{tmp_path}/tools/mkfs", "/dev/pmem0"),
        "mount.0": ("mount", "-t", "minefs", "/dev/pmem0", "/mnt/pm"),
        "unmount.0": ("umount", "/mnt/pm"),
        "fsck.0": (f"{tmp_path}/tools/fsck", "{image}"),
        "fsck.1": (f"{tmp_path}/tools/fsck", "--slowly", "/dev/pmem0"),
    }


def test_a_library_on_the_bare_device_need_not_mount_anything(load):
    table = '[bare]\nguarantee = "sync"\nformat = "mkfs {device}"\nenv.LD_PRELOAD = "/lib/bare.so"'
    bare = load(table)["bare"]
    assert not bare.uncrashable
    assert description.target_keys(bare, ())["in_library"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", (1, "sector", 16)),
        ('fsck = false\nunit = "WORD"\ncrash_device = "24M"', (0, "word", 24)),
        ('min_device = "100M"\nextra_space = "28M"', (1, "sector", 128)),
    ],
)
def test_the_keys_for_crashes_are_inherited(load, keys, expected):
    target = load(f'[mine]\nlike = "ext4-dax"\n{keys}')["mine"]
    assert (len(target.fsck), target.unit, target.crash_device // MIB) == expected


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ('unit = "line"', "choose from word, sector"),
        ("crash_device = 16", "a size from 2 MiB to 2 GiB"),
        ('crash_device = "3G"', "a size from 2 MiB to 2 GiB"),
        ('fsck = "check\u00a0{image}"', "U+00A0"),
        ("fsck = true", "expected some text"),
        ('fsck = "check {imgae}"', "there is no {imgae}"),
        ('fsck = "check {image} {device}"', "runs on this machine"),
        ('format = "mkfs {image}"', "there is no {image}"),
    ],
)
def test_a_bad_key_is_named_with_its_line(load, key, cause):
    with pytest.raises(InputError, match=r"t.toml:3: \[mine\]") as refusal:
        load(f'[mine]\nlike = "ext4-dax"\n{key}')
    assert cause in str(refusal.value)


def test_no_shipped_target_formats_as_it_mounts():
    mounts = [each.filesystem.mount for each in catalogue.load().values() if each.filesystem]
    assert not [words for mount in mounts for words in mount if "init" in ",".join(words)]


def test_only_a_leading_env_gives_variables():
    assert split_env(("env", "A=1", "env", "B=", "x", "C=3")) == (("A=1", "B="), ("x", "C=3"))
    assert split_env(("env", "-i", "x")) == ((), ("env", "-i", "x"))


def test_a_targets_files_travel_with_it(load, tmp_path):
    sent = pickle.loads(pickle.dumps(carry(load()["mine"])))
    assert sent.on_this_machine(tmp_path / "tools", tmp_path / "spare") == tmp_path / "tools"
    shutil.rmtree(tmp_path / "tools")
    here = sent.on_this_machine(tmp_path / "tools", tmp_path / "spare")
    assert (here / "fsck").read_text() == "tools/fsck"
    assert list(sent.modules.values()) == [b"mine.ko"]


def test_a_digest_follows_a_files_content_and_not_its_place(load, tmp_path):
    first = carry(load()["mine"]).digests
    shutil.copytree(tmp_path / "tools", tmp_path / "moved")
    assert carry(load(TABLES.replace('"tools"', '"moved"'))["mine"]).digests == first
    (tmp_path / "tools/fsck").write_text("mended")
    second = carry(load()["mine"]).digests
    assert [name for name in first if first[name] != second[name]] == ["tools"]


INFO = TargetInfo(
    name="mine",
    guarantee="sync",
    unit="word",
    device_size=MIB,
    kernel="6.1",
    qemu="7.2",
    files={"module": "a"},
)


def test_a_result_gives_its_target_back_or_says_what_is_gone(load, tmp_path):
    mine = load()["mine"]
    info = replace(INFO, table=json.loads(json.dumps(again.table_of(mine))))
    assert info.table == again.table_of(mine)
    assert again.target_of(info) == mine

    (tmp_path / "mine.ko").rename("moved.ko")
    with pytest.raises(CannotRunError, match=r"mine\.ko, the paths\.module of mine, is gone"):
        again.target_of(info)
    load(TABLES.replace("mine.ko", "moved.ko"))
    assert again.target_of(info, [Path("t.toml")]).own_modules == (tmp_path / "moved.ko",)
    with pytest.raises(InputError, match="damaged"):
        again.target_of(replace(info, table={**info.table, "wrap": 7}))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (replace(INFO, qemu="10.0", table={"paths": ["/elsewhere"]}), None),
        (None, "the target (mine against ctfs)"),
        (replace(INFO, name="nova"), "the target (mine against nova)"),
        (replace(INFO, kernel="6.12"), "the target's kernel (6.1 against 6.12)"),
        (replace(INFO, unit="sector"), "the target's unit (word against sector)"),
        (replace(INFO, files={"module": "b"}), "the target's paths.module"),
        (replace(INFO, setup="x"), "the target's table, or its kernel's image"),
    ],
)
def test_campaigns_on_different_targets_are_not_one(other, cause):
    ours = CampaignInfo(
        settings=Settings(), groups=(), mutant=None, sources="", version="", shards=2, target=INFO
    )
    assert difference(ours, replace(ours, target=other)) == cause


@given(st.lists(st.integers(1, 40 * MIB), min_size=1, max_size=5), st.sampled_from([16, 24, 64]))
def test_a_device_has_room_for_what_is_written(lengths, own):
    text = "create /a\n---\n" + "".join(f"append /a {length}\n" for length in lengths)
    size = device_size_for([workload_group(parse(text, "w"))], own * MIB)
    assert size >= max(own * MIB, 2 * sum(lengths))
    assert size == own * MIB or size >= own * MIB + sum(lengths)


def test_the_sequences_need_no_larger_device():
    assert device_size_for([suite_group(SUITES["seq1"], 0)], 16 * MIB) == 16 * MIB
    for name in ("seq2", "seq3"):
        suite = SUITES[name]
        assert max(space_needed(suite[i]) for i in suite.sample(300 / len(suite), 0)) <= 2 * MIB


def test_a_line_is_read_where_its_module_was_built(tmp_path):
    (tmp_path / "inode.c").write_text("one\n\ttwo();\n")
    builds = [tmp_path / "mine.ko"]
    for site in ("inode.c:2", f"{tmp_path}/inode.c:2"):
        assert source_line(site, builds) == "two();"
    for site in ("inode.c:9", "gone.c:1", "/dev/zero:1", "write+0x10", "a\0b:1"):
        assert source_line(site, builds) == ""


@pytest.fixture
def snapshots(tmp_path, monkeypatch):
    monkeypatch.setenv("CTFS_HARNESS_CACHE", str(tmp_path))
    return lambda: {path.name for path in (tmp_path / "lab/s").iterdir()} - {".lock", ".turns"}


def test_a_snapshot_is_whole_or_absent(snapshots):
    def cut_short(folder):
        (folder / "ram").write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shelf.get("s", "a", cut_short)
    assert snapshots() == set()
    shelf.get("s", "a", lambda folder: (folder / "ram").write_text("whole"))
    assert (shelf.get("s", "a", cut_short) / "ram").read_text() == "whole"


def test_a_snapshot_is_made_once_and_keeps_no_other_waiting(snapshots):
    made, begun, go_on = [], threading.Event(), threading.Event()

    def slowly(folder):
        made.append(folder)
        begun.set()
        assert go_on.wait(60)

    with ThreadPoolExecutor(2) as threads:
        both = [threads.submit(shelf.get, "s", "a", slowly) for _ in range(2)]
        assert begun.wait(60)
        shelf.get("s", "b", id)
        go_on.set()
        assert both[0].result() == both[1].result()
    assert (len(made), snapshots()) == (1, {"a", "b"})


def test_only_the_last_snapshots_and_those_in_use_are_kept(snapshots):
    script = "from ctfs_harness.lab import shelf; print(shelf.get('s', 'u', id)); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-uc", script], **pipes) as user:
        assert user.stdout.readline()
        names = [f"{number:02}" for number in range(shelf.KEPT + 3)]
        for name in names:
            shelf.get("s", name, id)
        assert snapshots() == {"u", *names[3:]}
        user.communicate("\n")
    shelf.get("s", names[-1], id)
    assert snapshots() == set(names[3:])
