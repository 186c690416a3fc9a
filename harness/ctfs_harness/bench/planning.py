"""From a request to a lab that is ready: which lab, which targets, and what size fits."""

import functools
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from ctfs_harness import processes, progress
from ctfs_harness.bench import selection, sizing
from ctfs_harness.bench.request import Request
from ctfs_harness.bench.runner import Session
from ctfs_harness.errors import BuildError, CannotRunError
from ctfs_harness.lab import guest, host, qemu
from ctfs_harness.lab.base import BARE_DEVDAX, DEVDAX, FSDAX, TMPFS, mounting, wrong_mode
from ctfs_harness.targets import catalogue
from ctfs_harness.targets.files import files_of
from ctfs_harness.targets.model import EMBEDDED, KMOD, Target

# What QEMU and an idle guest take. RAM that the guest never touches costs nothing.
_GUEST_OVERHEAD = 512 << 20
_CTK_CONTROL = Path("/dev/ctk")

# For files that are mapped. The stripe aligns their extents for 2 MiB pages, which otherwise
# depends on the file's size. It slows appends, so ext4 itself is measured without it.
EXT4_DAX_ALIGNED = replace(catalogue.shipped("ext4-dax"), mount=mounting("ext4", "dax,stripe=512"))
_MEDIA = {FSDAX: EXT4_DAX_ALIGNED, DEVDAX: BARE_DEVDAX}
_NO_PM = "it needs persistent memory: a guest (leave out --lab host), or --device"


class _NoGuestError(CannotRunError):
    """No guest can be had, but this machine might do."""


@contextmanager
def open_session(request: Request) -> Iterator[Session]:
    """All targets share one lab, so that they can be compared. The others are skipped."""
    needs_module = request.backend == KMOD and not request.device
    must_be_guest = request.lab == "vm" or needs_module or bool(request.pm_mode)
    if must_be_guest and request.lab == "host":
        raise CannotRunError("the kmod back end runs only in a guest, or with --device")
    wants_guest = request.kernel or any(target.needs_pm for target in _runnable(request))

    with ExitStack() as stack:
        session, no_pm = None, _NO_PM
        if must_be_guest or (request.lab == "auto" and wants_guest and not request.device):
            try:
                session = stack.enter_context(_in_guest(request))
            except _NoGuestError as error:
                if must_be_guest or request.kernel:
                    raise
                no_pm = str(error)
                progress.note("There is no guest, so the other targets run on this machine.")
        yield session or stack.enter_context(_on_host(request, no_pm))


def counting_request(request: Request, timed: Session | None = None) -> Request | None:
    """The file systems' timed workloads, in a guest whose clock counts instructions."""
    size, backend, jobs, repeat = request.size, request.backend, request.jobs, request.repeat
    if timed:
        repeat = repeat and min(repeat, sizing.COUNTED_ROUNDS)
        size = min(timed.settings.size, sizing.EMULATED_SIZE)
        backend = KMOD if any(t.backend == KMOD for _, _, t in timed.cells()) else EMBEDDED
        jobs = tuple(task.job for task in timed.tasks if task.job.workload.min_size <= size)
    jobs = tuple(job for job in jobs if job.workload.timed and not job.suite.own_targets)
    if not jobs or (timed and timed.lab.name == "host"):
        return None
    return replace(
        request,
        jobs=jobs,
        lab="vm",
        backend=backend,
        size=size,
        repeat=repeat,
        accelerator="tcg",
        counts_instructions=True,
    )


def _runnable(request: Request) -> list[Target]:
    return list(dict.fromkeys(t for _, t in request.cells() if not t.unavailable))


@contextmanager
def _on_host(request: Request, no_pm: str) -> Iterator[Session]:
    has_module = bool(request.device) and request.backend != EMBEDDED and _CTK_CONTROL.exists()

    def obstacle(target: Target) -> str | None:
        if target.backend == KMOD and not has_module:
            if request.device:
                return "the ctk module is not loaded"
            return "" if no_pm == _NO_PM else no_pm
        if not request.device:
            return no_pm if target.needs_pm else None
        if (own := target.filesystem) and own.needs_pm and own.pm_mode != lab.pm_mode:
            return wrong_mode(own.pm_mode, request.device)
        return _small_pages_problem(target, lab.pm_mode)

    with closing(host.Host(request.tmpfs, request.device)) as lab:
        if request.backend == KMOD and not has_module:
            raise CannotRunError("the ctk module is not loaded (see docs/module.md)")
        targets = [target for target in _runnable(request) if obstacle(target) is None]
        settings = sizing.settings(
            request, lab.name, lambda size: _host_shortage(request, lab, targets, size)
        )
        equipped, lacking = selection.equip(
            sizing.jobs_within(request, settings.size), settings.size
        )
        backend = KMOD if has_module else EMBEDDED
        tasks, skipped = selection.select(request, equipped, lab, backend, obstacle)
        medium = _MEDIA[lab.pm_mode] if request.device else TMPFS
        yield Session(lab, medium, tasks, settings, [*lacking, *skipped])


def _small_pages_problem(target: Target, mode: str) -> str | None:
    if mode == DEVDAX and target.small_pages and not target.is_ctfs:
        return "devdax is mapped in pages of its own alignment, so huge pages cannot be turned off"
    return None


def _host_shortage(
    request: Request, lab: host.Host, targets: Sequence[Target], size: int
) -> str | None:
    need = sizing.footprint(request, targets, size)
    in_memory = need.storage * (not request.device or any(t.filesystem == TMPFS for t in targets))
    on_pm = sizing.pm_needed(need, targets) if request.device else 0
    for folder in filter(None, (t.filesystem.existing for t in targets if t.filesystem)):
        free = shutil.disk_usage(folder).free if Path(folder).is_dir() else need.storage
        if problem := sizing.short_of(f"space in {folder}", need.storage, free):
            return problem
    return (
        sizing.short_of(f"PM on {request.device}", on_pm, lab.pm_size)
        or sizing.short_of(f"space in {request.tmpfs}", in_memory, lab.free_space())
        or sizing.short_of("memory", in_memory + need.memory, host.available_memory())
    )


@contextmanager
def _in_guest(request: Request) -> Iterator[Session]:
    obstacles, files = _guest_files(_runnable(request))
    targets = [target for target in _runnable(request) if target.name not in obstacles]
    own = [target.filesystem for target in targets if target.filesystem]
    medium = _MEDIA[request.pm_mode or FSDAX]

    def ram_and_pm(size: int) -> tuple[int, int]:
        """Beyond what an idle guest has. The kernel takes 64 bytes for each page of PM."""
        need = sizing.footprint(request, targets, size)
        pm = qemu.whole_sections(sizing.pm_needed(need, targets))
        return need.memory + pm // 64 + need.storage * any(not f.needs_pm for f in own), pm

    def shortage(size: int) -> str | None:
        need = _GUEST_OVERHEAD + sum(ram_and_pm(size))
        return sizing.short_of("memory for the guest", need, host.available_memory())

    if request.size:  # Before anything is fetched.
        sizing.refuse_unless_fits(request.size, shortage)
        sizing.jobs_within(request, request.size)
    with _or_no_guest():
        kit = guest.prepare([medium, *own], request.accelerator, request.kernel)
    settings = sizing.settings(request, kit.lab_name, shortage)
    equipped, lacking = selection.equip(sizing.jobs_within(request, settings.size), settings.size)
    kit, no_module = _with_module(kit, request.backend)
    ram, pm = ram_and_pm(settings.size)
    # While instructions are counted, QEMU runs one processor at a time, and the others would spin.
    threads = 1 if request.counts_instructions else max(job.workload.threads for job, _ in equipped)
    commands = [*(run for each in own for run in each.commands), *(t.wrapper for t in targets)]
    booting = guest.boot(
        kit,
        ram=qemu.LOW_MEMORY + ram,
        pm=pm,
        programs=guest.programs_in(commands),
        files=[*files, *dict.fromkeys(path for _, tools in equipped for path in tools.values())],
        cpus=min(threads, processes.usable_cpus()),
        counts_instructions=request.counts_instructions,
    )

    unfit = functools.cache(kit.obstacle)

    def obstacle(target: Target) -> str | None:
        if target.backend == KMOD:
            return no_module
        if why := obstacles.get(target.name) or _small_pages_problem(target, medium.pm_mode):
            return why
        return unfit(target.filesystem) if target.filesystem else None

    with ExitStack() as stack:
        with _or_no_guest():
            lab = stack.enter_context(booting)
            lab.directory(medium)
            lab.release()
        backend = EMBEDDED if no_module else KMOD
        tasks, skipped = selection.select(request, equipped, lab, backend, obstacle)
        yield Session(lab, medium, tasks, settings, [*lacking, *skipped])


@contextmanager
def _or_no_guest() -> Iterator[None]:
    try:
        yield
    except BuildError:
        raise
    except CannotRunError as error:
        raise _NoGuestError(str(error)) from error


def _guest_files(targets: Sequence[Target]) -> tuple[dict[str, str], list[Path]]:
    """The targets whose files cannot go into a guest, with the reason, and the others' files."""
    obstacles, files = {}, []
    for target in targets:
        try:
            files += files_of(target)
        except (CannotRunError, OSError) as error:
            obstacles[target.name] = str(error)
    return obstacles, files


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
