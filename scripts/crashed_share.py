"""Says how much of ctFS a campaign crashed, and accounts for the rest by kind.

Give it the results folder of `ctfs-harness crash`. It exits with 1 if the share is under 95%, or if
a line that can store was not crashed and STORING does not say why. docs/coverage.md explains the
kinds.
"""

import re
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ctfs_harness.crash import storage
from ctfs_harness.schema.code import CodeCoverage, unpack
from ctfs_reports.code import share
from ctfs_reports.summary import table

GOAL = 0.95
# Neither is part of what a call or a recovery does, so their lines count neither way.
APART = ("libctu/rig/", "libctu/atlas/")


@dataclass(frozen=True)
class Kind:
    """A missed line is of the first kind with a pattern for its `PATH FUNCTION: TEXT`."""

    name: str
    counts: bool
    """Whether such a line can run in a call that stores, or in the recovery from a crash."""
    patterns: tuple[str, ...]


BAD_PAGES = Kind(
    "Bad pages",
    False,
    (r"/bad\.c|\bbad_|_bad\b|_bad_|file_rewrite|_retire:|redo_lost_source|-EIO",),
)
KINDS = (
    BAD_PAGES,
    Kind(
        "With the host",
        True,
        (
            r"/pkey\.h|/pmemcheck\.h|/kmod\.c kmod_check|/quick\.h quick_must_wait_for_disk",
            r" (mount_set_hooks|mount_attach|mount_start|walk_leave|walk_path|path_not_left):",
            r" (descriptor_from_ref|clients_re\w+):",
            r" (request_(run|wait|note_wait)|locks_wake):",
        ),
    ),
    Kind(
        "No memory or space",
        True,
        (
            r"ENOMEM|ENOSPC|E[MN]FILE|out_of_memory|out of memory",
            r"/resource\.c| (table_reach|descriptor_reserve|identity_keep|check_add_partition):",
            r" (dir_split|bucket_split|dir_make_room|inode_alloc|ctk_log_commit):",
        ),
    ),
    Kind(
        "Damaged images",
        False,
        (
            r"EUCLEAN|(fs|ctk)_refuse\(|fs_mark_damaged|^libctu/fsck/|^ctk/recover\.c",
            r" (\w+_fault|log_part_valid|log_scan|ctk_pool_claim|redo_record_valid|redo_set):",
            r" (sweep_bitmap|sweep_partition|super_load|recover_steps|recover_inode):",
            r" mount_say_refusal:",
        ),
    ),
    Kind(
        "Calls that store nothing",
        False,
        (
            r"/location\.c| client_bequeath(_one)?:",
            r" ctu_(locate|max_file_size|is_dax|flush_name|copy_name):",
        ),
    ),
    Kind(
        "Bad arguments",
        False,
        (r"EINVAL|EFAULT|EBADF|EOPNOTSUPP| mkfs_check_options:",),
    ),
    Kind("Other users", True, (r"/permission\.c| identity_equal:|permission_check",)),
    Kind("Rare races", True, (r" (path_attempt_begin|path_call_again|descriptor_lock_any):",)),
    Kind("Others", True, ("",)),
)

# The functions with a line that can store and is not crashed.
STORING = {
    "ctk_log_commit": "a fence for a release that finds even the reserve of pages empty",
    "dir_split": "another thread takes the last space between the check and the commit",
    "kmod_check": "the module's own check, which the host's fsck asks for",
    "client_create": "as many processes as there can be have the image mounted",
    "descriptor_adopt": "a token that lists a descriptor twice",
    "descriptor_from_ref": "a descriptor that comes over a socket",
}


@dataclass(frozen=True)
class Account:
    crashed: int
    missed: Counter[Kind]
    storing: int
    storing_missed: dict[str, str]
    """The function of each such line."""

    @property
    def reachable(self) -> int:
        return self.crashed + sum(lines for kind, lines in self.missed.items() if kind.counts)

    @property
    def faults(self) -> list[str]:
        found = [
            f"{line} can store, and was not crashed"
            for line, function in self.storing_missed.items()
            if function not in STORING
        ]
        idle = sorted(set(STORING) - set(self.storing_missed.values()))
        found += [f"STORING need not excuse {function}" for function in idle]
        if self.crashed < GOAL * self.reachable:
            found.append(f"under {GOAL:.0%} of the lines were crashed")
        return found


def account_for(code: CodeCoverage) -> Account:
    reached, crashed, storing = code.reached, 0, 0
    missed: Counter[Kind] = Counter()
    storing_missed = {}
    for file in unpack(code.map).files:
        texts = file.text.split("\n")
        for line in () if file.path.startswith(APART) else file.lines:
            if line.ran(reached):
                storing += line.stores
                crashed += 1
                continue
            described = f"{file.path} {line.function}: {texts[line.number - 1].strip()}"
            fits = (k for k in KINDS if any(re.search(each, described) for each in k.patterns))
            missed[kind := next(fits)] += 1
            if line.stores and kind is not BAD_PAGES:
                storing += 1
                storing_missed[f"{file.path}:{line.number}"] = line.function
    return Account(crashed, missed, storing, storing_missed)


def main() -> None:
    code = storage.load(Path(sys.argv[1])).code
    if not code:
        sys.exit("that result has no coverage")
    account = account_for(code)
    rows = [["lines", "can store or recover", "count"], ["Crashed", "", f"{account.crashed:,}"]]
    rows += [[k.name, "yes" if k.counts else "no", f"{account.missed[k]:,}"] for k in KINDS]
    print(table(rows, left=2))
    everything = account.crashed + account.missed.total()
    print(f"\n{share(account.crashed, everything)} of all {everything:,} lines")
    print(f"{share(account.crashed, account.reachable)} of {account.reachable:,} that count")
    print(f"all but {len(account.storing_missed)} of {account.storing:,} that can store")
    sys.exit("\n".join(account.faults) or None)


if __name__ == "__main__":
    main()
