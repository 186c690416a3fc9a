"""Every name in libctu's public headers is crashed by the generated suites, or is accounted for.

A call or flag that is added to a header fails here until it has a place in one of the tables. If it
can change the image, give it a row in crashgen/fs/calls.txt, and a place in both generators.
"""

import json
import re
from functools import cache

import pytest

from ctfs_harness.schema.code import unpack
from ctfs_harness.workloads import SUITES
from ctfs_harness.workloads.calls import CALLS

# Each name, and the calls of the language that make it: `CALL`, or `CALL:FLAG` for one with a flag.
CRASHED = {
    **{
        f"ctu_{call}": call
        for call in """open close pread pwrite lseek fstat ftruncate fsync sync stat lstat statfs
        truncate mkdir rmdir link symlink readlink unlink rename chmod chown utimens openat mkdirat
        symlinkat readlinkat truncateat unlinkat linkat renameat fstatat faccessat dup getfl setfl
        flock getdents unmount""".split()  # noqa: SIM905
    },
    "ctu_read": "fread",
    "ctu_write": "fwrite append",
    "ctu_preadv": "readv preadv",
    "ctu_pwritev": "writev pwritev",
    "ctu_fallocate": "fallocate ffallocate",
    "ctu_fchmodat": "fchmodat fchmod",
    "ctu_fchownat": "fchownat fchown",
    "ctu_utimensat": "utimensat futimens",
    "ctu_readdir": "list",
    "ctu_file_path": "fpath",
    "ctu_directory_path": "getcwd",
    "ctu_set_size_limit": "limit",
    "ctu_mkfs_memory": "mkfs",
    "RLIMIT_FSIZE": "limit",
    "CTU_MOUNT_NO_HUGE_PAGES": "mount:small-pages",
    **{
        f"O_{flag.upper()}": f"open:{flag}"
        for flag in """rdonly wronly rdwr creat excl trunc append directory nofollow path tmpfile
        sync dsync""".split()  # noqa: SIM905
    },
    "ctu_lock_range": "setlk",
    "F_SETLK": "setlk",
    "F_GETFL": "getfl",
    "F_SETFL": "setfl:append",
    "RWF_APPEND": "writev:append pwritev:append",
    "RWF_SYNC": "pwritev:sync",
    "RWF_DSYNC": "pwritev:dsync",
    "RENAME_NOREPLACE": "renameat:noreplace",
    "RENAME_EXCHANGE": "renameat:exchange exchange",
    "AT_REMOVEDIR": "unlinkat:removedir",
    "AT_SYMLINK_FOLLOW": "linkat:follow",
    "AT_SYMLINK_NOFOLLOW": "fchmodat:nofollow fchownat:nofollow utimensat:nofollow",
    "AT_EMPTY_PATH": "linkat:empty-path fchmodat:empty-path fchownat:empty-path "
    "utimensat:empty-path flink",
    **{
        f"FALLOC_FL_{mode.upper().replace('-', '_')}": f"fallocate:{mode}"
        for mode in ("keep-size", "punch-hole", "zero-range", "collapse-range", "insert-range")
    },
    **{f"SEEK_{whence.upper()}": f"lseek:{whence}" for whence in ("set", "cur", "end")},
    "SEEK_DATA": "scan",
    "SEEK_HOLE": "scan",
}

# These need a file, a device or the kernel's page tables, which a recorded image in memory lacks.
# Their own code, in libctu/host, runs only in a guest. The calls named make their stores.
STOOD_IN_FOR = {
    "ctu_mkfs": "mkfs",
    "ctu_mount": "mount",
    "ctu_mount_memory": "mount",  # by way of libctu/rig
    "ctu_mmap": "mmap store",
    "ctu_mremap": "mmap munmap",
    "ctu_remap_file_pages": "mmap munmap",
    "ctu_munmap": "munmap",
    "ctu_mapped_over": "munmap",
    "ctu_mappings_refresh": "munmap",
    "ctu_msync": "msync",
    "ctu_mappings_exit": "msync",
    "ctu_madvise": "fallocate:punch-hole store",  # MADV_REMOVE and MADV_POPULATE_WRITE
    "ctu_mprotect": "store",
    "ctu_pkey_mprotect": "store",
    "ctu_mapping_signal": "store",
    "ctu_mapping_put": "store",
    "ctu_mapping_fault": "mmap",
    "ctu_mapping_get": "mmap",
    "CTU_MAP_AHEAD": "store",
    "CTU_MOUNT_FAULTS": "store",
    "MAP_FIXED": "mmap munmap",
    "MREMAP_FIXED": "mmap munmap",
}

# No call of the language is needed for these, by the reason.
NO_CALL = {
    "it belongs to every run, or to `--mode` or a `user` line": """ctu_check ctu_set_identity
        CTU_SYNC CTU_STRICT CTU_ROOT""",
    "it only answers a question": """ctu_fsck ctu_is_dax ctu_max_file_size ctu_is_mapped
        ctu_mapping_is_ready ctu_host_fds ctu_has_key ctu_env_host ctu_locate ctu_flush_name
        ctu_copy_name""",
    "locks are in memory that processes share, and not in the image": """F_GETLK
        F_SETLKW F_OFD_ SA_RESTART""",
    "it hands descriptors on; what the last close then does is crashed": """ctu_make_token
        ctu_token_dup ctu_forked CTU_TOKEN_FORK CTU_TOKEN_SPAWN CTU_TOKEN_EXEC CTU_MOUNT_HERITABLE
        FD_CLOEXEC""",
    "it changes only the process": """ctu_abandon ctu_move_host_fd CTU_MOUNT_PREFAULT
        CTU_MOUNT_KEYS""",
    "it decides which file may be the image": "CTU_MKFS_FORCE CTU_MOUNT_REQUIRE_DAX MAP_SYNC",
    "it chooses a back end, and both keep one format": "CTU_MOUNT_EMBEDDED CTU_MOUNT_MODULE",
    "it reports a bad page, which no recorded image has": "ctu_catch_signal",
    "it gives up every promise about a crash": "CTU_MOUNT_SCRATCH",
    "it is accepted and has no effect": """O_ASYNC O_DIRECT O_NOATIME O_NONBLOCK O_LARGEFILE
        RWF_HIPRI AT_EACCESS AT_NO_AUTOMOUNT""",
    "it is a limit, a mask or a result": """CTU_NAME_MAX CTU_PATH_MAX CTU_SYMLOOP_MAX CTU_LINK_MAX
        CTU_OPEN_MAX CTU_IO_MAX CTU_STATFS_MAGIC CTU_ENOSPC_SLACK CTU_HOST_FDS CTU_ELEFT O_ACCMODE
        DT_REG DT_DIR DT_LNK""",
}


def names_in(header):
    """Its functions, and each name in capitals, even in a comment: that is where flags are."""
    text = re.sub(r"#ifndef (\w+)\n#define \1\n", "", header)
    functions = re.findall(r"\b(ctu_\w+)\s*\(", re.sub(r"(?s)/\*.*?\*/|typedef[^;{]*;", "", text))
    names = re.findall(r"\b[A-Z0-9]*_[A-Z0-9_]+\b", text)
    # ctu.h shortens all but the first mode of fallocate.
    return {*functions, *(f"FALLOC_FL{name}" if name[0] == "_" else name for name in names)}


@pytest.fixture(scope="module")
def interface(root):
    """The names of the headers, and the flags that the calls' code tests for."""
    libctu = root / "ref-impl" / "libctu"
    names = {name for path in libctu.glob("include/*.h") for name in names_in(path.read_text())}
    for path in [*libctu.glob("calls/*.[ch]"), libctu / "sharing" / "descriptor.c"]:
        names |= set(re.findall(r"\b(?:O|AT|RWF|RENAME|FALLOC_FL)_[A-Z_]+\b", path.read_text()))
    return names


@cache
def crashed_by(suite):
    """Each `CALL` and `CALL:FLAG` among the crashed calls."""
    forms = set()
    for call in (call for workload in SUITES[suite] for call in workload.calls):
        forms.add(call.op)
        for parameter, value in zip(CALLS[call.op].parameters, call.args, strict=True):
            if parameter.kind.words:
                forms |= {f"{call.op}:{word}" for word in parameter.kind.show(value).split(",")}
    return forms


def test_each_name_has_one_place(interface):
    places = [*CRASHED, *STOOD_IN_FOR, *" ".join(NO_CALL.values()).split()]
    assert sorted(interface - set(places)) == [], "these are new, and nothing crashes them"
    assert sorted(places) == sorted(interface)


def test_a_new_call_or_flag_in_a_header_is_seen():
    header = """#ifndef CTU_NEW_H\n#define CTU_NEW_H
        /* As ctu_link(), with RENAME_WHITEOUT, or FALLOC_FL_KEEP_SIZE or _UNSHARE_RANGE. */
        #define CTU_CLONE_ALL 1U
        typedef void ctu_done_fn(void *context);
        struct ctu_file *
        ctu_clone (struct ctu_fs *fs, ctu_done_fn *done);"""
    assert names_in(header) == {
        "ctu_clone",
        "CTU_CLONE_ALL",
        "RENAME_WHITEOUT",
        "FALLOC_FL_KEEP_SIZE",
        "FALLOC_FL_UNSHARE_RANGE",
    }


@pytest.mark.parametrize("suite", ["seq1", "random"])
def test_the_generator_crashes_each_of_them(suite):
    needed = set(" ".join([*CRASHED.values(), *STOOD_IN_FOR.values()]).split())
    assert sorted(needed - crashed_by(suite)) == []


@pytest.mark.parametrize("suite", ["seq1", "random"])
def test_the_generator_has_every_call_on_files(suite):
    calls = {op for op, call in CALLS.items() if call.step not in ("raw", "-")}
    # To libctu each of these is `fsync`. The suites' variants have them.
    calls -= {"fdatasync", "fsyncat", "fdatasyncat"}
    assert sorted(op for op in calls - crashed_by(suite) if not CALLS[op].setup_only) == []


def test_each_function_really_runs_in_a_crashed_call(cli, tmp_path, root):
    cli("crash", "--suite", "seq1", "--mode", "sync", "--depth", "1", "--out", "out", expect=0)
    code = json.loads((tmp_path / "out" / "result.json").read_text())["code"]
    entered = set()
    lines = unpack(code["map"]).crashed_lines(int(code["marks"], 16))
    for path in {path for path, _ in lines}:
        text = (root / "ref-impl" / path).read_text()
        for function in re.finditer(r"(?ms)^\w[^(\n]*\b(ctu_\w+)\([^;{]*\{$.*?^\}", text):
            first, last = (text.count("\n", 0, at) + 1 for at in function.span())
            if any((path, number) in lines for number in range(first, last)):
                entered.add(function[1])
    assert sorted({name for name in CRASHED if name.startswith("ctu_")} - entered) == []
    assert "ctu_locate" not in entered
