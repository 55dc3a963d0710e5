import csv
import io
import json
from datetime import UTC, datetime

from openpyxl import load_workbook

from lisbridge.formats import export

ATTEMPTS = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "#N/A"]


def written(kind, *values):
    out = io.BytesIO()
    export.write(({"a": value, "other": 1} for value in values), ["a"], kind, out)
    return out.getvalue()


def test_csv_text_is_never_a_formula_and_numbers_stay_numbers():
    text = written("csv", *ATTEMPTS[:5], "x;=1", -4.7, "µ").decode()
    cells = [row[0] for row in csv.reader(io.StringIO(text))]
    assert cells == ["a", *(f"'{each}" for each in ATTEMPTS[:5]), "x;'=1", "-4.7", "µ"]


def test_xlsx_text_stays_text():
    sheet = load_workbook(io.BytesIO(written("xlsx", *ATTEMPTS, "\x0b", -4.7))).active
    cells = [(row[0].value, row[0].data_type) for row in sheet.rows]
    assert cells == [*((text, "s") for text in ["a", *ATTEMPTS, "\\x0b"]), (-4.7, "n")]


def test_a_full_sheet_runs_on_to_the_next(monkeypatch):
    monkeypatch.setattr(export, "SHEET_ROWS", 3)
    book = load_workbook(io.BytesIO(written("xlsx", 1, 2, 3)))
    assert [[row[0] for row in sheet.values] for sheet in book] == [["a", 1, 2], ["a", 3]]


def test_json_lines_are_exact():
    lines = written("jsonl", "=1", datetime(2025, 1, 2, tzinfo=UTC)).splitlines()
    assert list(map(json.loads, lines)) == [{"a": "=1"}, {"a": "2025-01-02T00:00:00+00:00"}]
