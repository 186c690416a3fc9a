"""pswap against a swap by copying, by the length of the ranges: the ctFS paper's Figure 6."""

from ctfs_harness.bench import driver
from ctfs_harness.bench.model import Footprint, Reach, Sample, Suite, Trial, Workload
from ctfs_harness.schema.text import count
from ctfs_harness.targets.model import EMBEDDED, KMOD, Target

_PAGE = 4096
_HUGE_PAGE = 2 << 20
# One page short of a PMD's or a PUD's span is the most entries, and one more is a single pair.
_PAGES = (1, 2, 4, 16, 64, 256, 511, 512, 4096, 32768, 131072, 262143, 262144, 524288, 1048576)

_TARGETS = tuple(
    Target(name, summary, method, backend, baseline="pswap")
    for name, summary, method, backend in (
        ("pswap", "a call into ctk, in the process", "pswap", EMBEDDED),
        ("pswap-unmapped", "the module's ioctl, on ranges not mapped", "kmod-unmapped", KMOD),
        ("pswap-mapped", "the module's ioctl, with every page mapped", "kmod-mapped", KMOD),
        ("memcpy", "both ranges copied once, which is not atomic", "memcpy", "none"),
    )
)


def _image_size(size: int) -> int:
    return (2 * size + size // 32 + (16 << 20)) // _HUGE_PAGE * _HUGE_PAGE


def _workload(pages: int) -> Workload:
    size = pages * _PAGE

    def measure(trial: Trial) -> Sample:
        arguments = [trial.target.driver, str(pages), str(_image_size(size)), trial.place.path]
        return driver.sample(trial, "ctfs-pswap", arguments, 300 + pages / 200, size)

    return Workload(
        f"exchange two backed ranges of {count(pages, 'page')}",
        lambda _: Footprint(storage=_image_size(size), memory=size // 64 + (32 << 20)),
        measure,
        ("ctfs-pswap",),
        Reach.DRIVER,
        min_size=size,
    )


SUITE = Suite(
    name="pswap",
    summary="pswap against a swap by memcpy, from 1 page to 4 GiB",
    workloads={f"swap-{pages}": _workload(pages) for pages in _PAGES},
    own_targets=_TARGETS,
    default_size=1 << 30,
)
