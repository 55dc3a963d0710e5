import csv
import errno
import json
import os

import hl7
import pytest

from lisbridge.destinations.folder import FolderDestination, FolderSettings
from lisbridge.pipeline.deliver import Unreachable
from tests.bench import CLEAR_CELL, PAPILLARY, oru, sent
from tests.formats.messages import REPORT, report


def folder(path, kind="hl7"):
    names = {"tests": {"renal": "RCC"}, "labels": {"clear_cell": "CC"}}
    return FolderDestination(FolderSettings(type="folder", path=path, format=kind, **names))


def test_files_sort_in_the_order_of_the_reports(bench):
    bench.config["destinations"]["lis"] = {"type": "folder", "path": "out"}
    bench.validate().send(
        oru("S1", CLEAR_CELL), oru("S1", PAPILLARY, "C"), oru("S1", PAPILLARY, "W")
    )
    files = sorted((bench.folder / "out").iterdir())
    expected = [("S1", "clear_cell", "F"), ("S1", "papillary", "C"), ("S1", "", "W")]
    assert [sent(file.read_bytes()) for file in files] == expected


@pytest.mark.parametrize("kind", ["hl7", "csv", "json"])
def test_a_repeat_is_the_same_file_and_an_id_stays_text(tmp_path, kind):
    odd = report(specimen="=../a|b")
    receipts = {folder(tmp_path / "out", kind).send(odd) for _ in range(2)}
    (file,) = tmp_path.rglob("*.*")
    assert receipts == {(file.read_bytes(), f"R1.{kind}".encode())}
    assert file.stat().st_mode & 0o007 == 0
    text = file.read_bytes().decode()
    if kind == "hl7":
        message = hl7.parse(text)
        row = {"specimen": message["SPM.F2"], "test": message["OBX.F3"], "label": message["OBX.F5"]}
    else:
        row = json.loads(text) if kind == "json" else next(csv.DictReader(text.splitlines()))
    assert row["specimen"] == "'" * (kind == "csv") + odd.specimen
    assert (row["test"], row["label"]) == ("RCC", "CC")


def test_a_file_has_its_name_only_once_it_is_on_the_disk(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(Unreachable, match="No space"):
        patch.setattr(os, "fsync", full)
        folder(tmp_path).send(REPORT)
    assert not list(tmp_path.glob("*.hl7"))
    folder(tmp_path).send(REPORT)
    assert "can be written" in folder(tmp_path).probe()
    assert [file.name for file in tmp_path.iterdir()] == ["R1.hl7"]


def test_a_share_that_is_not_mounted_is_an_outage(tmp_path):
    way_out = folder(tmp_path / "share" / "out")
    for attempt in (way_out.probe, lambda: way_out.send(REPORT)):
        with pytest.raises(Unreachable, match="cannot be written"):
            attempt()
