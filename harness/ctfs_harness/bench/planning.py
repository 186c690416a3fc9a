"""From a request to a lab that is ready: which lab, which targets, and what size fits."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ctfs_harness import native, progress
from ctfs_harness.bench.model import Footprint, Settings
from ctfs_harness.bench.runner import Session
from ctfs_harness.bench.suites import SUITES
from ctfs_harness.bench.targets import ALWAYS, EMBEDDED, KMOD, TARGETS, Target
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
_JOURNAL_SIZE = 64 << 20


@dataclass(frozen=True)
class Request:
    workloads: tuple[tuple[str, str], ...]  # suite and name
    workloads_named: bool = False
    compare: tuple[str, ...] = ()
    backend: str = "auto"
    kernel: str | None = None
    counts_instructions: bool = False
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
    skipped = {
        name: "this version cannot run it" for name in request.compare if name not in TARGETS
    }
    guest_only = [target for target in _wanted(request) if target.needs_guest]
    must_be_guest = request.lab == "vm" or request.backend == KMOD
    if must_be_guest and request.lab == "host":
        raise CannotRunError("the kmod back end runs only in a guest; leave out --lab host")

    with ExitStack() as stack:
        session = None
        if must_be_guest or (request.lab == "auto" and guest_only):
            try:
                session = stack.enter_context(_in_guest(request, skipped))
            except CannotRunError as error:
                if must_be_guest or isinstance(error, BuildError):
                    raise
                skipped.update({target.name: str(error) for target in guest_only})
                progress.note("There is no guest, so the other targets run on this machine.")
        else:
            why = "it needs persistent memory, which only a guest has; leave out --lab host"
            skipped.update({t.name: why for t in guest_only if t.name in request.compare})
        yield session or _on_host(request, skipped)


def counting_request(request: Request, timed: Session) -> Request | None:
    """The same file workloads again, in a guest whose clock counts instructions."""
    workloads = tuple(pair for pair in timed.workloads if not SUITES[pair[0]].own_targets)
    if timed.lab.name == "host" or not workloads:
        return None
    targets = timed.targets[workloads[0][0]]
    return replace(
        request,
        workloads=workloads,
        lab="vm",
        backend=KMOD if any(target.backend == KMOD for target in targets) else EMBEDDED,
        size=min(timed.settings.size, _DEFAULTS["vm-tcg"][0]),
        repeat=1,  # Counts repeat.
        accelerator="tcg",
        counts_instructions=True,
    )


def _of_suite(request: Request, suite: str) -> list[Target]:
    if own := SUITES[suite].own_targets:
        return [t for t in own if t.backend != KMOD or request.backend != EMBEDDED]
    return [TARGETS[name] for name in dict.fromkeys([*ALWAYS, *request.compare]) if name in TARGETS]


def _wanted(request: Request) -> list[Target]:
    return [target for suite in dict(request.workloads) for target in _of_suite(request, suite)]


def _targets(
    request: Request, backend: str, runs: Callable[[Target], bool]
) -> dict[str, list[Target]]:
    return {
        suite: [
            replace(target, backend=target.backend or backend)
            for target in filter(runs, _of_suite(request, suite))
        ]
        for suite in dict(request.workloads)
    }


def _on_host(request: Request, skipped: Mapping[str, str]) -> Session:
    lab = host.Host(request.tmpfs)

    def shortage(size: int) -> str | None:
        need = _footprint(request, size)
        return _short_of(f"space in {request.tmpfs}", need.storage, lab.free_space()) or _short_of(
            "memory", need.storage + need.memory, host.available_memory()
        )

    settings = _settings(request, lab.name, shortage)
    targets = _targets(request, EMBEDDED, lambda target: not target.needs_guest)
    workloads = _workloads(request, settings.size)
    return Session(lab, TMPFS, _programs(request), workloads, targets, settings, skipped)


@contextmanager
def _in_guest(request: Request, skipped: Mapping[str, str]) -> Iterator[Session]:
    own = (target.filesystem for target in _wanted(request))
    filesystems = list(dict.fromkeys([_GUEST_MEDIUM, *filter(None, own)]))

    def ram_and_pm(size: int) -> tuple[int, int]:
        """Beyond what an idle guest has."""
        need = _footprint(request, size)
        # A file system takes its share of PM, and the kernel 64 bytes of RAM for each page of it.
        pm = need.storage + need.storage // 16 + _JOURNAL_SIZE
        pm = qemu.whole_sections(max(pm, *(each.min_size for each in filesystems)))
        return need.memory + pm // 64 + (need.storage if TMPFS in filesystems else 0), pm

    def shortage(size: int) -> str | None:
        need = _GUEST_OVERHEAD + sum(ram_and_pm(size))
        return _short_of("memory for the guest", need, host.available_memory())

    if request.size:
        _refuse_unless_fits(request.size, shortage)  # Before anything is fetched.
    programs = _programs(request)
    kit = guest.prepare(filesystems, request.accelerator, request.kernel)
    settings = _settings(request, kit.lab_name, shortage)
    workloads = _workloads(request, settings.size)
    kit, no_module = _with_module(kit, request.backend)
    targets = _targets(
        request, EMBEDDED if no_module else KMOD, lambda t: not no_module or t.backend != KMOD
    )
    if no_module:
        skipped = {**skipped, **{t.name: no_module for t in _wanted(request) if t.backend == KMOD}}
    ram, pm = ram_and_pm(settings.size)
    counts = request.counts_instructions
    with guest.boot(
        kit,
        ram=qemu.LOW_MEMORY + ram,
        pm=pm,
        programs=[*programs.values()],
        counts_instructions=counts,
    ) as lab:
        lab.directory(_GUEST_MEDIUM)
        yield Session(lab, _GUEST_MEDIUM, programs, workloads, targets, settings, skipped, counts)


def _with_module(kit: guest.Kit, backend: str) -> tuple[guest.Kit, str | None]:
    """The kit, with the ctk module or else with the reason that it has none."""
    if backend == EMBEDDED:
        return kit, "the embedded back end was asked for"
    try:
        return kit.with_ctk(), None
    except CannotRunError as error:
        if backend == KMOD:
            raise
        progress.note(f"ctFS runs on its embedded back end, for want of the module: {error}")
        return kit, str(error)


def _workloads(request: Request, size: int) -> list[tuple[str, str]]:
    """Those that are not longer than --size. One that was asked for by name must not be."""
    needs = {pair: SUITES[pair[0]].min_sizes.get(pair[1], 0) for pair in request.workloads}
    for (_, name), need in needs.items():
        if need > size and request.workloads_named:
            raise InputError(f"{name} needs --size {format_size(need)}, not {format_size(size)}")
    return [pair for pair, need in needs.items() if need <= size]


def _settings(request: Request, lab: str, shortage: Callable[[int], str | None]) -> Settings:
    usual, repeat = _DEFAULTS[lab]
    usual = min(SUITES[suite].default_size or usual for suite, _ in request.workloads)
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
