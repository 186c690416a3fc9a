"""What a program and its checker need in a guest, which cannot see this machine's files.

Every word of their commands is tried as the name of a file, and of a program on PATH. So is every
word of a text file that is found in this way, such as a script. That brings a little too much, as
`join` for a line of SQL, and costs nothing but room. What it misses is named when it is looked for.
"""

import os
import re
import shlex
import shutil
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ctfs_harness import processes
from ctfs_harness.errors import CannotRunError, InputError
from ctfs_harness.lab.initramfs import Initramfs
from ctfs_harness.lab.programs import is_loadable
from ctfs_harness.schema.text import format_size

MAX_FILES = 10_000
MAX_BYTES = 256 << 20

_DEPTH = 3  # of scripts that name scripts
_LARGEST_TEXT = 1 << 20
_SEPARATORS = re.compile(r"""[\s;&|()<>`"'=,:$]+""")
_COMMENT = re.compile(r"^\s*(#(?!!)|--).*", re.MULTILINE)
_GUESTS_OWN = re.compile(r"/(proc|sys|dev(?!/shm/))(/|$)")
# What ctfs_marker() compiles to.
_MARKER_CODE = bytes.fromhex("48c1c70348c1c70d48c1c73d48c1c7334887db")

# By an interpreter's name, the words that make it print the files and folders of its own library.
_LIBRARY_QUERIES = {
    r"python[\d.]*": (
        "-c",
        "import os, sys; home = os.path.dirname(os.__file__); "
        "print(home, sys.prefix + '/pyvenv.cfg', sep='\\n')",
    ),
    r"perl[\d.]*": (
        "-e",
        "print qq($_\\n) for grep { -e qq($_/strict.pm) || -e qq($_/Config.pm) } @INC",
    ),
}
_NOT_OF_A_LIBRARY = re.compile(
    r"test|idlelib|ensurepip|lib2to3|(site|dist)-packages|config-.*|CORE|.*\.(opt-\d\.pyc|pod)"
)


def search_path() -> str:
    """Ours with its links resolved, so that /bin, where a guest has BusyBox, comes only last."""
    folders = (os.path.realpath(each) for each in os.get_exec_path())
    return os.pathsep.join(dict.fromkeys([*folders, "/bin"]))


class Luggage:
    """Each file is at its own path. Relative ones start from `directory`."""

    def __init__(self, directory: Path) -> None:
        self.files = Initramfs()
        self._directory, self._path = directory, search_path()
        self._seen: set[Path] = set()
        self._bytes = 0
        self.add_empty(directory)

    def add_empty(self, folder: Path) -> None:
        if folder.is_absolute() and not _GUESTS_OWN.match(f"{folder}/") and folder.parent != folder:
            self.files.add_folder(os.path.normpath(folder))

    def add_program(self, name: str) -> None:
        """One that must be there."""
        if not (path := self._program(name)):
            raise InputError(f"{name}: no such program, or it is not executable")
        _require_interpreter(path)
        self._add(path, _DEPTH)

    def add_named_in(self, texts: Iterable[str], depth: int = _DEPTH) -> None:
        for word in dict.fromkeys(word for text in texts for word in _words(text)):
            path = self._directory / word
            # A word need not be a name at all, and a program that it names may never be started.
            with suppress(OSError, ValueError, CannotRunError):
                if path.is_file():
                    if "/" in word and depth == _DEPTH and os.access(path, os.X_OK):
                        _require_interpreter(path)
                    self._add(path, depth)
                elif "/" in word and path.parent.is_dir():
                    self.add_empty(path.parent)
                if "/" not in word and (program := self._program(word)):
                    self._add(program, depth)

    def add_whole(self, top: Path) -> None:
        """A file, or a folder with all that it holds."""
        top = self._directory / top
        try:
            if not top.is_dir():
                self._add(top, _DEPTH)
            for path in _below(top):
                if path.is_file():
                    self._add(path, 0)
                elif path.is_dir():
                    self.add_empty(path)
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from error

    def add_contents(self, top: Path, place: str) -> int:
        """The folder `top` at `place`, with its modes and links. Returns its size."""
        before = self._bytes
        try:
            self.files.add_folder(place)
            for path in _below(top):
                there, status = f"{place}/{path.relative_to(top)}", path.lstat()
                self._count(path, status.st_size)
                if path.is_symlink():
                    self.files.add_link(there, str(path.readlink()))
                elif path.is_dir():
                    self.files.add_folder(there, status.st_mode & 0o777)
                elif path.is_file():
                    self.files.add_file(there, path.read_bytes(), status.st_mode & 0o777)
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from error
        return self._bytes - before

    def may_mark(self, text: str, command: str) -> bool:
        """Whether these files could call ctfs_marker() with that text, if `command` starts them."""
        contents = [*self.files.files().values(), os.fsencode(command)]
        return all(any(part in each for each in contents) for part in (_MARKER_CODE, text.encode()))

    def _program(self, name: str) -> Path | None:
        found = shutil.which(self._directory / name if "/" in name else name, path=self._path)
        return Path(found) if found else None

    def _count(self, path: Path, size: int) -> None:
        self._seen.add(path)
        self._bytes += size
        if len(self._seen) > MAX_FILES or self._bytes > MAX_BYTES:
            raise InputError(
                f"with {path}, the guest would need over {MAX_FILES:,} files or "
                f"{format_size(MAX_BYTES)} of this machine's"
            )

    def _add(self, path: Path, depth: int) -> None:
        path = Path(os.path.normpath(path))
        if path in self._seen or _GUESTS_OWN.match(str(path)):
            return
        if (real := path.resolve(strict=True)) != path:
            # A program finds its libraries by where it really is.
            self._count(path, 0)
            self._add(real, depth)
            self.files.add_link(str(path), str(real))
            if depth:
                self._add_library_of(path)
            return
        if not path.is_file():
            raise InputError(f"{path} is neither a file nor a folder")
        self._count(path, path.stat().st_size)
        if is_loadable(path):
            self.files.mirror(path)
            if depth:
                self._add_library_of(path)
            return
        content = path.read_bytes()
        self.files.add_file(str(path), _timeless(path, content))
        if depth and len(content) <= _LARGEST_TEXT and b"\0" not in content:
            text = _COMMENT.sub("", os.fsdecode(content)).removeprefix("#!")
            self.add_named_in([text], depth - 1)

    def _add_library_of(self, program: Path) -> None:
        for name, words in _LIBRARY_QUERIES.items():
            if re.fullmatch(name, program.name) and os.access(program, os.X_OK):
                for top in map(
                    Path, processes.run([program, *words], timeout=60).stdout.splitlines()
                ):
                    for path in [top, *_below(top, _NOT_OF_A_LIBRARY)]:
                        # A module may need a library that is not installed.
                        with suppress(OSError, CannotRunError):
                            if path.is_file():
                                self._add(path, 0)


def _require_interpreter(program: Path) -> None:
    """Without it, the guest would say that the script itself is missing."""
    with program.open("rb") as file:
        named = re.match(rb"#![ \t]*(/[^ \t\n\0]*)", file.read(256))
    if named and not Path(interpreter := os.fsdecode(named[1])).exists():
        raise InputError(f"{program}: its #! line names {interpreter!r}, which does not exist")


def _words(text: str) -> Iterator[str]:
    """As a shell would split it, and also at whatever else may stand between names."""
    quoted = [text]
    with suppress(ValueError):
        quoted += shlex.split(text) if len(text) < 100_000 else []
    return (word for word in (*quoted, *_SEPARATORS.split(text)) if word and "{}" not in word)


def _below(top: Path, left_out: re.Pattern[str] | None = None) -> Iterator[Path]:
    """In order, with a folder before what it holds. No link is followed."""
    for path in sorted(top.iterdir()) if top.is_dir() else ():
        if not (left_out and left_out.fullmatch(path.name)):
            yield path
            if not path.is_symlink():
                yield from _below(path, left_out)


def _timeless(path: Path, content: bytes) -> bytes:
    """A guest's files have other times, so Python would compile each module for each check.

    Bytecode that is up to date here is marked as needing no check of its source: see PEP 552.
    """
    if path.suffix != ".pyc" or path.parent.name != "__pycache__":
        return content
    with suppress(OSError):
        source = (path.parent.parent / f"{path.name.partition('.')[0]}.py").stat()
        stamp = struct.pack("<3I", 0, int(source.st_mtime) % 2**32, source.st_size % 2**32)
        if content[4:16] == stamp:
            return content[:4] + struct.pack("<I", 1) + content[8:]
    return content
