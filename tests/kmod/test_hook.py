"""Which kernels dkms.conf admits, and the hook beside a stand-in for DKMS. It needs no guest."""

import os
import subprocess

import pytest


@pytest.mark.parametrize(
    ("release", "admitted"),
    [
        *((each, False) for each in ("4.19.0-6", "5.15.0-91-generic", "5.6.1", "6.0.19")),
        *((each, True) for each in ("6.1.0-59-amd64", "6.10.3", "7.0.0", "7.3-amd64", "10.0.1")),
    ],
)
def test_dkms_admits_linux_from_6_1(root, release, admitted):
    script = '. "$0"; [[ $1 =~ $BUILD_EXCLUSIVE_KERNEL ]]'
    done = subprocess.run(["bash", "-c", script, root / "ref-impl/dkms.conf", release])
    assert (done.returncode == 0) == admitted


@pytest.mark.parametrize(
    ("arguments", "status", "speaks"),
    [
        (["99.0", "/boot/vmlinuz-99.0"], "echo ctk/1: added", True),
        (["add", "99.0", "/boot/entry"], "echo ctk/1: added", True),
        (["remove", "99.0"], "echo ctk/1: added", False),
        ([], "echo ctk/1: added", False),
        (["99.0"], "true", False),
        (["99.0"], "exit 1", False),
    ],
)
def test_the_hook_acts_only_for_a_new_kernel_while_dkms_has_ctk(
    root, tmp_path, arguments, status, speaks
):
    (tmp_path / "dkms").write_text(f"#!/bin/sh\n{status}\n")
    (tmp_path / "dkms").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.defpath}"}
    argv = [root / "ref-impl/install/dkms-hook", *arguments]
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
    assert ("Linux 99.0" in done.stderr) == speaks
