"""The six microbenchmarks of the ctFS paper's Table 1, through the native driver."""

from dataclasses import replace

from ctfs_harness.bench import driver, resources
from ctfs_harness.bench.model import Footprint, Reach, Sample, Suite, Trial, Workload
from ctfs_harness.schema.text import format_size
from ctfs_harness.sizes import parse_size

BLOCK = 4096

_DRIVER = "ctfs-micro"
_MAX_CALL_SIZE = 1 << 30
_HUGE_PAGE = 2 << 20
_IMAGE_SLACK = 16 << 20

_PATTERNS = {
    "append": "append to an empty file, 4 KiB a call",
    "swe": "write an empty file from start to end, in large calls",
    "rr": "read 4 KiB at random aligned offsets",
    "rw": "overwrite 4 KiB at random aligned offsets",
    "sr": "read a file from start to end, in large calls",
    "sw": "overwrite a file from start to end, in large calls",
}
_BULK = ("swe", "sr", "sw")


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


def _measure(trial: Trial, pattern: str, size: int, call_size: int) -> Sample:
    place, target = trial.place, trial.target
    arguments = [
        *("--target", target.driver, "--workload", pattern, "--seed", str(trial.seed)),
        *("--erase-device" if place.on_device else "--dir", place.path),
        *trial.backend_arguments,
        *("--size", str(size - size % call_size), "--call-size", str(call_size)),
        *("--image-size", str(image_size(size))),
        *(["--require-dax"] if place.dax else []),
        *(["--small-pages"] if target.small_pages else []),
        *(["--keys"] if target.keys else []),
        *(["--sync-each"] if trial.settings.sync_each else []),
    ]
    # Only a hang comes near 20 ms a block, even with a journal commit for each under emulation.
    timeout = 120 + size // BLOCK / 50
    if target.kernel:
        # It cannot append without its patched kernel, so the file is made beneath it.
        bare = replace(trial, place=replace(place, wrap=()))
        driver.sample(bare, _DRIVER, [*arguments, "--phase", "fill"], timeout)
        arguments += ["--phase", "filled"]
    taken = driver.sample(trial, _DRIVER, arguments, timeout, call_size, only_timed=True)
    return replace(taken, data_calls=taken.calls)


def _workload(summary: str, pattern: str, call_size: int = BLOCK, fixed: int = 0) -> Workload:
    """Its file has the size `fixed`, or else --size. The bulk patterns choose their own calls."""

    def measure(trial: Trial) -> Sample:
        size = fixed or trial.settings.size
        return _measure(trial, pattern, size, bulk_size(size) if pattern in _BULK else call_size)

    return Workload(
        summary, lambda size: _footprint(fixed or size), measure, (_DRIVER,), Reach.DRIVER, fixed
    )


def _on_file_of(size: int, pattern: str) -> Workload:
    return _workload(f"{_PATTERNS[pattern]}; the file has {format_size(size)}", pattern, fixed=size)


SUITE = Suite(
    name="micro",
    summary="the six microbenchmarks of the ctFS paper, resources, and recovery time",
    workloads={
        **{name: _workload(summary, name) for name, summary in _PATTERNS.items()},
        **resources.WORKLOADS,
    },
)

SCALE = Suite(
    name="scale",
    summary="the cost of a call on files of 100 MiB to 10 GiB, and of 1 MiB overwrites",
    workloads={
        **{
            f"{name}-{label}": _on_file_of(parse_size(label), name)
            for name in ("append", "rr", "rw")
            for label in ("100M", "1G", "10G")
        },
        "overwrite-1M": replace(
            _workload("overwrite 1 MiB at random aligned offsets", "rw", 1 << 20), min_size=1 << 20
        ),
    },
    default_size=1 << 30,
)
