"""Fixtures for the tests of the commands and of campaigns."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import psutil
import pytest

from ctfs_harness import machine, sources
from ctfs_harness.crash import storage
from ctfs_harness.crash.campaign import Campaign, Group
from ctfs_harness.crash.pool import LocalPool
from ctfs_harness.crash.runner import Runner
from ctfs_harness.schema.crash import Settings
from ctfs_harness.targets.crashable import Engine
from ctfs_harness.targets.ctfs.baseline import Baseline
from ctfs_harness.targets.ctfs.target import Ctfs
from ctfs_harness.workloads import parse


@pytest.fixture
def result(tmp_path):
    """Reads the result.json of a folder under tmp_path."""
    return lambda folder: json.loads((tmp_path / folder / "result.json").read_text())


@pytest.fixture
def findings(result):
    """The parts of a result that neither workers, shards nor resuming may change."""
    keys = ("verdict", "totals", "failures", "coverage", "groups", "fence_audit", "code")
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
        baseline = settings.pop("baseline", None) or sources.read_ref_impl()
        fail_fast = settings.pop("fail_fast", False)
        more = settings.pop("more", ())
        plan.write_text(faults)
        campaign = Campaign(
            groups=(Group("made", range(count), make or _made_up_workload, "digest"), *more),
            settings=Settings(**settings),
            target=Ctfs(ref_impl).compared_with(Baseline(baseline)),
            shard=shard[0],
            shards=shard[1],
        )
        with storage.open_folder(tmp_path / out) as folder:
            earlier = storage.load_to_resume(folder.path, campaign) if resume else None
            return Runner(campaign, folder, earlier).run(
                lambda: closing(LocalPool(Engine(worker, plan), jobs)), fail_fast=fail_fast
            )

    run.workload = _made_up_workload
    return run


_BENCH_WORKLOADS = {
    "micro": ["append", "swe", "rr", "rw", "sr", "sw"],
    "pswap": ["swap-1", "swap-512", "swap-1048576"],
    "ycsb": ["load-a", *(f"run-{letter}" for letter in "abcdef"), "load-e"],
    "fxmark": [f"{name}-{threads}" for name in ("mwcl", "mrpl") for threads in (1, 2, 4)],
    "unheard-of": ["one"],
}
_BENCH_TARGETS = {"ctfs-sync": 1, "ctfs-strict": 2, "ext4-dax": 4, "nova": 3, "nova-strict": 5}


@pytest.fixture
def made_up_bench():
    """A benchmark's result.json with invented figures. ext4-dax takes `gap` times ctFS's time."""

    def make(suites=tuple(_BENCH_WORKLOADS), gap=4):
        workloads, rows, ratios = [], [], []
        for suite in suites:
            swaps = suite == "pswap"
            factors = {"pswap-unmapped": 1, "memcpy": 9} if swaps else _BENCH_TARGETS
            for place, name in enumerate(_BENCH_WORKLOADS[suite], 1):
                number = int(name.rpartition("-")[2]) if name[-1].isdigit() else 1
                workloads.append({"suite": suite, "workload": name, "threads": number})
                for target, factor in factors.items():
                    factor = gap if target == "ext4-dax" else factor
                    cell = {"lab": "vm-tcg", "suite": suite, "workload": name, "target": target}
                    cell |= {"emulated": True, "size": 1 << 20}
                    cell["metric"] = "wobbles_per_s" if suite == "unheard-of" else "ns_per_op"
                    low, middle, high = samples = [n * place * factor for n in (950, 1000, 1100)]
                    row = {**cell, "median": middle, "min": low, "max": high, "samples": samples}
                    row["bytes_per_op"] = 4096 * number if suite in ("micro", "pswap") else 0
                    rows.append({**row, "copy": 800 * place if suite == "micro" else None})
                    if factor != 1:
                        figures = {"ratio": factor, "min": factor - 0.1, "max": factor + 0.1}
                        ratios.append({**cell, "baseline": next(iter(factors)), **figures})
        failed = rows.pop()
        return {
            **json.loads(json.dumps(asdict(machine.origin(0)))),
            "schema": 1,
            "kind": "bench",
            "verdict": "fail",
            "settings": {"size": 1 << 20, "repeat": 3},
            "lab": {"name": "vm-tcg"},
            "workloads": workloads,
            "targets": [
                {"target": name, "guarantee": "strict" if "strict" in name else "sync"}
                for name in _BENCH_TARGETS
            ],
            "rows": rows,
            "ratios": ratios[:-1],
            "measures": [{**rows[0], "workload": "resources", "metric": "startup_ns"}],
            "failed": [{**failed, "message": "wrong data at byte 7"}],
            "skipped": [{"target": "splitfs", "reason": "its kernel is absent"}],
        }

    return make
