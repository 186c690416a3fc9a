"""The calls of the workload language. crashgen/subjects/workload.cpp has the same table."""

from __future__ import annotations

import os
from dataclasses import dataclass

from . import arguments as kind
from .arguments import Kind
from .model import Argument


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    default: Argument | None = None


@dataclass(frozen=True)
class Signature:
    parameters: tuple[Parameter, ...]
    raw: bool = False  # acts on a bare ctk image, which has no files
    setup_only: bool = False  # takes many steps, so no crash inside it can be judged

    def usage(self, op: str) -> str:
        words = (p.name if p.default is None else f"[{p.name}]" for p in self.parameters)
        return " ".join((op, *words))


_PATH = Parameter("PATH", kind.PATH)
_NEW = Parameter("NEW", kind.PATH)
_FD = Parameter("FD", kind.DESCRIPTOR)
_OFFSET = Parameter("OFFSET", kind.OFFSET)
_LENGTH = Parameter("LENGTH", kind.LENGTH)
_SIZE = Parameter("SIZE", kind.OFFSET)
_FILE_MODE = Parameter("MODE", kind.MODE, 0o644)
_ALLOCATION = Parameter("MODE", kind.ALLOCATION, 0)
_PAGE = Parameter("PAGE", kind.PAGES)
_COUNT = Parameter("COUNT", kind.PAGES)

CALLS: dict[str, Signature] = {
    "mkdir": Signature((_PATH, Parameter("MODE", kind.MODE, 0o755))),
    "rmdir": Signature((_PATH,)),
    "create": Signature((_PATH, _FILE_MODE)),
    "unlink": Signature((_PATH,)),
    "link": Signature((_PATH, _NEW)),
    "symlink": Signature((Parameter("TARGET", kind.PATH), _PATH)),
    "rename": Signature((_PATH, _NEW)),
    "exchange": Signature((_PATH, Parameter("OTHER", kind.PATH))),
    "chmod": Signature((_PATH, Parameter("MODE", kind.MODE))),
    "chown": Signature((_PATH, Parameter("UID", kind.ID), Parameter("GID", kind.ID, -1))),
    "utimens": Signature((_PATH, Parameter("ATIME", kind.TIME), Parameter("MTIME", kind.TIME))),
    "append": Signature((_PATH, _LENGTH)),
    "write": Signature((_PATH, _OFFSET, _LENGTH)),
    "read": Signature((_PATH, _OFFSET, _LENGTH)),
    "truncate": Signature((_PATH, _SIZE)),
    "fallocate": Signature((_PATH, _OFFSET, _LENGTH, _ALLOCATION)),
    "fill": Signature((_PATH, Parameter("LEAVE", kind.OFFSET, 0)), setup_only=True),
    "open": Signature((_FD, _PATH, Parameter("FLAGS", kind.FLAGS, os.O_RDWR), _FILE_MODE)),
    "close": Signature((_FD,)),
    "fwrite": Signature((_FD, _LENGTH)),
    "pwrite": Signature((_FD, _OFFSET, _LENGTH)),
    "pwrites": Signature((_FD, Parameter("TIMES", kind.TIMES), _OFFSET, _LENGTH)),
    "fread": Signature((_FD, _LENGTH)),
    "pread": Signature((_FD, _OFFSET, _LENGTH)),
    "lseek": Signature(
        (_FD, Parameter("OFFSET", kind.DISTANCE), Parameter("WHENCE", kind.WHENCE, os.SEEK_SET))
    ),
    "ftruncate": Signature((_FD, _SIZE)),
    "ffallocate": Signature((_FD, _OFFSET, _LENGTH, _ALLOCATION)),
    "flink": Signature((_FD, _NEW)),
    "fsync": Signature((_FD,)),
    "mmap": Signature((_FD, _LENGTH)),
    "tick": Signature(()),
    "back": Signature(
        (_PAGE, _COUNT, Parameter("huge|small", kind.PAGE_SIZE, 1)), raw=True, setup_only=True
    ),
    "release": Signature((_PAGE, _COUNT), raw=True),
    "pswap": Signature(
        (
            Parameter("A", kind.PAGES),
            Parameter("B", kind.PAGES),
            _COUNT,
            Parameter("flag|noflag", kind.FLAG_USE, 1),
        ),
        raw=True,
    ),
}
