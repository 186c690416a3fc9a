"""tar, git and SQLite, unmodified. Each is timed as a whole, and its work is then checked."""

import os
import re
from dataclasses import replace
from functools import partial

from ctfs_harness.bench import driver, tools
from ctfs_harness.bench.model import (
    Footprint,
    Sample,
    Suite,
    TargetFailedError,
    Tools,
    Trial,
    Workload,
)

_TREE = "ctfs-tree"
_BYTES_PER_ITEM = 64 << 10  # of --size, for each file or transaction
_ROW = "printf('%08d', {0}) || printf('%.*c', 192, char(97 + {0} % 26))"
_GIT_SETTINGS = (
    *("user.name=bench", "user.email=bench@example.invalid", "init.defaultBranch=main"),
    # These would start other programs, some of them in the background.
    *("maintenance.auto=false", "core.commitGraph=false", "core.multiPackIndex=false"),
)


def _items(size: int) -> int:
    return max(size // _BYTES_PER_ITEM, 8)


def _footprint(size: int) -> Footprint:
    return Footprint(storage=size + (48 << 20), memory=size // 8 + (64 << 20))


def _run(trial: Trial, tool: str, *arguments: str) -> driver.Ran:
    """The user's own settings for these programs are kept out."""
    env: dict[str, str | None] = {n: None for n in os.environ if n.startswith(("GIT_", "TAR_"))}
    env |= {"GIT_CONFIG_NOSYSTEM": "1", "HOME": "/nonexistent", "XDG_CONFIG_HOME": None}
    items = _items(trial.settings.size)
    return driver.timed_program(trial, tool, arguments, 300 + items / 2, {**env, "LC_ALL": "C"})


def _tree(trial: Trial, verb: str, folder: str) -> None:
    _run(trial, _TREE, verb, folder, str(_items(trial.settings.size)), str(trial.seed))


def _per_item(trial: Trial, tool: str, ran: driver.Ran) -> Sample:
    found = re.search(r"\d+(\.\d+)+", trial.lab.check(str(trial.tools[tool]), "--version"))
    versions = {tool: found[0]} if found else {}
    return replace(ran.whole, calls=_items(trial.settings.size), versions=versions)


def _tar(trial: Trial) -> Sample:
    top = trial.place.path
    _tree(trial, "make", f"{top}/tree")
    common = ("--numeric-owner", "-f", f"{top}/archive.tar", "-C", top)
    packed = _run(trial, "tar", "-c", *common, "tree")
    unpacked = _run(trial, "tar", "-x", *common, "--transform", "s/^tree/copy/")
    _tree(trial, "check", f"{top}/copy")
    return _per_item(trial, "tar", packed if trial.workload == "tar-pack" else unpacked)


def _git(trial: Trial) -> Sample:
    work = f"{trial.place.path}/work"

    def git(*arguments: str) -> driver.Ran:
        settings = (word for setting in _GIT_SETTINGS for word in ("-c", setting))
        return _run(trial, "git", "-C", work, *settings, *arguments)

    _tree(trial, "make", work)
    git("init", "--quiet", "--template=")
    added = git("add", "--all")
    committed = git("commit", "--quiet", "--message", "Add the tree")
    git("fsck", "--strict", "--no-progress")
    git("diff-index", "--cached", "--exit-code", "--name-only", "HEAD")
    git("checkout-index", "--all", f"--prefix={trial.place.path}/copy/")
    _tree(trial, "check", f"{trial.place.path}/copy")
    return _per_item(trial, "git", added if trial.workload == "git-add" else committed)


def _sqlite_script(size: int) -> Tools:
    each = "BEGIN; INSERT INTO log VALUES ({0}, {1}); UPDATE total SET sum = sum + {0}; COMMIT;\n"
    script = "".join(each.format(number, _ROW.format(number)) for number in range(_items(size)))
    return {"script": tools.generated("transactions.sql", script.encode())}


def _sqlite(trial: Trial) -> Sample:
    def sqlite(*statements: str, first: str = "/dev/null") -> driver.Ran:
        database = f"{trial.place.path}/bench.db"
        return _run(trial, "sqlite3", "-batch", "-bail", "-init", first, database, *statements)

    mode = "wal" if trial.workload == "sqlite-wal" else "delete"
    tables = "CREATE TABLE log (id INTEGER PRIMARY KEY, text); CREATE TABLE total AS SELECT 0 sum"
    if mode not in sqlite(f"PRAGMA journal_mode = {mode}", tables).stdout.split():
        raise TargetFailedError(f"SQLite could not use the journal mode {mode}")
    ran = sqlite(".quit", first=str(trial.tools["script"]))
    right = f"SELECT count(*), sum(text = {_ROW.format('id')}), (SELECT sum FROM total) FROM log"
    found = sqlite("PRAGMA integrity_check", right).stdout
    items = _items(trial.settings.size)
    if f"ok\n{items}|{items}|{sum(range(items))}\n" not in found:
        raise TargetFailedError(
            f"wrong data: after {items} transactions, SQLite has {found[:200]!r}"
        )
    return _per_item(trial, "sqlite3", ran)


# The clock runs from the program's start, so prefaulting a whole image would be timed.
_app = partial(Workload, footprint=_footprint, prefault=False)
_with_tar = partial(_app, measure=_tar, programs=("tar", _TREE), files=_items)
_with_git = partial(_app, measure=_git, programs=("git", _TREE), files=_items)
_with_sqlite = partial(_app, measure=_sqlite, programs=("sqlite3",), inputs=_sqlite_script)

SUITE = Suite(
    name="apps",
    summary="tar pack and unpack, git add and commit, SQLite transactions",
    workloads={
        "tar-pack": _with_tar("pack a tree into an archive; a call is one file"),
        "tar-unpack": _with_tar("unpack that archive; a call is one file"),
        "git-add": _with_git("add a tree to a new repository; a call is one file"),
        "git-commit": _with_git("commit that tree; a call is one file"),
        "sqlite": _with_sqlite(
            "transactions of one insert and one update, with a rollback journal"
        ),
        "sqlite-wal": _with_sqlite("the same transactions, with a write-ahead log"),
    },
)
