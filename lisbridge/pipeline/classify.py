"""Stage 4: one assay's cases with news are assembled, and its plugin makes their calls."""

from typing import NamedTuple

from lisbridge import clock
from lisbridge.assay import Assay, Call, Case
from lisbridge.assay.measure import Panel
from lisbridge.assay.run import fill
from lisbridge.pipeline import history
from lisbridge.pipeline.assemble import Assembler, Assembly
from lisbridge.pipeline.lab import Lab, setup_of
from lisbridge.pipeline.release import Gate, Releaser
from lisbridge.pipeline.worker import Worker
from lisbridge.settings.load import Entry
from lisbridge.store import cases, provenance
from lisbridge.store.bodies import CaseRow, CaseState, Classification, Release
from lisbridge.store.tables import calls, pending
from lisbridge.store.tables import cases as case_table
from lisbridge.store.transaction import Overtaken, Writer, to_json

BATCH = 500
CALLED = (CaseState.HELD, CaseState.RELEASED)


class Runner(NamedTuple):
    """A model in service, live or in shadow."""

    setup_id: int
    assembler: Assembler
    worker: Worker

    def calls(self, assemblies: list[Assembly]) -> list[Call]:
        return fill([assembly.case for assembly in assemblies], self.worker.classify)


class Classify:
    def __init__(self, lab: Lab, entry: Entry, configuration_id: int) -> None:
        self.lab = lab
        self.entry = entry
        self.configuration_id = configuration_id
        self.live = self.runner(entry.assay)
        self.shadow = self.runner(entry.shadow) if entry.shadow else None

    def runner(self, assay: Assay) -> Runner:
        name, settings = self.entry.name, self.entry.settings
        with self.lab.database.write() as tx:
            setup_id = provenance.keep_setup(tx, setup_of(name, assay), assay.model)
        worker = Worker(assay, settings.time_limit.total_seconds())
        return Runner(setup_id, Assembler(name, settings, Panel(assay.inputs())), worker)

    def close(self) -> None:
        for runner in filter(None, (self.live, self.shadow)):
            runner.worker.close()

    def step(self) -> bool:
        name, when, now = self.entry.name, self.entry.settings.when, clock.now()
        most = min(runner.worker.portion(BATCH) for runner in (self.live, self.shadow) if runner)
        with self.lab.database.read() as view:
            if not (notices := cases.next_pending(view, name, most)):
                return False
            histories = {
                h.episode: h for h in history.load(view, self.entry.settings, notices.values())
            }
            before = cases.of_episodes(view, name, list(histories))
            premises = cases.of_episodes(view, when.assay, list(histories)) if when else {}
        news = [
            assembly
            for episode, past in histories.items()
            if (assembly := self.news(past, before.get(episode), premises.get(episode), now))
        ]
        answers = self.live.calls(news)
        shadows = self.in_shadow([histories[a.episode] for a in news if a.state is None], now)

        with self.lab.database.write() as tx:
            cases.mark_done(tx, list(notices))
            rows = cases.of_episodes(tx, name, [assembly.episode for assembly in news])
            if any(
                row.call_id != getattr(before.get(e), "call_id", None) for e, row in rows.items()
            ):
                raise Overtaken
            gate, releaser = Gate(tx, self.entry, premises), Releaser(tx, self.entry, rows.values())
            for assembly, call in zip(news, answers, strict=True):
                row = self.conclude(tx, gate, releaser, assembly, call, rows.get(assembly.episode))
                if assembly.episode in shadows:
                    self.record_shadow(tx, row, *shadows[assembly.episode])
            for dependant in self.lab.configuration.dependants(name):
                for episode in histories:
                    tx.add(pending, dependant, episode)
        return True

    def news(
        self, past: history.History, row: CaseRow | None, premise: CaseRow | None, now: int
    ) -> Assembly | None:
        """The case as it now stands, or None if nothing that matters has changed."""
        new = self.live.assembler.assemble(past, now)
        if not (row or new.relevant):
            return None
        when = self.entry.settings.when
        if when and new.state in (None, CaseState.WAITING):
            if not premise or premise.state not in CALLED:
                new = new.halted(CaseState.WAITING, f"a call from {when.assay}")
            elif premise.label != when.label:
                new = new.halted(CaseState.IDLE, f"{when.assay} is not {when.label}")
        if row and row.state in CALLED:
            # Both sides are assembled under today's configuration, so changing it is no news.
            old = self.live.assembler.assemble(past.until(row.seen), now)
            named = row.state == CaseState.HELD and (old.patient, old.order) != (
                new.patient,
                new.order,
            )
            return new if named or old.substance != new.substance else None
        unchanged = row and (row.state, row.note, row.due) == (new.state, new.note, new.due)
        return None if unchanged else new

    def conclude(
        self,
        tx: Writer,
        gate: Gate,
        releaser: Releaser,
        new: Assembly,
        call: Call,
        old: CaseRow | None,
    ) -> CaseRow:
        name, patient = self.entry.name, new.patient.id if new.patient else None
        holds = () if new.state else gate.holds(new, call, releaser.overruled(old))
        state = new.state or (CaseState.HELD if holds else CaseState.RELEASED)
        call_id, report_id = (old.call_id, old.report_id) if old else (None, None)
        if not new.state or state is CaseState.STOPPED or (old and old.state in CALLED):
            call_id = self.record(tx, self.live, new, call, holds, supersedes=call_id)
        else:
            tx.log(state.value, new.specimen, patient, name, note=new.note)
        row = CaseRow(
            episode=new.episode,
            assay=name,
            specimen=new.specimen,
            patient=patient,
            state=state.value,
            note=new.note or " ".join(holds),
            label=call.label,
            call_id=call_id,
            report_id=report_id,
            seen=new.seen,
            changed=tx.at,
            due=new.due,
        )
        if state is CaseState.RELEASED:
            row = releaser.send(row, Release())
        elif report_id:
            row = releaser.retract(row)
        tx.add(case_table, *row)
        return row

    def in_shadow(
        self, histories: list[history.History], now: int
    ) -> dict[int, tuple[Assembly, Call]]:
        if not self.shadow:
            return {}
        assemblies = [self.shadow.assembler.assemble(past, now) for past in histories]
        pairs = zip(assemblies, self.shadow.calls(assemblies), strict=True)
        return {assembly.episode: (assembly, call) for assembly, call in pairs}

    def record_shadow(self, tx: Writer, live: CaseRow, assembly: Assembly, call: Call) -> None:
        if self.shadow:
            self.record(tx, self.shadow, assembly, call, shadow_of=live.call_id)

    def record(
        self,
        tx: Writer,
        runner: Runner,
        assembly: Assembly,
        call: Call,
        holds: tuple[str, ...] = (),
        supersedes: int | None = None,
        shadow_of: int | None = None,
    ) -> int:
        a, name = assembly, self.entry.name
        case = a.case if isinstance(a.case, Case) else None
        origins = tuple(stored.id for stored in a.origins)
        body = Classification(
            call, case, origins, a.seen, a.platforms, a.patient, a.order, a.collected, holds
        )
        made_by = (runner.setup_id, self.configuration_id, shadow_of, supersedes)
        values = (name, a.episode, a.specimen, *made_by, call.label, to_json(body))
        kind = "shadowed" if shadow_of else "classified"
        return tx.record(kind, calls, values, a.specimen, a.patient.id if a.patient else None, name)


def wake_overdue(lab: Lab) -> bool:
    """Queues the cases that have waited long enough for inputs that they can do without."""
    with lab.database.read() as view:
        overdue = [row for row in cases.overdue(view, clock.now()) if row.assay in lab.assays]
    if overdue:
        with lab.database.write() as tx:
            for row in overdue:
                tx.add(pending, row.assay, row.episode)
    return False
