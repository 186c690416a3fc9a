"""Records a workload on the optimised libctu, with a binary recorder, for a worker to search."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctfs_harness import recorders

# `poison` in crashgen/record/subject.h.
_POISONED_PAGE = b"\xdb" * 4096


@dataclass(frozen=True)
class Driver:
    recorder: str
    tool: Path | None
    program: Path
    library: Path

    def record(self, job: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        job = dict(job)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        pool, before, workload = folder / "pool", folder / "before", folder / "workload"
        with before.open("wb") as file:
            file.writelines([_POISONED_PAGE] * (job.pop("image_size") // len(_POISONED_PAGE)))
        shutil.copyfile(before, pool)
        workload.write_text(job["workload"], encoding="ascii")
        argv = [self.program, self.library, pool, job["mode"], workload]
        trace = recorders.record(
            self.recorder, argv, pool, before=before, out=folder, tool=self.tool
        )
        return {**job, "trace": str(trace), "image": str(before), "last_image": str(pool)}
