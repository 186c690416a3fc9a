"""A user's file as text, or as TOML."""

import json
import sys
from pathlib import Path
from typing import Any

from ctfs_harness.errors import InputError
from ctfs_harness.schema.text import format_size

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def read_text(path: Path, max_bytes: int) -> str:
    """UTF-8, or the UTF-16 or UTF-32 that a byte-order mark names. `path` may be a pipe."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise InputError(f"{path}: such a file may hold {format_size(max_bytes)}")
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].decode(error.encoding, "replace").splitlines())
        cause = f"this is not {error.encoding.upper()} text; save the file as UTF-8"
        raise InputError(f"{path}:{line}: {cause}") from error


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path}: its values nest too deeply") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
