"""ctfs-run in a guest: on a PM device under the module, and with protection keys."""

import shutil
import signal
from pathlib import Path

import pytest

from ctfs_harness import native
from ctfs_harness.lab import guest
from ctfs_harness.targets import catalogue

STRAY_STORE = r"""#include <stdio.h>
#include <string.h>
int main(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], *image = NULL;
    while (fgets(line, sizeof(line), maps))
        if (strstr(line, "/tmp/image"))
            sscanf(line, "%p", &image);
    if (!image)
        return 1;
    *(volatile char *)image = *image;
    return 0;
}"""
CASES = {
    "interception.c": ["registers", "bad-addresses"],
    "processes.c": ["clone", "mappings", "poll"],
    "own_calls.c": ["generated", "red-zone"],
    "mapped.c": ["model", "holes", "end", "times", "advice", "rearrange", "buffers", "mutex"],
}


@pytest.mark.slow
def test_on_a_device_and_with_keys(build, tmp_path):
    own = {name: build(name) for name in CASES} | {"stray": build(STRAY_STORE)}
    own = {name: Path(shutil.copy(path, tmp_path / name)) for name, path in own.items()}
    bash, cat, mkdir = (Path(shutil.which(name)).resolve() for name in ("bash", "cat", "mkdir"))
    tools = [native.program(name) for name in ("ctfs-run", "mkfs.ctfs", "fsck.ctfs")]
    library = native.library("ctfs-preload")
    programs = [*tools, *own.values(), bash, cat, mkdir]
    kit = guest.prepare([catalogue.shipped("ext4-dax")]).with_ctk()

    with guest.boot(kit, pm=128 << 20, programs=programs, files=[library]) as machine:

        def run(command, expect=0):
            done = machine.shell.run(command, 600)
            assert done.code == expect, f"{command}\n{done.stdout}{done.stderr}"
            return done.stdout

        run("mkfs.ctfs /dev/pmem0 --force && mkfs.ctfs /tmp/image --size 48M")
        start = f"ctfs-run --preload '{library}' --image"
        for image in ("/dev/pmem0", "/tmp/image"):
            script = f"cd /ctfs; {{ echo one; {cat} <<< two; }} > text; {cat} text | {cat}"
            assert run(f"{start} {image} {bash} -c '{script}'") == "one\ntwo\n"
            for source, cases in CASES.items():
                for case in cases:
                    run(f"{start} {image} {mkdir} /ctfs/{case}")
                    run(f"STEPS=60 {start} {image} '{own[source]}' {case} /ctfs/{case}")
            assert ": clean. " in run(f"fsck.ctfs {image}")

        run(f"{start} /tmp/image --keys off '{own['stray']}'")
        if machine.name == "vm-tcg" or "ospke" in run("cat /proc/cpuinfo"):
            assert (
                run(f"{start} /tmp/image '{own['stray']}'; echo $?") == f"{128 + signal.SIGSEGV}\n"
            )
