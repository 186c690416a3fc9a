"""A user's program as the workload of a file system in a guest.

The worker records it there and runs its checker. This only gets their files into the guest.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ctfs_harness import native
from ctfs_harness.lab.initramfs import Initramfs
from ctfs_harness.lab.programs import Program as Executable
from ctfs_harness.programs.luggage import Luggage, search_path
from ctfs_harness.programs.target import MAX_FAILURES, own_source_line
from ctfs_harness.results import ResultsFolder
from ctfs_harness.schema.code import CodeCoverage
from ctfs_harness.schema.crash import CampaignInfo, Program, Recording, Settings
from ctfs_harness.targets.crashable import Crashable, Engine, Preparation
from ctfs_harness.targets.guest.target import GuestTarget

_SHELL = "/bin/sh"  # This machine's. BusyBox's is static, and sees no preloaded file system.
_HELPER, _SHIM, _CONTENTS = "crashgen-program", "crashgen-syncs", "/.contents"
_ROOM_FOR_CONTENTS = 3  # times their size, for a journal of each and what is appended


@dataclass(frozen=True)
class ProgramInGuest(Crashable):
    program: Program
    target: GuestTarget
    """With the files of `in_guest`."""
    keys: dict[str, object]

    @property
    def source(self) -> str | None:  # type: ignore[override]
        return self.target.source

    def describe(self, campaign: CampaignInfo) -> CampaignInfo:
        return replace(self.target.describe(campaign), program=self.program)

    def code(self) -> CodeCoverage | None:
        return self.target.code()

    def digest(self) -> str:
        return self.target.digest()

    def engine(self) -> Engine:
        files = Initramfs()
        files.add_program(_HELPER, Executable(native.program(_HELPER)))
        files.add_file(f"/lib/lib{_SHIM}.so", native.library(_SHIM).read_bytes())
        return self._for_program(_carrying(self.target, files).engine())

    def _for_program(self, engine: Engine) -> Engine:
        keys = {**engine.keys, **self.keys, "subject": "guest-program"}
        keys.update(helper=f"/bin/{_HELPER}", shim=f"/lib/lib{_SHIM}.so", shell=_SHELL)
        baseline = engine.baseline and self._for_program(engine.baseline)
        return replace(engine, keys=keys, repeatable=False, baseline=baseline)

    @contextmanager
    def prepared(self, settings: Settings) -> Iterator[Preparation]:
        with self.target.prepared(settings) as prepared:
            job = {**prepared.job, "all_repeats": settings.all_repeats}
            job |= {"from": settings.from_marker, "to": settings.to_marker}
            # The worker counts its stores and markers, and ends the job if it misses one.
            recording = Recording(recorder="qemu", verified=True, stores=0, markers=0, limits=())
            yield replace(prepared, job=job, recording=recording)

    def source_line(self, site: str) -> str:
        return self.target.source_line(site) or own_source_line(site)

    def keep(self, folder: ResultsFolder) -> None:
        self.target.keep(folder)


def in_guest(
    program: Program, target: GuestTarget, *, runs: bool = True, **keys: object
) -> ProgramInGuest:
    """Reads all that the guest needs. Unless the program `runs`, that is only the checker's."""
    directory = Path(program.directory)
    if not directory.is_dir():
        directory = Path.cwd()
    luggage = Luggage(directory)
    luggage.add_program(_SHELL)
    luggage.add_named_in([program.check])
    for path in program.brought:
        luggage.add_whole(Path(path))
    keys.update(check_has_markers=luggage.may_mark("recovered", program.check))
    for name in ("HOME", "TMPDIR"):
        luggage.add_empty(Path(os.environ.get(name, "")))
    if runs:
        luggage.add_program(program.argv[0])
        luggage.add_named_in(program.argv[1:])
    if runs and program.image:
        size = luggage.add_contents(directory / program.image, _CONTENTS)
        room = target.target.crash_device + _ROOM_FOR_CONTENTS * size
        target = replace(target, least_size=target.least_size or (room if size >> 20 else 0))
        keys.update(contents=_CONTENTS)

    variables = {**os.environ, "PATH": search_path(), "PWD": str(directory)}
    variables.pop("LD_PRELOAD", None)
    keys.update(
        check=program.check,
        dump=program.dump,
        argv=program.argv,
        directory=str(directory),
        environment=[f"{name}={value}" for name, value in variables.items()],
        max_failures=MAX_FAILURES,
    )
    return ProgramInGuest(program, _carrying(target, luggage.files), keys)


def _carrying(target: GuestTarget, files: Initramfs) -> GuestTarget:
    return replace(target, carried=replace(target.carried, files=files | target.carried.files))
