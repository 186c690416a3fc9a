"""What the tests of this folder share."""

import os
import re
import subprocess
from pathlib import Path

import pytest

# What a guest's kernel says when the host has kept it waiting.
HOST_WAS_BUSY = re.compile(
    r"hrtimer: interrupt took|TSC found unstable after boot"
    r"|clocksource: (Long readout interval|timekeeping watchdog .* excessive read-back delay)"
)


@pytest.fixture(scope="session")
def built(root):
    """Brings these native test programs up to date, and gives their folder."""
    build = Path(os.environ.get("CTFS_TEST_BUILD", root / "build" / "plain"))

    def folder_of(names):
        if not (build / "CMakeCache.txt").exists():
            configure = ["cmake", "-GNinja", "-S", root, "-B", build, "-DCTFS_TESTS=ON"]
            subprocess.run(configure, check=True)
        subprocess.run(["cmake", "--build", build, "--target", *names], check=True)
        return build / "bin"

    return folder_of


@pytest.fixture(scope="session")
def complaints():
    """Those of a guest's kernel that are not this machine's doing."""
    return lambda guest: [
        line for line in guest.kernel_complaints() if not HOST_WAS_BUSY.search(line)
    ]
