"""Types the commands of docs/tutorial.md, and expects what the page shows.

In a `console` block, a line that starts with `$ ` is a command, and the lines after it are its
output, where `...` stands for any lines. A command must exit with 0 unless `echo $?` follows it.
"""

import os
import re
import shutil
import subprocess
import sys

from markdown_it import MarkdownIt

FAILURE_ID = r"\b[0-9a-f]{8}\b"
# What an edit of ctFS or another compiler may change, as the page says; and the time.
VARIES = rf"{FAILURE_ID}|(?<=\.[ch]:)\d+|[\d,]+(?= states| crash points)|(?<=, in )[\d.]+ s"
# The harness is installed already, in the environment that runs this test.
MAKE = 'make() { command make --old-file=.venv/.installed "$@"; }'


def steps_of(page):
    """Each command, with the output and the exit code that the page gives it."""
    blocks = [token.content for token in MarkdownIt().parse(page) if token.info == "console"]
    steps = []
    for step in re.split(r"^\$ ", "".join(blocks), flags=re.MULTILINE)[1:]:
        command, _, shown = step.partition("\n")
        if command == "echo $?":
            steps[-1] = (*steps[-1][:2], int(shown))
        else:
            steps.append((command, shown, 0))
    return steps


def matches(shown, printed):
    parts = re.split(r"^\.\.\.\n", re.sub(VARIES, "N", shown), flags=re.MULTILINE)
    return re.fullmatch(r"(?:.*\n)*".join(map(re.escape, parts)), re.sub(VARIES, "N", printed))


def test_the_tutorial_does_what_it_shows(root, tmp_path):
    for name in ("Makefile", "pyproject.toml", "setup.py"):
        (tmp_path / name).symlink_to(root / name)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    shutil.copytree(root / "ref-impl", tmp_path / "ref-impl")
    steps = steps_of((root / "docs" / "tutorial.md").read_text())
    assert any(code == 1 for _, _, code in steps)

    start_up, ids = [MAKE], {}
    for command, shown, code in steps:
        typed = re.sub(FAILURE_ID, lambda found: ids[found[0]], command)
        done = subprocess.run(
            ["bash", "-c", "\n".join([*start_up, typed])],
            cwd=tmp_path,
            env={**os.environ, "MAKEFLAGS": "", "MAKELEVEL": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        told = f"$ {typed}\n{done.stdout}"
        assert done.returncode == code, told
        assert matches(shown, done.stdout), told
        real_ids = re.findall(FAILURE_ID, done.stdout)
        ids.update(zip(re.findall(FAILURE_ID, shown), real_ids, strict=False))
        if command.startswith(". "):
            start_up.append(command)
