"""Made-up results with corrections, the analysers that send them, and what the LIS is then owed."""

import itertools
import random
import threading
import time
from collections import defaultdict
from contextlib import closing, suppress
from typing import NamedTuple

from lisbridge.demo.lis import Analyser
from tests import bench

PANELS = {
    "clear_cell": bench.CLEAR_CELL,
    "papillary": bench.PAPILLARY,
    "chromophobe": bench.CHROMOPHOBE,
    "oncocytoma": bench.ONCOCYTOMA,
}
ANALYSERS = 4  # for each node


class Planned(NamedTuple):
    number: int
    specimen: int
    label: str
    status: str

    @property
    def message(self):
        values, patient = PANELS[self.label], f"P{self.specimen}"
        return bench.oru(f"S{self.specimen}", values, self.status, patient, control=self.number)


def plan(count, seed):
    """A quarter are corrections to another class, some at once and some much later."""
    chance, latest = random.Random(seed), []
    for number in range(count):
        if latest and chance.random() < 0.25:
            specimen = len(latest) - chance.randint(1, min(len(latest), chance.choice((5, 2000))))
            latest[specimen] = chance.choice([x for x in PANELS if x != latest[specimen]])
            yield Planned(number, specimen, latest[specimen], "C")
        else:
            latest.append(chance.choice(list(PANELS)))
            yield Planned(number, len(latest) - 1, latest[-1], "F")


class Traffic:
    """Each analyser repeats a message until it has an AA, at any node that will take it."""

    def __init__(self, count, ports, seed):
        self.planned, self.ports = list(plan(count, seed)), ports
        self.allowed = 0  # how far into the plan they may go
        self.acknowledged, self.stopped = [], False
        self.lanes = ANALYSERS * len(ports)
        self.threads = [threading.Thread(target=self.run, args=(n,)) for n in range(self.lanes)]
        for thread in self.threads:
            thread.start()

    def run(self, analyser):
        own = [item for item in reversed(self.planned) if item.specimen % self.lanes == analyser]
        chance = random.Random(analyser)
        while own and not self.stopped:
            if own[-1].number < self.allowed:
                with suppress(OSError), closing(Analyser(chance.choice(self.ports))) as link:
                    link.link.settimeout(10)
                    for _ in range(50):  # then another node, which may get this one's corrections
                        if not own or own[-1].number >= self.allowed:
                            break
                        if link.send(own[-1].message).code == "AA":
                            self.acknowledged.append(own.pop().number)
                    continue
            time.sleep(0.02)

    def close(self):
        self.stopped = True
        for thread in self.threads:
            thread.join()

    def findings(self, ledger, late=False):
        """Whatever the LIS has that it should not, or lacks."""
        sent = defaultdict(list)
        for item in self.planned:
            sent[f"S{item.specimen}"].append(item.label)
        found = [f"{specimen} was never sent" for specimen in ledger.entries.keys() - sent.keys()]
        for specimen, labels in sent.items():
            entries = ledger.entries.get(specimen, [])
            if problem := judge(labels, entries, late):
                found.append(f"{specimen} {problem}: sent {labels}, and the LIS has {entries}")
        return found


def judge(labels, entries, late=False):
    """A value may be skipped only if it was corrected before it had been classified.

    `late` allows for a node that thaws with a report in its hand, which it then makes good.
    """
    reports = list(dict.fromkeys(entries) if late else (e for e, _ in itertools.groupby(entries)))
    remaining = iter(labels)
    if not entries or entries[-1].label != labels[-1]:
        return "does not end at its latest value"
    if len({report.control_id for report in reports}) < len(reports):
        return "had a report again, changed or after its correction"
    if any(one.label == other.label for one, other in itertools.pairwise(reports)):
        return "had a repeat under a new control id"
    if not all(report.label in remaining for report in reports):
        return "had its values out of order"
    if [report.status for report in reports] != ["F", *"C" * (len(reports) - 1)]:
        return "did not have one final result and then corrections"
    return None
