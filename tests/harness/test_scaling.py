"""Real campaigns over several workers, shards and a Dask cluster, with some of them cut short."""

import json
import signal
import socket
import subprocess
import sys

import psutil
import pytest

SEARCH = ("crash", "--suite", "seq2", "--sample", "0.5%", "--seed", "5", "--depth", "1")
FAILING = (*SEARCH, "--mutant", "no-fence-data-size")


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_one_seed_gives_one_outcome(cli, findings, result):
    cli(*FAILING, "--jobs", "1", "--out", "one", expect=1)
    for shard in (1, 2):
        cli(*FAILING, "--jobs", "3", "--shard", f"{shard}/2", "--out", f"shard{shard}")
    cli("report", "shard2", "shard1", "--out", "merged", expect=1)
    assert findings("merged") == findings("one")
    cli("replay", "merged", result("merged")["failures"][0]["id"], expect=1)


def test_random_workloads_follow_the_seed(cli, findings):
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        args = ("--count", 1, "--seed", seed, "--depth", 1, "--budget", 4, "--out", out)
        cli("crash", "--suite", "random", *args, expect=0)
    assert findings("a") == findings("b") != findings("c")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_behind(start, wait_for, result, tmp_path, number):
    run = start("crash", "--suite", "seq3", "--jobs", "2", "--out", "out")
    wait_for(lambda: len(list((tmp_path / "tmp").glob("*/*/"))) >= 2)
    workers = wait_for(run.workers)
    run.send_signal(number)
    output = run.communicate(timeout=120)[0]
    assert run.returncode == 3, output
    assert "INCOMPLETE seq3" in output
    assert "--resume" in output
    assert "interrupted" in result("out")["incomplete"]
    assert not list((tmp_path / "tmp").iterdir())
    wait_for(lambda: all(map(gone, workers)), 30)


def test_a_killed_campaign_resumes_and_a_killed_worker_costs_nothing(
    cli, start, wait_for, findings, result, tmp_path
):
    cli(*SEARCH, "--out", "calm", expect=0)
    run = start(*SEARCH, "--out", "out")
    workers = wait_for(run.workers)
    run.kill()
    wait_for(lambda: all(map(gone, workers)), 30)
    wait_for(lambda: not list((tmp_path / "tmp").iterdir()), 30)
    assert result("out")["verdict"] == "incomplete"

    run = start(*SEARCH, "--out", "out", "--resume")
    wait_for(run.workers)[0].kill()
    assert run.wait() == 0, run.stdout.read()
    assert findings("out") == findings("calm")


def test_a_dask_cluster_gives_the_same_outcome_though_a_worker_dies(
    cli, start, wait_for, findings, tmp_path
):
    cli(*FAILING, "--out", "local", expect=1)

    def dask(role, *args):
        common = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        module = f"distributed.cli.dask_{role}"
        return start(*args, *common, module=module, output=subprocess.DEVNULL)

    card = tmp_path / "scheduler.json"
    dask("scheduler", "--port", "0", "--scheduler-file", card)
    wait_for(lambda: card.exists() and card.read_text().rstrip().endswith("}"))
    address = json.loads(card.read_text())["address"]
    assert address.startswith("tcp://127.0.0.1:")
    doomed = dask("worker", address, "--nthreads", "1", "--no-nanny")

    run = start(*FAILING, "--scheduler", address, "--out", "remote")
    wait_for(doomed.workers)
    doomed.send_signal(signal.SIGSTOP)  # it holds its share while the second worker joins
    survivor = dask("worker", address, "--nthreads", "1", "--no-nanny")
    wait_for(lambda: psutil.Process(survivor.pid).net_connections())
    assert run.poll() is None
    doomed.kill()

    assert run.wait() == 1, run.stdout.read()
    assert findings("remote") == findings("local")


@pytest.mark.slow
def test_a_scheduler_that_does_not_answer(cli, result):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert address in cli(*SEARCH, "--scheduler", address, "--out", "out", expect=3).stderr
    assert result("out")["verdict"] == "incomplete"


@pytest.mark.slow
def test_the_fuzzer_tries_the_same_workloads_on_a_dask_cluster(cli, findings, result):
    import distributed  # It takes a second, which the quick tests need not pay.

    words = ("crash", "--suite", "fuzz", "--count", 70, "--depth", 1, "--budget", 4)
    cli(*words, "--out", "local", expect=0)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        cli(*words, "--scheduler", cluster.scheduler_address, "--out", "remote", expect=0)
    assert findings("remote") == findings("local")
    remote, local = (result(out)["shares"][0]["fuzz"]["finds"] for out in ("remote", "local"))
    assert remote == local


def test_a_kill_just_as_a_scratch_folder_is_made_leaves_nothing(wait_for, tmp_path):
    script = """
import os, pathlib, sys
from ctfs_harness import processes

def made_and_killed(folder, mode):
    os.mkdir(folder, mode)
    os.kill(os.getpid(), 9)

pathlib.Path.mkdir = made_and_killed
with processes.temporary_folder("scratch-", sys.argv[1]):
    pass
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == -9
    wait_for(lambda: not list(tmp_path.glob("scratch-*")), 30)
