"""Published reference values, made-up cohorts, and the command line run in this process."""

import csv
import io
import json
import math
import random
from contextlib import redirect_stdout

from lisbridge.assay import Model
from lisbridge.cli import app
from tests.support import SHARED

DATA = SHARED / "data"

RENAL_MIRNAS = ("miR-221", "miR-210", "miR-200c", "miR-139-5p", "miR-126", "miR-31")
# The medians in Table 1 of Fridman et al. 2010.
FRIDMAN = {
    label: dict(zip(RENAL_MIRNAS, medians, strict=True))
    for label, medians in {
        "oncocytoma": (58000, 280, 50, 790, 21000, 50),
        "chromophobe": (81000, 370, 6500, 100, 14000, 330),
        "clear_cell": (4000, 11000, 50, 120, 29000, 250),
        "papillary": (8000, 3300, 130, 50, 4200, 14000),
    }.items()
}
# The log2 means in Table 3 of Wu et al. 2012: localised, then metastatic.
WU = {
    "low_risk": {"miR-10b": 13.18, "miR-130b": 8.61, "miR-139-5p": 7.93, "miR-199b-5p": 5.92},
    "high_risk": {"miR-10b": 11.58, "miR-130b": 9.75, "miR-139-5p": 5.62, "miR-199b-5p": 9.85},
}
# Made up. On the published qPCR formula they score -12.62 and -25.18, around its -18.11.
WU_CT = {
    "high_risk": {"miR-10b": 24, "miR-130b": 29, "miR-139-5p": 29, "miR-199b-5p": 29, "miR-24": 22},
    "low_risk": {"miR-10b": 23, "miR-130b": 30, "miR-139-5p": 28, "miR-199b-5p": 32, "miR-24": 22},
}
UNITS = {"PLT": "10*9/L", "IG#": "10*9/L", "Mg": "mmol/L", "GLO": "g/L", "U-RBC": "/uL"}
# Made up.
ROUTINE = {
    "clear_cell": {"PLT": 360, "IG#": 0.08, "Mg": 0.7, "GLO": 36, "U-RBC": 30},
    "other": {"PLT": 220, "IG#": 0.03, "Mg": 1.0, "GLO": 26, "U-RBC": 8},
}


def command(*arguments):
    """What the command prints with --json."""
    with redirect_stdout(io.StringIO()) as printed:
        app([*map(str, arguments), "--json"], standalone_mode=False)
    return [json.loads(line) for line in printed.getvalue().splitlines()]


def fitted(verb, plugin, cohort, out, *more, label="label", folds=0):
    arguments = ["--label", label, "--platform", "test", "--out", out, "--folds", folds]
    command(verb, plugin, cohort, *arguments, "--force", *more)
    return Model.load(out)


def table(path, rows):
    """A wide table of each specimen's cells."""
    headings = dict.fromkeys(heading for cells in rows.values() for heading in cells)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["specimen", *headings])
        writer.writeheader()
        writer.writerows({"specimen": specimen, **cells} for specimen, cells in rows.items())
    return path


def scattered(centres, each=12, spread=0.2, seed=0):
    """Made-up specimens, log-normal around each class's centre."""
    chance = random.Random(seed)
    return {
        f"{label}-{seed}-{number}": {"label": label}
        | {name: round(x * 2 ** chance.gauss(0, spread), 4) for name, x in centre.items()}
        for number in range(each)
        for label, centre in centres.items()
    }


def mapped(rows, change):
    """The rows with `change(name, value)` in place of each number."""
    return {
        specimen: {n: x if isinstance(x, str) else change(n, x) for n, x in cells.items()}
        for specimen, cells in rows.items()
    }


def as_ct(rows, shifts=None):
    """What a qPCR would say of linear signals, with U6. `shifts` are the assays' own biases."""
    cts = mapped(rows, lambda name, x: round(38 - math.log2(x) + (shifts or {}).get(name, 0), 3))
    return {specimen: cells | {"U6": 21.0} for specimen, cells in cts.items()}


def with_units(rows):
    return {
        specimen: {f"{n} ({UNITS[n]})" if n in UNITS else n: x for n, x in cells.items()}
        for specimen, cells in rows.items()
    }


def plate(rows):
    """A QuantStudio export, in triplicate. None is a well that did not amplify."""
    wells = [
        (specimen, target, "Undetermined" if ct is None else f"{ct + off:.3f}")
        for specimen, cts in rows.items()
        for target, ct in cts.items()
        for off in (-0.1, 0, 0.1)
    ]
    lines = ["[Results]", "Well\tOmit\tSample Name\tTarget Name\tTask\tCT"]
    lines += [f"{n}\tfalse\t{s}\t{t}\tUNKNOWN\t{ct}" for n, (s, t, ct) in enumerate(wells, 1)]
    return "\n".join([*lines, ""]).encode()


def routine_model(folder, *more):
    cohort = table(folder / "routine.csv", with_units(scattered(ROUTINE, 30, 0.3)))
    options = ["--option", "trees=40", "--option", "top=5", *more]
    return fitted("train", "liq-ccrcc", cohort, folder / "routine.json", *options)
