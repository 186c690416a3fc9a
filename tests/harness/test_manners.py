"""What every command does alike: help, the version, completion and colour."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress

import click
import pytest
from click.testing import CliRunner

from ctfs_harness import __version__
from ctfs_harness.cli import cli as group

COMMANDS = group.list_commands(click.Context(group))


def help_of(*words):
    done = CliRunner().invoke(group, [*words, "--help"])
    assert done.exit_code == 0
    return done.output


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_whose_options_exist(name):
    examples = help_of(name).partition("Example")[2].partition("Options:")[0].replace("\\\n", "")
    lines = re.findall(rf"ctfs-harness {name}\b(.*)", examples)
    assert lines
    context = click.Context(group)
    parser = group.get_command(context, name).make_parser(context)
    for line in lines:
        parser.parse_args(shlex.split(line, comments=True))
    assert re.search(rf"^  {name} +\S", help_of(), re.MULTILINE)


def test_the_version(cli):
    assert cli("--version", expect=0).stdout == f"ctfs-harness, version {__version__}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("rep", {"replay", "report"}),
        ("crash --suite s", {"seq1", "seq2", "seq3"}),
        ("crash --workload app", {"append"}),
        ("crash --mutant no-fence-d", {"no-fence-data-size"}),
        ("mutants --mutant no-fence-d", {"no-fence-data-size"}),
        ("bench --compare tmpfs,ext", {"tmpfs,ext4-dax"}),
        ("nightly --skip bench-h", {"bench-host"}),
    ],
)
def test_completion(typed, offered):
    words = f"ctfs-harness {typed}"
    env = {"COMP_WORDS": words, "COMP_CWORD": str(len(words.split()) - 1)}
    env["_CTFS_HARNESS_COMPLETE"] = "bash_complete"
    said = CliRunner().invoke(group, [], env=env, prog_name="ctfs-harness").output
    found = set(re.findall("^plain,(.*)", said, re.MULTILINE))
    assert offered <= found
    assert all(name.startswith(typed.split()[-1]) for name in found)


def test_the_completion_script_is_bash(cli):
    script = cli(expect=0, env={"_CTFS_HARNESS_COMPLETE": "bash_source"}).stdout
    subprocess.run(["bash", "-ec", f"{script}\ncomplete -p ctfs-harness"], check=True)


SHOW = """
import time
from ctfs_harness import progress, terminal
progress._PLAIN_INTERVAL_SECONDS = 0
with progress.bar("Searching", 2, "runs") as bar:
    bar.advance()
    time.sleep(0.3)
terminal.show("PASS it")
"""


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_has_colour_unless_no_color_is_set(no_color, coloured):
    ours, theirs = os.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run([sys.executable, "-c", SHOW], stdout=theirs, stderr=theirs, env=env, check=True)
    os.close(theirs)
    seen = b""
    with suppress(OSError):  # EIO, once the other end is closed
        while data := os.read(ours, 4096):
            seen += data
    os.close(ours)
    assert b"1/2 runs" in seen
    assert bool(re.search(rb"\x1b\[(\d+;)*[39][0-8][;m]", seen)) == coloured


def test_a_pipe_gets_plain_lines():
    said = subprocess.check_output(
        [sys.executable, "-c", SHOW], stderr=subprocess.STDOUT, text=True
    )
    assert re.fullmatch(r"Searching: 1/2 runs, \d+ s\nPASS it\n", said)
