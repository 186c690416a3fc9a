"""Times whole recordings (start-up, the run, and verification) of a loop of persisted stores.

usage: python scripts/recorder_speed.py [RECORDER...]
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from ctfs_harness import recorders
from ctfs_harness.recorders import selftest

PROGRAM = """
#include <libpmem.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
	long *pool = pmem_map_file(argv[1], 0, 0, 0, NULL, NULL);

	for (long i = 0, count = atol(argv[2]); i < count; i++) {
		pool[i % 65536] = i + 1;
		pmem_persist(&pool[i % 65536], sizeof(long));
	}
	return 0;
}
"""
CASES = ((1, 1 << 20), (1, 2 << 30), (100_000, 1 << 20), (1_000_000, 1 << 20))
REPEATS = 3


def seconds(recorder: str, program: Path, stores: int, size: int) -> float:
    pool, before = program.with_name("pool"), program.with_name("before")
    for image in (pool, before):
        image.write_bytes(b"")
        os.truncate(image, size)
    start = time.perf_counter()
    argv = [str(program), str(pool), str(stores)]
    recorders.record(recorder, argv, pool, before=before, out=program.with_name("out"))
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "loop.c")
        source.write_text(PROGRAM)
        program = selftest.compile_program(source, source.with_suffix(""), "-lpmem")
        for recorder in sys.argv[1:] or ["valgrind"]:
            recorders.prepare(recorder)
            for stores, size in CASES:
                times = [seconds(recorder, program, stores, size) for _ in range(REPEATS)]
                case = f"{stores:>9,} stores, {size >> 20:>4} MiB"
                print(f"{recorder:<10}{case}: {statistics.median(times):.2f} s")


if __name__ == "__main__":
    main()
