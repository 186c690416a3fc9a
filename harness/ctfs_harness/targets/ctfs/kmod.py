"""The target `ctfs-kmod`: a copy of ctFS as it ships, in a guest.

Its module, its tools and its preloaded library are built as a user would build them. An edited copy
also gets the few marks that will show whether each edit ran: no-ops, which the recorder reports.
crashgen/targets/ctfs/in_guest.cpp says how it is run and recovered.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, TypeVar

from ctfs_harness import native, progress
from ctfs_harness.coverage.instrument import WHOLE, with_no_ops
from ctfs_harness.coverage.plans import plans_of
from ctfs_harness.errors import BuildError, InputError
from ctfs_harness.lab import module
from ctfs_harness.lab.base import FileSystem
from ctfs_harness.lab.guest import PM_DEVICE, Kit
from ctfs_harness.lab.initramfs import Initramfs
from ctfs_harness.results import ResultsFolder
from ctfs_harness.schema.code import CodeCoverage, CodeMap
from ctfs_harness.schema.crash import CTFS_KMOD, CampaignInfo
from ctfs_harness.sources import Tree
from ctfs_harness.targets.crashable import Engine
from ctfs_harness.targets.ctfs.baseline import Baseline
from ctfs_harness.targets.ctfs.builds import InGuest
from ctfs_harness.targets.ctfs.layout import require_layout
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.targets.guest.outfit import Outfit
from ctfs_harness.targets.guest.target import GuestTarget
from ctfs_harness.targets.model import Target

ROW = Target(
    CTFS_KMOD,
    "ctFS as it ships, in a guest: the module, the optimised libctu and the preloaded library",
    "posix",
    filesystem=FileSystem(
        format=(("mkfs.ctfs", "--force", "{device}"),), folder="/ctfs", in_library=True
    ),
    wrap=("ctfs-run", "--image", "{device}", "--mode", "{mode}", "--"),
    fsck=(("fsck.ctfs", "{device}"),),
    crash_device=16 << 20,
)

_AGENT = "crashgen-ctfs-agent"
_TOOLS = ("ctfs-run", "mkfs.ctfs", "fsck.ctfs")
_PRELOAD = "ctfs-preload"
# A mount checks the image through the page cache. What that reads ahead would count as loaded.
_NO_READ_AHEAD = ("sh", "-c", f"echo 0 >/sys/block/{Path(PM_DEVICE).name}/queue/read_ahead_kb")

_Built = TypeVar("_Built")


@dataclass(frozen=True, kw_only=True)
class CtfsKmod(GuestTarget):
    copy: Ctfs
    target: Target = ROW
    marks: frozenset[int] = field(default_factory=frozenset)
    """Those that its build has."""

    subject: ClassVar[str] = CTFS_KMOD

    @property
    def source(self) -> str | None:  # type: ignore[override]
        return self.copy.source

    @property
    def skips_repeats(self) -> bool:
        return True

    def compared_with(self, baseline: Baseline) -> "CtfsKmod":
        copy = self.copy.compared_with(baseline, InGuest(self.kit().kernel.release))
        needs = (need for need in copy.changes.needs if not need.in_baseline)
        return replace(self, copy=copy, marks=frozenset(m for need in needs for m in need.marks))

    def code(self) -> CodeCoverage | None:
        return self.copy.coverage(CodeMap().pack)

    def describe(self, campaign: CampaignInfo) -> CampaignInfo:
        return self.copy.describe(super().describe(campaign))

    def digest(self) -> str:
        return self.copy.digest()

    def source_line(self, site: str) -> str:
        return self.copy.source_line(site)

    def keep(self, folder: ResultsFolder) -> None:
        self.copy.keep(folder)

    def kit(self) -> Kit:
        """It needs no program of this machine's."""
        return GuestTarget(target=Target(ROW.name, "", ""), kernel=self.kernel).kit()

    def outfit(self, kit: Kit) -> Outfit:
        require_layout(self.copy.ref_impl, self.source)
        with self.copy.advising():
            ctk = self._built(("ctk/", "kmod/"), lambda tree: module.build(kit.kernel, tree))
            # The marks of ctk/ are the module's alone. libctu has that code only to check a copy.
            agent, files = self._built(("libctu/", "preload/", "tools/"), _user_space)
        usual = super().outfit(kit)
        return replace(
            usual,
            files=usual.files | files,
            modules={"ctk": ctk},
            commands=(_NO_READ_AHEAD,),
            agent=agent,
            keys={**usual.keys, "is_ctfs": True, "device": PM_DEVICE},
        )

    def engine(self) -> Engine:
        engine, sought = super().engine(), self.copy.sought()
        if not sought or self.copy.baseline is None:
            return engine
        needs = (need for need in self.copy.changes.needs if need.in_baseline)
        marks = frozenset(mark for need in needs for mark in need.marks)
        before = replace(self, copy=Ctfs(self.copy.baseline.tree), marks=marks)
        try:
            return replace(engine, baseline=before.engine(), sought=sought)
        except (BuildError, InputError):
            progress.note("The baseline does not build, so deleted code cannot be tested.")
            return engine

    def _built(self, folders: tuple[str, ...], build: Callable[[Tree], _Built]) -> _Built:
        """With its marks in those folders. So an error shows the user's own text."""
        plain = self.copy.ref_impl
        marked = with_no_ops(plain, plans_of(plain, WHOLE), self.marks) if self.marks else {}
        marked = {path: data for path, data in marked.items() if path.startswith(folders)}
        try:
            return build({**plain, **marked})
        except BuildError:
            if not marked:
                raise
        built = build(plain)
        progress.note(f"{', '.join(marked)} would not build with marks, so no edit there can pass.")
        return built


def _user_space(ref_impl: Tree) -> tuple[Path, Initramfs]:
    files = Initramfs()
    for tool in _TOOLS:
        files.add_file(f"/bin/{tool}", native.program(tool, ref_impl).read_bytes())
    files.add_file(f"/lib/lib{_PRELOAD}.so", native.library(_PRELOAD, ref_impl).read_bytes())
    return native.program(_AGENT, ref_impl), files
