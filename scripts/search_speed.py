"""Measures the crash search against how fast this machine starts /bin/true. Run it when idle.

Each round measures everything once, and ratios are taken within a round.
"""

import argparse
import tempfile
from pathlib import Path

from measuring import print_rounds, starts_a_second

from ctfs_harness import interrupts, sources
from ctfs_harness.crash import storage
from ctfs_harness.crash.campaign import Campaign, Group
from ctfs_harness.crash.pool import local_pool
from ctfs_harness.crash.runner import Runner
from ctfs_harness.schema.crash import Settings
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.workloads import SUITES, Workload

SMALL = 32 << 10
SUITE = SUITES["seq2"]
NO_SIZES = ("chmod", "chown", "utimens", "open", "create", "mkdir")


def has_small_files(workload: Workload) -> bool:
    """No file can be longer than all offsets and lengths together."""
    calls = [call for call in workload.setup + workload.calls if call.op not in NO_SIZES]
    reach = sum(arg for call in calls for arg in call.args if isinstance(arg, int))
    return reach < SMALL and all(call.op != "fill" for call in calls)


def states_a_second(members: list[int], jobs: int) -> float:
    """Over a whole campaign with the default settings: recording, the oracle and Python count."""
    target = Ctfs(sources.read_ref_impl())
    group = Group(SUITE.name, members, SUITE.__getitem__, "")
    campaign = Campaign(groups=(group,), settings=Settings(), target=target)
    with tempfile.TemporaryDirectory(prefix="ctfs-harness-") as folder:
        runner = Runner(campaign, storage.open_folder(Path(folder)))
        result = runner.run(lambda: local_pool(target, jobs))
    if result.verdict != "pass":
        raise SystemExit(f"the campaign's verdict is {result.verdict}")
    return result.totals.states_checked / result.seconds


def one_round(small: list[int], other: list[int]) -> dict[str, float]:
    starts = starts_a_second(["/bin/true"], 1000, env={})
    one, two = states_a_second(small, 1), states_a_second(small, 2)
    large = states_a_second(other, 1)
    return {
        "/bin/true, starts/s": starts,
        f"{len(small)} workloads under 32 KiB, one worker, states/s": one,
        "  over /bin/true": one / starts,
        "  two workers over one": two / one,
        f"{len(other)} other workloads, one worker, states/s": large,
        "  over /bin/true ": large / starts,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--share", type=float, default=0.15, help="of seq2 (default: 0.15)")
    args = parser.parse_args()
    interrupts.install()

    sample = SUITE.sample(args.share, seed=0)
    small = [index for index in sample if has_small_files(SUITE[index])]
    other = sorted(set(sample) - set(small))
    print_rounds([one_round(small, other) for _ in range(args.rounds)])


if __name__ == "__main__":
    main()
