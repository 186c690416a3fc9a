"""The copy of ctFS that a campaign tests, and the native code that tests it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from ctfs_harness import native, recorders, sources
from ctfs_harness.results import SOURCES, ResultsFolder
from ctfs_harness.schema.crash import CampaignInfo, Edits
from ctfs_harness.sources import Tree
from ctfs_harness.targets.crashable import Crashable, Engine, line_of
from ctfs_harness.targets.ctfs.archive import pack
from ctfs_harness.targets.ctfs.driver import Driver

_PUBLIC_HEADERS = ("libctu/include/", "ctk/", "libctu/rig/")


@dataclass(frozen=True)
class Ctfs(Crashable):
    ref_impl: Tree
    source: str | None = None
    mutant: str | None = None
    edits: Edits = field(default_factory=Edits)
    recorder: str = "builtin"
    tool: Path | None = None
    """Where the user keeps a binary recorder."""

    def describe(self, campaign: CampaignInfo) -> CampaignInfo:
        return replace(campaign, mutant=self.mutant, edits=self.edits)

    def digest(self) -> str:
        return sources.tree_digest(sources.project_tree(self.ref_impl))

    def engine(self) -> Engine:
        binary = recorders.RECORDERS[self.recorder].binary
        if binary:
            recorders.prepare(self.recorder, self.tool)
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
