"""Speaks the worker's protocol with made-up answers, and misbehaves on request.

A workload fails if a `link` comes before a `rename`. The file given as --library holds faults,
one for each of the next jobs. With $FAKE_RECORDS, a failure has its workload as its recording.
"""

import json
import os
import signal
import sys
import zlib
from pathlib import Path


def say(**answer):
    print(json.dumps(answer), flush=True)


def next_fault():
    plan = Path(sys.argv[2])
    faults = plan.read_text().split()
    if faults:
        plan.write_text(" ".join(faults[1:]))
    return faults[0] if faults else "none"


def finding(cause):
    lost = [{"what": "8 bytes <b>", "site": "ctk/pm.h:1"}]
    return {
        "cause": cause,
        "rule": "atomicity",
        "expected": "</pre><script>alert(1)</script>",
        "found": "\x1b[2J\x00 \udcff ]]> &",
        "confirmed": True,
        "state": "1:2",
        "depth": 1,
        "call": 1,
        "call_text": "rename /a /b",
        "crashes": [{"where": "before the fence at ctk/pm.h:2", "lost": lost}],
    }


def answer(job):
    ops = [line.split()[3] for line in job["workload"].splitlines()[1:] if line != "---"]
    spread = zlib.crc32((job["workload"] + job["mode"]).encode())
    fault = next_fault()
    if fault == "die":
        say(type="failure", **finding("from a worker that died"))
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "garbage":
        print("not JSON", flush=True)
    if fault in ("internal", "input", "target"):
        say(type="error", kind=fault, message="planted error")
        return

    failed = "link" in ops and "rename" in ops[ops.index("link") :]
    if failed:
        recording = (job["workload"] + job["mode"]) * 1000 if "FAKE_RECORDS" in os.environ else ""
        say(type="failure", recording=recording, **finding(f"cause in {job['mode']}"))
    elif job.get("job") == "fences":
        for line, needed in ((1, False), (2, spread % 3 == 0)):
            if (site := f"fence ctk/pm.h:{line}") not in job["skip"]:
                say(type="site", site=site, function="f", failure=finding(site) if needed else None)
    counts = {"crash_points": 3, "exhaustive_points": 2, "bounded_points": 1}
    counts["states_checked"] = 0 if fault == "empty" else 1 + spread % 50
    coverage = [
        {"phase": "call", "depth": 1, **counts},
        {"phase": "recovery", "depth": 2, **counts},
    ]
    patterns = [zlib.crc32(op.encode()) for op in ops if job.get("patterns")]
    say(type="done", complete=fault != "cut", totals=counts, coverage=coverage, patterns=patterns)


say(type="ready", protocol=2)
for line in sys.stdin:
    answer(json.loads(line))
