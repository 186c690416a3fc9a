"""Brings a corpus up to date with what a campaign's fuzzers found."""

from pathlib import Path

from ctfs_harness.atomic import write_atomically
from ctfs_harness.errors import InputError
from ctfs_harness.fuzz.fuzzer import Ledger
from ctfs_harness.schema.crash import CrashResult
from ctfs_harness.schema.text import count
from ctfs_harness.sources import source_root
from ctfs_harness.workloads.corpus import file_name, shipped_folder


def check_folder(folder: Path) -> None:
    """Makes it, so that a refusal comes before the campaign."""
    if folder.resolve().is_relative_to((source_root() / "workloads").resolve()):
        raise InputError(f"{folder} ships with the harness; keep the corpus in another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = "not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"{folder}: cannot keep a corpus there: {reason}") from error


def save_corpus(result: CrashResult, folder: Path) -> str:
    """Adds the best finds, and then removes the fuzzer's own files that those outdo.

    A file stays if it did not run, did not pass, or is damaged. Returns a sentence for the user.
    """
    shares = [share.fuzz for share in result.shares if share.fuzz]
    best = Ledger(find for share in shares for find in share.finds).best()
    texts = {file_name(find.text): find.text for find in best}
    check_folder(folder)
    present = {path.name for each in (folder, shipped_folder()) for path in each.glob("*.txt")}
    added = sorted(texts.keys() - present)
    for name in added:
        write_atomically(folder / name, texts[name].encode())

    outdone = {name for share in shares for name in share.passed} - texts.keys()
    removed = [path for path in folder.glob("*.txt") if path.name in outdone and _is_whole(path)]
    for path in removed:
        path.unlink(missing_ok=True)
    return f"The corpus in {folder} gained {count(len(added), 'file')}, and lost {len(removed):,}."


def _is_whole(path: Path) -> bool:
    return path.is_file() and file_name(path.read_text("utf-8", "replace")) == path.name
