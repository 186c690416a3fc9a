"""Which files are the harness's in a folder that has lost its hidden manifest, as copies do.

A result.json that reads as one of ours vouches for the files that its kind of run writes. A name
is not enough, though: pytest writes a junit.xml and a report.html too, and a user may have put
those in the copy. So each file is also opened with the library for its format, and must bear the
mark that the harness leaves in it. A file that does not, or will not open, is the user's.
"""

import zipfile
from collections.abc import Callable
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

from ctfs_harness.errors import InputError
from ctfs_harness.results.names import INDEX, JUNIT, PROGRAM, RECORDINGS, REPORT, RESULT, SOURCES
from ctfs_harness.results.reading import load

_PAGE_HEAD_CHARACTERS = 64 << 10


class _Titles(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []
        self._text = ""

    def handle_data(self, data: str) -> None:
        self._text = data

    def handle_endtag(self, tag: str) -> None:
        if tag == "title":
            self.found.append(self._text)


def _is_page(path: Path) -> bool:
    """Its title ends in the harness's name."""
    titles = _Titles()
    with path.open(encoding="utf-8") as file:
        titles.feed(file.read(_PAGE_HEAD_CHARACTERS))
    return any(title.endswith(" · ctfs-harness") for title in titles.found[:1])


def _is_junit(path: Path) -> bool:
    """Its first case is a campaign's, and has no time of its own, as a test runner's would."""
    with path.open("rb") as file:
        for _, element in ElementTree.iterparse(file, ["start"]):
            if element.tag == "testcase":
                package = element.get("classname", "").partition(".")[0]
                return package == "crash" and "time" not in element.attrib
    return False


def _is_archive(path: Path) -> bool:
    """All of it lies in a folder of the archive's name, and is undated."""
    with zipfile.ZipFile(path) as archive:
        marks = {(each.filename.partition("/")[0], each.date_time) for each in archive.infolist()}
    return marks == {(path.stem, zipfile.ZipInfo().date_time)}


_FILES_OF_KIND: dict[str, dict[str, Callable[[Path], bool]]] = {
    "crash": {
        REPORT: _is_page,
        JUNIT: _is_junit,
        **dict.fromkeys((SOURCES, PROGRAM, RECORDINGS), _is_archive),
    },
    "history": {REPORT: _is_page, INDEX: _is_page},
}


def vouched_for(folder: Path) -> set[str]:
    try:
        result = load(folder)
    except InputError:
        return set()
    if (folder / RESULT).is_symlink() or "ctfs-harness" not in result.versions:
        return set()
    files = _FILES_OF_KIND.get(result.kind, {REPORT: _is_page})
    return {RESULT, *(name for name, test in files.items() if _passes(test, folder / name))}


def _passes(test: Callable[[Path], bool], path: Path) -> bool:
    try:
        return not path.is_symlink() and path.is_file() and test(path)
    except Exception:  # Each parser has many errors for a file that is not in its format.
        return False
