"""Runs a small stand-in for ref-impl/ with its marks, as a plain program."""

import subprocess

import pytest

from ctfs_harness import native
from ctfs_harness.coverage.instrument import instrumented, plan_files

MAIN = b"""
#include <stdio.h>
extern char crashgen_marks[], crashgen_marks_end[];
void run(void);
void say(long value) { printf("%ld ", value); }
int main(void)
{
    run();
    printf("\\n0");
#ifdef MARKED
    for (char *mark = crashgen_marks_end; mark-- != crashgen_marks;)
        putchar('0' + *mark);
#endif
}
"""


@pytest.fixture(scope="session")
def execute(tmp_path_factory):
    """What the tree's `run()` said, and the marks that it set."""

    def run(tree, *flags, marked=True, compiler=None):
        folder = tmp_path_factory.mktemp("program")
        files = {**(instrumented(tree, plan_files(tree)) if marked else tree), "main.c": MAIN}
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        units = [name for name in files if name.endswith(".c")]
        command = [compiler] if compiler else native.compiler("CC")
        command += ["-w", "-I.", *flags, *["-DMARKED"] * marked, *units]
        subprocess.run(command, cwd=folder, check=True)
        said, marks = subprocess.check_output(["./a.out"], cwd=folder, text=True).split("\n")
        return [int(word) for word in said.split()], int(marks, 2)

    return run
