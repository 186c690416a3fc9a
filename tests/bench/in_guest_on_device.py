"""Runs in a guest, whose PM stands for a real device. See test_peers_and_devices.py."""

import fcntl
import json
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from ctfs_harness import launcher, native
from ctfs_harness.bench import campaign, result, suites
from ctfs_harness.bench.model import Job
from ctfs_harness.bench.request import Request
from ctfs_harness.errors import HarnessError
from ctfs_harness.schema.common import Origin
from ctfs_harness.targets import catalogue

PM = sys.argv[-1]
ORIGIN = Origin(command="", seed=0, started="", versions={}, machine=None)


def bench(size=1 << 20, **more):
    jobs = (Job(suites.SUITES["micro"], "append"), Job(suites.SUITES["fxmark"], "mwcl-1"))
    compare = (catalogue.load()["ext4-dax"],)
    request = Request(jobs, compare=compare, device=Path(PM), size=size, repeat=1, **more)
    try:
        return asdict(result.describe(campaign.measure(request), ORIGIN, 0))
    except HarnessError as error:
        return f"{int(error.exit_code)}: {error}"


def shell(command):
    return subprocess.check_output(command, shell=True, text=True)


def on_devdax():
    shell(f"{native.program('mkfs.ctfs')} {PM} --force")
    found = {}
    for backend in ("kmod", "embedded"):
        waiter = [*launcher.prefix(PM, backend=backend), sys.executable, "-Sc", "input('in')"]
        with subprocess.Popen(waiter, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
            assert program.stdout.read(2) == b"in"
            found[f"mounted-{backend}"] = bench()
            program.communicate(b"\n")
    with Path(PM).open("rb") as file:
        found["open"] = bench()
        fcntl.flock(file, fcntl.LOCK_EX)
        found["locked"] = bench()
    found["large"] = bench(size=200 << 20)
    found["kept"] = shell(f"{native.program('fsck.ctfs')} {PM}")
    found["kmod"], found["embedded"] = bench(), bench(backend="embedded")
    return found


def on_fsdax():
    shell(f"/bin/mke2fs -q -t ext4 {PM}; mkdir /own; mount {PM} /own; echo precious >/own/file")
    found = {"mounted": bench()}
    with Path("/own/file").open():
        shell("umount -l /own")
        found["claimed"] = bench()
    descriptor = os.open(PM, os.O_RDONLY)
    found["open"] = bench()
    os.close(descriptor)
    found["large"] = bench(size=200 << 20)
    found["kept"] = shell(f"mount {PM} /own; cat /own/file; umount /own")
    found["kmod"], found["embedded"] = bench(), bench(backend="embedded")
    found["left"] = shell("grep pmem /proc/mounts; ls /dev/shm")
    return found


def main():
    native.program = native.library = {k: Path(v) for k, v in json.loads(sys.argv[1]).items()}.get
    print(json.dumps(on_fsdax() if Path(PM).is_block_device() else on_devdax()))


if sys.argv[1:]:
    main()
else:
    print(*filter(None, (getattr(m, "__file__", None) for m in [*sys.modules.values()])), sep="\n")
