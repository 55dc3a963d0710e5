"""Rows out to CSV, XLSX or JSON Lines, one at a time. Text never becomes a formula."""

import codecs
import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import BinaryIO, Literal

Kind = Literal["csv", "xlsx", "jsonl"]
Cell = str | float | None

SHEET_ROWS = 1_048_576
CELL_LENGTH = 32_767
# Where a spreadsheet can start a cell: many countries' Excel splits at semicolons.
FORMULA = re.compile(r'^(?=\s*[-+=@＝＋－＠]|[\t\r])|(?<=[;\t\r\n])(?="?[-+=@])')
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write(
    rows: Iterable[Mapping[str, object]], columns: Sequence[str], kind: Kind, out: BinaryIO
) -> None:
    """Writes the given columns of each row, and leaves `out` open."""
    if kind == "jsonl":
        for row in rows:
            line = json.dumps({column: row.get(column) for column in columns}, default=as_text)
            out.write(f"{line}\n".encode())
        return
    cells = ([plain(row.get(column)) for column in columns] for row in rows)
    {"csv": write_csv, "xlsx": write_xlsx}[kind](cells, columns, out)


def as_text(value: object) -> str:
    return value.isoformat() if isinstance(value, date) else str(value)


def plain(value: object) -> Cell:
    if value is None or (isinstance(value, int | float) and math.isfinite(value)):
        return value
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, default=as_text, ensure_ascii=False)
    return as_text(value)


def write_csv(rows: Iterator[list[Cell]], columns: Sequence[str], out: BinaryIO) -> None:
    writer = csv.writer(codecs.getwriter("utf-8")(out, "backslashreplace"))
    writer.writerow(map(defused, columns))
    writer.writerows(map(defused, row) for row in rows)


def defused(value: Cell) -> Cell:
    return FORMULA.sub("'", value) if isinstance(value, str) else value


def write_xlsx(rows: Iterator[list[Cell]], columns: Sequence[str], out: BinaryIO) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def typed(value: Cell) -> object:
        if not isinstance(value, str):
            return value
        text = NOT_XML.sub(lambda match: ascii(match[0])[1:-1], value)
        if len(text) > CELL_LENGTH:
            text = f"{text[: CELL_LENGTH - 12]} [cut short]"
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"
        return cell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(list(map(typed, columns)))
    for index, row in enumerate(rows):
        if index and not index % (SHEET_ROWS - 1):
            sheet = book.create_sheet()
            sheet.append(list(map(typed, columns)))
        sheet.append(list(map(typed, row)))
    book.save(out)
