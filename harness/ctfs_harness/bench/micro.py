"""The six microbenchmarks of the ctFS paper's Table 1, through the native driver."""

from dataclasses import dataclass
from pathlib import Path

from ctfs_harness.bench import driver
from ctfs_harness.bench.model import Footprint, Run, Sample, Suite, Trial

BLOCK = 4096

_MAX_CALL_SIZE = 1 << 30
_HUGE_PAGE = 2 << 20
_IMAGE_SLACK = 16 << 20


@dataclass(frozen=True)
class _Workload:
    summary: str
    bulk: bool


_WORKLOADS = {
    "append": _Workload("append to an empty file, 4 KiB a call", bulk=False),
    "swe": _Workload("write an empty file from start to end, in large calls", bulk=True),
    "rr": _Workload("read 4 KiB at random aligned offsets", bulk=False),
    "rw": _Workload("overwrite 4 KiB at random aligned offsets", bulk=False),
    "sr": _Workload("read a file from start to end, in large calls", bulk=True),
    "sw": _Workload("overwrite a file from start to end, in large calls", bulk=True),
}


def bulk_size(size: int) -> int:
    """A large call: the power of two that makes 8 to 15 of them, up to the paper's 1 GiB."""
    return min(1 << (max(size // 8, BLOCK).bit_length() - 1), _MAX_CALL_SIZE)


def image_size(size: int) -> int:
    """The file, the copy of one large call that strict mode stages, and ctFS's own tables."""
    data = size + bulk_size(size)
    return (data + data // 32 + _IMAGE_SLACK) // _HUGE_PAGE * _HUGE_PAGE


def _footprint(size: int) -> Footprint:
    # Page tables, the planned offsets and ctFS's volatile state each take 1/512 or less.
    return Footprint(storage=image_size(size), memory=bulk_size(size) + size // 128 + (32 << 20))


def _measure(run: Run, program: Path, trial: Trial) -> Sample:
    size = trial.settings.size
    call_size = bulk_size(size) if _WORKLOADS[trial.workload].bulk else BLOCK
    arguments = [
        *("--target", trial.target.driver, "--workload", trial.workload),
        *("--erase-device" if trial.on_device else "--dir", trial.place, "--seed", str(trial.seed)),
        *("--size", str(size - size % call_size), "--call-size", str(call_size)),
        *("--image-size", str(image_size(size))),
        *(["--require-dax"] if trial.dax else []),
        *(["--small-pages"] if trial.target.small_pages else []),
        *(["--sync-each"] if trial.settings.sync_each else []),
    ]
    # Only a hang comes near 20 ms a block, even with a journal commit for each under emulation.
    timeout = 120 + size // BLOCK / 50
    return driver.sample(run, program, arguments, timeout, call_size, trial.dax)


SUITE = Suite(
    name="micro",
    summary="the six microbenchmarks of the ctFS paper",
    program="ctfs-micro",
    workloads={name: workload.summary for name, workload in _WORKLOADS.items()},
    footprint=_footprint,
    measure=_measure,
)
