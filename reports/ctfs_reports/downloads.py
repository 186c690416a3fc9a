"""Files that a page carries inside itself, as links."""

import base64
import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ctfs_harness.schema.text import printable

# A spreadsheet runs a cell that begins with one of these, even after white space.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|\t")


@dataclass(frozen=True)
class Download:
    name: str
    url: str


def csv_text(records: Sequence[Mapping[str, object]]) -> str:
    """A column for each key that any record has. Text stays text in a spreadsheet."""
    columns = list(dict.fromkeys(key for record in records for key in record))
    buffer = io.StringIO()
    # Quotes keep a cell whole for a reader that splits at semicolons or tabs too.
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(record.get(key)) for key in columns] for record in records)
    return buffer.getvalue()


def csv_file(name: str, records: Sequence[Mapping[str, object]]) -> Download:
    return _download(name, "text/csv", csv_text(records))


def svg_file(name: str, svg: str) -> Download:
    return _download(name, "image/svg+xml", svg)


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = printable(" ".join(map(str, value)) if isinstance(value, list | tuple) else str(value))
    return f"'{text}" if _FORMULA.match(text) else text


def _download(name: str, media_type: str, text: str) -> Download:
    data = base64.b64encode(text.encode()).decode()
    plain = re.sub(r"[^A-Za-z0-9._]+", "-", name)[-100:]
    return Download(plain, f"data:{media_type};charset=utf-8;base64,{data}")
