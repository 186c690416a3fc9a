"""crashgen's folders include one another in one direction only."""

import re

# Each may include its own headers, and those of the folders before it.
LAYERS = ["support", "engine", "record", "check", "worker", "fs", "targets"]


def test_includes_run_one_way(root):
    upward = []
    for rank, layer in enumerate(LAYERS):
        files = [
            *(root / "crashgen" / layer).rglob("*.h"),
            *(root / "crashgen" / layer).rglob("*.cpp"),
        ]
        assert files
        for file in files:
            for folder in re.findall(r'#include "(\w+)/', file.read_text()):
                is_ctfs = folder in ("ctk", "libctu") and layer != "targets"
                if folder in LAYERS[rank + 1 :] or (is_ctfs and "builtin" not in file.parts):
                    upward.append(f"{file.relative_to(root)} includes {folder}/")
    assert upward == []
