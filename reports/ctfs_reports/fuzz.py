"""What the fuzzer did, in words."""

from ctfs_harness.schema.crash import CrashResult
from ctfs_harness.schema.text import count


def fuzz_notes(result: CrashResult) -> list[str]:
    shares = [share.fuzz for share in result.shares if share.fuzz and share.fuzz.tried]
    if not shares:
        return []
    features = {
        find.features[at : at + 8]
        for share in shares
        for find in share.finds
        for at in range(0, len(find.features), 8)
    }
    tried, discarded = sum(s.tried for s in shares), sum(s.discarded for s in shares)
    notes = [
        f"the fuzzer tried {count(tried, 'workload')}, with {count(len(features), 'feature')}"
        + (
            f", and discarded {discarded:,} that were too large or could not run"
            if discarded
            else ""
        )
    ]
    ran, corpus = sum(s.corpus_tried for s in shares), sum(s.corpus for s in shares)
    if ran < corpus:
        notes.append(f"it ran {ran:,} of the {corpus:,} workloads in its corpus")
    return notes
