"""The cells of an XLSX workbook, as text."""

import io
import re
import warnings
from datetime import datetime
from itertools import pairwise
from typing import Any

from lisbridge.errors import Unreadable
from lisbridge.formats import limits

MAX_PIECE = 4 * limits.MB
MAX_STYLE_TAGS = 400_000
HELD_WHOLE = re.compile(r"styles|workbook|Content_Types|\.rels")
STREAMED = re.compile(rb"</(?:\w+:)?(?:row|si)>")


class Number(str):
    """A cell that the workbook stores as a number, so its point is a decimal point."""

    __slots__ = ()


def sheets(data: bytes, room: limits.Room) -> dict[str, list[list[str]]]:
    from openpyxl import load_workbook  # slow to import, and most files are text

    check_size(data, room)
    found: dict[str, list[list[str]]] = {}
    cells = 0
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            book = load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # exports often state them wrongly
                rows = found[sheet.title] = []
                for row in sheet.rows:
                    rows.append(list(map(shown, row)))
                    cells += len(row) or 1
                    limits.check(cells, room.cells, "cells")
                    limits.check(len(rows), limits.MAX_ROWS, "lines")
    except Unreadable:
        raise
    except Exception as error:  # openpyxl has no error class for a malformed file
        raise Unreadable(f"The file is not a readable XLSX workbook: {error}.") from None
    return found


def check_size(data: bytes, room: limits.Room) -> None:
    """openpyxl streams rows and strings, and holds each of them, and any other part, whole."""
    members = limits.unzip(data, room)
    if "[Content_Types].xml" not in members:
        raise Unreadable(limits.OTHER_ARCHIVE)
    parts = [part for name, part in members.items() if not re.search("media/|calcChain", name)]
    limits.check(sum(part.count(b"<") for part in parts), limits.MAX_TAGS, "XML tags")
    for part in parts:
        ends = [0, *(match.end() for match in STREAMED.finditer(part)), len(part)]
        limits.check(max(b - a for a, b in pairwise(ends)), MAX_PIECE, "bytes in a row or part")
    whole = [part for name, part in members.items() if HELD_WHOLE.search(name)]
    limits.check(sum(part.count(b"<") for part in whole), MAX_STYLE_TAGS, "tags of styles")


def shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if type(value) in (int, float):
        style = cell.number_format
        if style.endswith("%"):
            return f"{value * 100:.15g}%"
        padded = type(value) is int and not style.strip("0")  # 123 shown as 00123
        return Number(f"{value:0{len(style)}d}" if padded else value)
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return str(value).strip()
