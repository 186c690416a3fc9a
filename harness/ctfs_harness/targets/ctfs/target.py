"""The copy of ctFS that a campaign tests, and the native code that tests it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctfs_harness import native, progress, recorders, sources
from ctfs_harness.errors import BuildError, InputError
from ctfs_harness.results import SOURCES, ResultsFolder
from ctfs_harness.schema.code import CodeCoverage
from ctfs_harness.schema.crash import CampaignInfo, Edits
from ctfs_harness.sources import Tree
from ctfs_harness.targets.crashable import Crashable, Engine, line_of
from ctfs_harness.targets.ctfs.archive import pack
from ctfs_harness.targets.ctfs.baseline import Baseline
from ctfs_harness.targets.ctfs.builds import RECORDED, Build
from ctfs_harness.targets.ctfs.compiled import packed_code_map, require_real_build
from ctfs_harness.targets.ctfs.driver import Driver
from ctfs_harness.targets.ctfs.edits import Changes, changes_of
from ctfs_harness.targets.ctfs.layout import require_layout

_PUBLIC_HEADERS = ("libctu/include/", "ctk/", "libctu/rig/")
_NO_LIBC = (
    " A crash test links ctk and libctu without the C library and without most of"
    " libctu/host/, so reach the system through struct ctu_env."
)


@dataclass(frozen=True)
class Ctfs(Crashable):
    ref_impl: Tree
    source: str | None = None
    mutant: str | None = None
    edits: Edits = field(default_factory=Edits)
    recorder: str = "builtin"
    tool: Path | None = None
    """Where the user keeps a binary recorder."""
    baseline: Baseline | None = None
    """With one, a campaign's result says which code it crashed. See `compared_with`."""
    changes: Changes = field(default_factory=Changes)

    def compared_with(self, baseline: Baseline, build: Build = RECORDED) -> "Ctfs":
        """The same, for a campaign that must test each line in which it differs from `baseline`."""
        changes = changes_of(self.ref_impl, baseline.tree, build)
        edits = self.edits | changes.edits | Edits(unknown=baseline.unknown)
        return replace(self, baseline=baseline, changes=changes, edits=edits)

    def code(self) -> CodeCoverage | None:
        return self.coverage(lambda: packed_code_map(self.ref_impl))

    def coverage(self, packed_map: Callable[[], str]) -> CodeCoverage | None:
        if self.baseline is None:
            return None
        return CodeCoverage(
            changed=dict(self.changes.lines),
            untested=tuple(self.changes.needs),
            baseline=sources.tree_digest(self.baseline.tree),
            baseline_name=self.baseline.name,
            map=packed_map(),
        )

    def describe(self, campaign: CampaignInfo) -> CampaignInfo:
        return replace(campaign, mutant=self.mutant, edits=self.edits)

    def digest(self) -> str:
        return sources.tree_digest(sources.project_tree(self.ref_impl))

    def engine(self) -> Engine:
        require_layout(self.ref_impl, self.source)
        with self.advising(_NO_LIBC):
            if any(path.endswith(".h") for path in self.edits.tested + self.edits.not_tested):
                require_real_build(self.ref_impl)
            engine = self._own_engine()
        if not (sought := self.sought()) or self.baseline is None:
            return engine
        try:
            return replace(engine, baseline=Ctfs(self.baseline.tree).engine(), sought=sought)
        except (BuildError, InputError):
            progress.note("The baseline does not build, so deleted code cannot be tested.")
            return engine

    def require_tools(self) -> None:
        if recorders.RECORDERS[self.recorder].binary:
            recorders.prepare(self.recorder, self.tool)

    def sought(self) -> frozenset[int]:
        """As in an `Engine`."""
        needs = (need for need in self.changes.needs if need.in_baseline and need.marks)
        return frozenset(sum(1 << mark for mark in set(need.marks)) for need in needs)

    @contextmanager
    def advising(self, on_linking: str = "") -> Iterator[None]:
        """Around a build, which may fail for the user's edits."""
        try:
            yield
        except BuildError as error:
            if self.ref_impl == sources.read_ref_impl() and not self.edits.tested:
                raise
            advice = f"Mend {self.source or 'ref-impl'}, and run the same command again."
            advice += on_linking * ("undefined reference" in str(error))
            raise BuildError(f"{error}\n{advice}") from error

    def _own_engine(self) -> Engine:
        self.require_tools()
        binary = recorders.RECORDERS[self.recorder].binary
        library = native.library("ctfs-recorded", self.ref_impl)
        # The worker knows ctFS by its headers alone, so most copies can share the shipped one's.
        shared = _headers(self.ref_impl) == _headers(sources.read_ref_impl())
        headers_of = None if shared else self.ref_impl
        worker = native.program("crashgen-worker", headers_of)
        if not binary:
            return Engine(worker, library)
        optimised = native.library("ctfs-optimised", self.ref_impl)
        program = native.program("crashgen-driver", headers_of)
        return Engine(worker, library, Driver(self.recorder, self.tool, program, optimised))

    def source_line(self, site: str) -> str:
        return line_of(self.ref_impl, site)

    def keep(self, folder: ResultsFolder) -> None:
        folder.write(SOURCES, pack(self.ref_impl))


def _headers(ref_impl: Tree) -> Tree:
    return {
        path: data
        for path, data in ref_impl.items()
        if path.startswith(_PUBLIC_HEADERS) and path.endswith(".h")
    }
