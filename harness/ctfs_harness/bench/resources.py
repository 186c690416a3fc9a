"""What a file system costs before it does any work, and how long ctFS takes to recover."""

from dataclasses import replace

from ctfs_harness.bench import driver
from ctfs_harness.bench.model import Footprint, Reach, Sample, Trial, Workload

_BLOCK = 4096
_SLACK = 32 << 20


def _resources(trial: Trial) -> Sample:
    place = trial.place
    taken = driver.sample(trial, "ctfs-resources", [place.path, place.backing], 600)
    measures = dict(taken.measures)
    if place.capacity:
        measures["capacity_bytes"] = place.capacity
    else:  # Nothing was formatted, and others may share the space.
        measures.pop("free_bytes", None)
    return replace(taken, measures=measures)


def _recovery(files: int) -> Workload:
    image = 2 * files * _BLOCK + _SLACK

    def measure(trial: Trial) -> Sample:
        arguments = [str(files), str(image), trial.place.path, *trial.backend_arguments]
        return driver.sample(trial, "ctfs-recovery", arguments, 300 + files / 20)

    return Workload(
        f"mount after a process died, with {files:,} files of 1 KiB",
        lambda size: Footprint(image, _SLACK + image // 8),
        measure,
        ("ctfs-recovery",),
        Reach.CTFS,
        min_size=files * 2048,
        files=lambda size: files,
        timed=False,
    )


WORKLOADS = {
    "resources": Workload(
        "start-up time, DRAM, space after format, and the time to create, open and unlink",
        lambda size: Footprint(size + _SLACK, _SLACK),
        _resources,
        ("ctfs-resources",),
        prefault=False,
        moves_data=False,
        timed=False,
    ),
    **{f"recover-{thousands}k": _recovery(thousands * 1000) for thousands in (1, 10, 100)},
}
