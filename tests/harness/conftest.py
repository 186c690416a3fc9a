"""Fixtures for the tests of the commands and of campaigns."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from ctfs_harness import sources
from ctfs_harness.crash import storage
from ctfs_harness.crash.build import Engine
from ctfs_harness.crash.campaign import Campaign, Group
from ctfs_harness.crash.edits import edits_of
from ctfs_harness.crash.pool import LocalPool
from ctfs_harness.crash.result import Settings
from ctfs_harness.crash.runner import Runner
from ctfs_harness.workloads import parse


@pytest.fixture
def result(tmp_path):
    """Reads the result.json of a folder under tmp_path."""
    return lambda folder: json.loads((tmp_path / folder / "result.json").read_text())


@pytest.fixture
def findings(result):
    """The parts of a result that neither workers, shards nor resuming may change."""
    keys = ("verdict", "totals", "failures", "coverage", "groups", "fence_audit")
    return lambda folder: {key: result(folder)[key] for key in keys}


@pytest.fixture
def ref_impl_copy(tmp_path, root):
    return Path(shutil.copytree(root / "ref-impl", tmp_path / "my ref-impl"))


@pytest.fixture
def wait_for():
    def wait(condition, seconds=300):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.02)
        return value

    return wait


class Background(subprocess.Popen):
    def workers(self):
        """The crashgen workers among its descendants."""
        try:
            children = psutil.Process(self.pid).children(recursive=True)
            return [child for child in children if child.name() == "crashgen-worker"]
        except psutil.NoSuchProcess:
            return []


@pytest.fixture
def start(tmp_path):
    """Starts `python -m MODULE` in tmp_path, with tmp_path/tmp for its temporary files."""
    started = []
    (tmp_path / "tmp").mkdir()

    def launch(*args, module="ctfs_harness", output=subprocess.PIPE, env=None):
        process = Background(
            [sys.executable, "-m", module, *map(str, args)],
            cwd=tmp_path,
            env={**os.environ, "TMPDIR": str(tmp_path / "tmp"), **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield launch
    for process in started:
        with process:
            process.kill()


def _made_up_workload(index):
    calls = [("link /a /b", "rename /b /c", "create /d")[index // 3**n % 3] for n in range(3)]
    return parse("\n".join(["create /a", "---", *calls]), f"made-{index}")


@pytest.fixture
def fake(tmp_path):
    """Runs a campaign in this process, on fake_worker.py."""
    worker, plan = tmp_path / "fake-worker", tmp_path / "faults"
    script = Path(__file__).with_name("fake_worker.py").read_text()
    worker.write_text(f"#!{sys.executable} -S\n{script}")
    worker.chmod(0o755)

    def run(out, *, count=27, faults="", jobs=1, shard=(1, 1), resume=False, make=None, **settings):
        ref_impl = settings.pop("ref_impl", None) or sources.read_ref_impl()
        plan.write_text(faults)
        campaign = Campaign(
            groups=(Group("made", range(count), make or _made_up_workload, "digest"),),
            settings=Settings(**settings),
            ref_impl=ref_impl,
            edits=edits_of(ref_impl),
            shard=shard[0],
            shards=shard[1],
        )
        earlier = storage.load_to_resume(tmp_path / out, campaign) if resume else None
        runner = Runner(campaign, storage.open_folder(tmp_path / out), earlier)
        return runner.run(lambda: closing(LocalPool(Engine(worker, plan), jobs)))

    run.workload = _made_up_workload
    return run
