"""Says which promises a run has put to the test, and which of them a finding breaks.

A target may be held to more than it guarantees, to learn what else it keeps. The judge of a
stronger guarantee allows fewer trees, and names its rules accordingly: to it, an unsynced write
that was lost leaves stale bytes. So such a finding never counts against a promise that the target
has made, unless it needs no judge, as a failed mount does not.
"""

from collections.abc import Iterable
from dataclasses import replace

from ctfs_harness.crash.failures import failure_id
from ctfs_harness.crash.protocol import Outcome
from ctfs_harness.schema.crash import CTFS_KMOD, CampaignInfo
from ctfs_harness.schema.promises import PROMISES, PromiseRow, implies
from ctfs_harness.schema.search import Finding
from ctfs_harness.workloads import Workload
from ctfs_harness.workloads.calls import CALLS
from ctfs_harness.workloads.model import Argument

_RENAMES = {"rename", "renameat", "exchange"}
_WRITES = {"append", "write", "fwrite", "pwrite", "pwrites", "writev", "pwritev"}
_NAMES = _RENAMES | {"create", "flink"}
_NAMES |= {op + at for op in ("mkdir", "unlink", "link", "symlink") for at in ("", "at")} | {
    "rmdir"
}
_SIZES = {"truncate", "ftruncate", "truncateat", "fallocate", "ffallocate"}
_ATTRIBUTES = {"chmod", "fchmod", "fchmodat", "chown", "fchown", "fchownat"}
_SYNCS = {"fsync", "fdatasync", "fsyncat", "fdatasyncat", "sync", "msync", "unmount"}

# Rules that are checked alike under every guarantee.
_OF_ANY_MODE = {
    **dict.fromkeys(("recovery", "oops", "warning", "hang", "fault", "outside-image"), "mounts"),
    "fsck": "fsck",
    "usable": "usable",
    "leak": "space",
}


def own_guarantee(campaign: CampaignInfo, mode: str) -> str:
    """ctFS is mounted in the mode that it is held to. Any other target has one guarantee."""
    target = campaign.target
    return mode if target is None or target.name == CTFS_KMOD else target.guarantee


def broken_by(finding: Finding, workload: Workload, mode: str, guarantee: str) -> set[str]:
    """Under the target's own guarantee, every finding breaks at least one."""
    owed = implies(guarantee, mode)
    op = (finding.call_text or "").partition(" ")[0]
    cuts = {call.cut for call in (*workload.setup, *workload.calls)} - {""}
    if not finding.crashes and not cuts:
        return {"linux"}

    if finding.rule in _OF_ANY_MODE:
        broken = {_OF_ANY_MODE[finding.rule]}
    else:
        broken = _by_the_judge(finding.rule, op, mode)
        if not owed:
            return {name for name in broken if guarantee not in PROMISES[name].guarantees}
    if finding.depth > 1 or "crash" in cuts:
        broken.add("recovery")
    if cuts - {"crash"}:
        broken.add("death")
    if op == "mkfs":
        broken.add("mkfs")
    return broken


def _by_the_judge(rule: str, op: str, mode: str) -> set[str]:
    if rule == "atomicity":
        if op not in _WRITES:
            return {"atomic-call", *(["rename"] if op in _RENAMES else [])}
        # An overwrite may tear under `sync`, so what fails there is a write that extends its file.
        return {"whole-write", *(["atomic-call"] if op == "append" or mode == "sync" else [])}
    name = "durable" if rule == "durability" else rule if rule in PROMISES else "other"
    return {name, *(["mapped"] if op == "msync" and name in ("durable", "synced-data") else [])}


def tested_by(workload: Workload, mode: str, *, fsck: bool, whole: bool = True) -> set[str]:
    """The promises that its crash states could have broken.

    Unless it ran `whole`, the target lacked some call, and no call can be relied on.
    """
    ops = [call.op for call in workload.calls]
    if any(CALLS[op].raw for op in ops):
        return set()
    ops = ops if whole else []
    cuts = {call.cut for call in workload.calls}
    last_sync = max((index for index, op in enumerate(ops) if op in _SYNCS), default=0)
    synced = set(ops[:last_sync])
    durable = set(ops) if implies(mode, "sync") else synced
    changes = _NAMES | _WRITES | _SIZES | _ATTRIBUTES
    needs = {
        "fsck": fsck,
        "synced-data": durable & (_WRITES | _SIZES),
        "synced-names": durable & _NAMES,
        "mapped": "store" in synced,
        "rename": _RENAMES.intersection(ops),
        "whole-write": whole and _overwrites(workload),
        "durable": changes.intersection(ops),
        "atomic-call": (changes - _WRITES | {"append"}).intersection(ops),
        "death": cuts & {"die", "die-last"},
        "mkfs": "mkfs" in ops,
        "other": False,
    }
    return {
        name
        for name, promise in PROMISES.items()
        if mode in promise.guarantees and needs.get(name, True)
    }


def _overwrites(workload: Workload) -> bool:
    """Whether a crashed call writes over more than a word that a file has been given by its path.

    Appends say nothing of whole writes, as nearly every file system makes them atomic by the size.
    """
    sizes: dict[Argument, int] = {}
    paths: dict[Argument, Argument] = {}
    for index, call in enumerate((*workload.setup, *workload.calls)):
        match call.op, call.args:
            case "append", (path, int(length)):
                sizes[path] = sizes.get(path, 0) + length
            case "open", (descriptor, path, *_):
                paths[descriptor] = path
            case "write" | "pwrite", (file, int(at), int(length)):
                path = file if call.op == "write" else paths.get(file, "")
                if index >= len(workload.setup) and min(length, sizes.get(path, 0) - at) > 8:
                    return True
                sizes[path] = max(sizes.get(path, 0), at + length)
            case "truncate" | "unlink" | "rename", (path, *_):
                sizes.pop(path, None)
    return False


def rows_of_run(
    campaign: CampaignInfo,
    workload: Workload,
    mode: str,
    outcome: Outcome,
    *,
    skipped_a_failure: bool,
) -> list[PromiseRow]:
    findings, coverage = outcome.findings, outcome.coverage
    guarantee = own_guarantee(campaign, mode)
    # Once a call has been lost, the tree inside a later one is neither that before nor that after.
    lost = any(finding.rule == "durability" for finding in findings)
    rows = [
        PromiseRow(promise=name, mode=mode, failures=(failure_id(finding.cause),))
        for finding in findings
        if not (lost and finding.rule == "atomicity" and finding.call != 1)
        for name in broken_by(finding, workload, mode, guarantee)
    ]
    broken = {row.promise for row in rows}
    rows += [PromiseRow(promise=name, mode=mode, broken=1) for name in broken]

    states = sum(counts.states_checked for counts in coverage)
    in_recovery = sum(counts.states_checked for counts in coverage if counts.depth > 1)
    fsck = campaign.target is None or campaign.target.fsck
    for name in tested_by(workload, mode, fsck=fsck, whole=not outcome.lacks) - broken:
        checked = in_recovery if name == "recovery" else states
        if name == "linux":
            rows.append(PromiseRow(promise=name, mode=mode, kept=1))
        elif (findings or skipped_a_failure) and (checked or name != "recovery"):
            rows.append(PromiseRow(promise=name, mode=mode, masked=1))
        elif checked:
            rows.append(PromiseRow(promise=name, mode=mode, kept=1, states=checked))
    return rows


def added_up(rows: Iterable[PromiseRow]) -> tuple[PromiseRow, ...]:
    """One row for each promise and mode, whatever the order of these."""
    sums: dict[tuple[str, str], PromiseRow] = {}
    for row in rows:
        if known := sums.get((row.promise, row.mode)):
            row = replace(
                known,
                kept=known.kept + row.kept,
                states=known.states + row.states,
                masked=known.masked + row.masked,
                broken=known.broken + row.broken,
                failures=tuple(sorted({*known.failures, *row.failures})),
            )
        sums[row.promise, row.mode] = row
    return tuple(sums[key] for key in sorted(sums))
