"""From a request to a lab that is ready: which lab, which targets, and what size fits."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ctfs_harness import native, progress
from ctfs_harness.bench.model import Footprint, Settings
from ctfs_harness.bench.runner import Session
from ctfs_harness.bench.suites import SUITES
from ctfs_harness.bench.targets import ALWAYS, TARGETS
from ctfs_harness.errors import BuildError, CannotRunError, InputError
from ctfs_harness.lab import guest, host, qemu
from ctfs_harness.lab.base import EXT4_DAX_ALIGNED, TMPFS
from ctfs_harness.sizes import format_size

MIN_SIZE = 4096
MAX_SIZE = 1 << 40

# The size and the rounds by lab. Software emulation is slow enough to need less of both.
_DEFAULTS = {"host": (256 << 20, 5), "vm-kvm": (256 << 20, 5), "vm-tcg": (32 << 20, 3)}
_GUEST_MEDIUM = EXT4_DAX_ALIGNED
_SMALLEST_DEFAULT = 4 << 20
# What QEMU and an idle guest take. RAM that the guest never touches costs nothing.
_GUEST_OVERHEAD = 512 << 20


@dataclass(frozen=True)
class Request:
    workloads: tuple[tuple[str, str], ...]  # suite and name
    compare: tuple[str, ...] = ()
    lab: str = "auto"
    size: int | None = None
    repeat: int | None = None
    seed: int = 0
    sync_each: bool = False
    accelerator: str = "auto"
    tmpfs: Path = host.DEFAULT_TMPFS


@contextmanager
def open_session(request: Request) -> Iterator[Session]:
    """All targets share one lab, so that they can be compared. The others are skipped."""
    names = list(dict.fromkeys([*ALWAYS, *request.compare]))
    skipped = {name: "this version cannot run it" for name in names if name not in TARGETS}
    targets = [name for name in names if name in TARGETS]
    guest_only = [name for name in targets if TARGETS[name].needs_guest]
    why_no_guest = "it needs persistent memory, which only a guest has; leave out --lab host"

    with ExitStack() as stack:
        session = None
        if request.lab == "vm" or (request.lab == "auto" and guest_only):
            try:
                session = stack.enter_context(_in_guest(request, targets, skipped))
            except CannotRunError as error:
                if request.lab == "vm" or isinstance(error, BuildError):
                    raise
                why_no_guest = str(error)
                progress.note("There is no guest, so the other targets run on this machine.")
        if session is None:
            skipped.update(dict.fromkeys(guest_only, why_no_guest))
            session = _on_host(request, [name for name in targets if name not in skipped], skipped)
        yield session


def _on_host(request: Request, targets: list[str], skipped: Mapping[str, str]) -> Session:
    lab = host.Host(request.tmpfs)

    def shortage(size: int) -> str | None:
        need = _footprint(request, size)
        return _short_of(f"space in {request.tmpfs}", need.storage, lab.free_space()) or _short_of(
            "memory", need.storage + need.memory, host.available_memory()
        )

    settings = _settings(request, lab.name, shortage)
    return Session(lab, TMPFS, _programs(request), request.workloads, targets, settings, skipped)


@contextmanager
def _in_guest(
    request: Request, targets: list[str], skipped: Mapping[str, str]
) -> Iterator[Session]:
    own = (TARGETS[name].filesystem for name in targets)
    filesystems = list(dict.fromkeys([_GUEST_MEDIUM, *filter(None, own)]))

    def ram_and_pm(size: int) -> tuple[int, int]:
        """Beyond what an idle guest has."""
        need = _footprint(request, size)
        # A file system takes its share of PM, and the kernel 64 bytes of RAM for each page of it.
        pm = qemu.whole_sections(need.storage + need.storage // 16 + (64 << 20))
        return need.memory + pm // 64 + (need.storage if TMPFS in filesystems else 0), pm

    def shortage(size: int) -> str | None:
        need = _GUEST_OVERHEAD + sum(ram_and_pm(size))
        return _short_of("memory for the guest", need, host.available_memory())

    if request.size:
        _refuse_unless_fits(request.size, shortage)  # Before anything is fetched.
    programs = _programs(request)
    kit = guest.prepare(filesystems, request.accelerator)
    settings = _settings(request, kit.lab_name, shortage)
    ram, pm = ram_and_pm(settings.size)
    with guest.boot(kit, ram=qemu.LOW_MEMORY + ram, pm=pm, programs=[*programs.values()]) as lab:
        lab.directory(_GUEST_MEDIUM)
        yield Session(lab, _GUEST_MEDIUM, programs, request.workloads, targets, settings, skipped)


def _settings(request: Request, lab: str, shortage: Callable[[int], str | None]) -> Settings:
    usual, repeat = _DEFAULTS[lab]
    size = request.size or usual
    if request.size:
        _refuse_unless_fits(size, shortage)
    while not request.size and (problem := shortage(size)):
        if size <= _SMALLEST_DEFAULT:
            raise CannotRunError(f"even a file of {format_size(size)} {problem}")
        size //= 2
    if not request.size and size != usual:
        progress.note(f"{format_size(usual)} does not fit here, so files are {format_size(size)}.")
    return Settings(size, request.repeat or repeat, request.seed, request.sync_each)


def _refuse_unless_fits(size: int, shortage: Callable[[int], str | None]) -> None:
    if problem := shortage(size):
        smaller = (1 << power for power in range(size.bit_length() - 1, 19, -1))
        fitting = next((candidate for candidate in smaller if not shortage(candidate)), None)
        hint = f"; {format_size(fitting)} fits" if fitting else ""
        raise InputError(f"--size {format_size(size)} does not fit: it {problem}{hint}")


def _short_of(what: str, need: int, have: int) -> str | None:
    if need <= have:
        return None
    return f"needs {format_size(need)} of {what}, and {format_size(have)} is free"


def _footprint(request: Request, size: int) -> Footprint:
    each = [SUITES[suite].footprint(size) for suite, _ in request.workloads]
    return Footprint(max(one.storage for one in each), max(one.memory for one in each))


def _programs(request: Request) -> dict[str, Path]:
    return {suite: native.program(SUITES[suite].program) for suite in dict(request.workloads)}
