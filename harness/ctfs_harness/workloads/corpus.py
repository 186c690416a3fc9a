"""A corpus is a folder of workload files, from which the fuzzer starts.

The fuzzer names each file that it writes after a checksum of the text. So a file that was cut short
shows as damaged, even if the rest is still a workload. A file of any other name is the user's, and
need only be a workload.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ctfs_harness import sources
from ctfs_harness.errors import InputError
from ctfs_harness.textfile import read_text

from .model import Workload
from .parser import parse
from .text import user_text

_MAX_FILE_BYTES = 4 << 20
_SIGNED = re.compile(r"[0-9a-f]{16}\.txt")


@dataclass(frozen=True)
class Member:
    """Only the text is kept, as one line of it may stand for thousands of calls."""

    file: str
    text: str

    def workload(self) -> Workload:
        return parse(self.text, f"corpus-{Path(self.file).stem}", self.file)


@dataclass(frozen=True)
class Corpus:
    members: tuple[Member, ...] = ()
    damaged: tuple[str, ...] = ()
    """For each file that was skipped, its name and what is wrong with it."""


def file_name(text: str) -> str:
    """It stays the same if git or an editor changes the ends of the lines."""
    return hashlib.sha256("\n".join(text.splitlines()).encode()).hexdigest()[:16] + ".txt"


def shipped_folder() -> Path:
    return sources.source_root() / "workloads" / "corpus"


def read_corpus(folders: Iterable[Path] = ()) -> Corpus:
    """The shipped corpus, and then these folders. Equal workloads count once."""
    members: dict[str, Member] = {}
    damaged = []
    for folder in dict.fromkeys((shipped_folder(), *folders)):
        try:
            paths = sorted(folder.iterdir())
        except OSError as error:
            damaged.append(f"{folder}: {error.strerror}")
            continue
        for path in paths:
            if sources.is_ignored(path.name) or path.suffix == ".md":
                continue
            try:
                member = _read(path)
                members.setdefault(file_name(member.text), member)
            except InputError as error:
                damaged.append(str(error))
    return Corpus(tuple(members.values()), tuple(damaged))


def _plain_text(workload: Workload) -> str:
    """With no needless `image` line, so that its image grows as the fuzzer adds calls."""
    text = user_text(replace(workload, summary=""))
    shorter = text.partition("\n")[2]
    with suppress(InputError):
        return shorter if parse(shorter, workload.name) == workload else text
    return text


def _read(path: Path) -> Member:
    if not path.is_file():
        raise InputError(f"{path}: not a regular file")
    member = Member(str(path), read_text(path, _MAX_FILE_BYTES))
    workload = member.workload()
    if not _SIGNED.fullmatch(path.name):
        return replace(member, text=_plain_text(workload))
    if path.name != file_name(member.text):
        raise InputError(f"{path}: its text does not have the checksum that its name gives")
    return member
