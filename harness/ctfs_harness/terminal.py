"""Standard output: plain text, with its verdicts in colour on a terminal."""

import os
import re
from pathlib import Path

import click

from ctfs_harness.results import REPORT
from ctfs_harness.schema.text import printable

_COLOURS = {"PASS": "green", "FAIL": "red", "DIFFERS": "red", "INCOMPLETE": "yellow"}
_VERDICT = re.compile(rf"^({'|'.join(_COLOURS)})\b", re.MULTILINE)


def show(text: str) -> None:
    text = printable(text)
    if not os.environ.get("NO_COLOR"):
        text = _VERDICT.sub(lambda word: click.style(word[0], _COLOURS[word[0]], bold=True), text)
    click.echo(text)


def show_outcome(summary: str, folder: Path) -> None:
    show(f"{summary}\nReport: {folder / REPORT}")
