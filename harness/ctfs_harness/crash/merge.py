"""Joins the shards of one campaign."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ctfs_harness.crash import storage
from ctfs_harness.crash.campaign import difference
from ctfs_harness.crash.judge import conclude
from ctfs_harness.crash.tally import Tally
from ctfs_harness.errors import InputError
from ctfs_harness.schema.crash import CrashResult


def merge(folders: Sequence[Path], out: Path) -> CrashResult:
    """The whole campaign's result, as if it were in `out`."""
    first = storage.load(folders[0])
    tally = Tally(replace(first.campaign, edits=first.testable_edits))
    owners: dict[int, Path] = {}
    shares = []
    seconds = 0.0
    for folder in folders:
        result = storage.load(folder)
        if cause := difference(first.campaign, result.campaign):
            raise InputError(
                f"{folders[0]} and {folder} are not shards of one campaign: they differ in "
                f"{cause}. To compare them, add --compare"
            )
        for share in result.shares:
            if share.shard in owners:
                raise InputError(
                    f"{owners[share.shard]} and {folder} both hold "
                    f"shard {share.shard}/{first.campaign.shards}"
                )
            owners[share.shard] = folder
            shares.append(share)
        tally.add_result(result)
        seconds += result.seconds

    # A program's run has no shards whose progress would show again that it was cut short.
    if first.campaign.program:
        return replace(first, folder=str(out))
    return conclude(
        tally, shares, origin=first, seconds=seconds, folder=out, source=first.source, merged=True
    )
