"""Which cases need a new call. A repeat is no news, and nor is a change of model or YAML."""

from collections.abc import Sequence

from msgspec.structs import replace

from lisbridge.assay.measure import Panel
from lisbridge.pipeline.assemble import Assembler, Assembly
from lisbridge.pipeline.history import History, distinct
from lisbridge.pipeline.lab import Lab
from lisbridge.pipeline.orders import standing_orders
from lisbridge.settings.sections import AssaySettings
from lisbridge.store import cases, former, provenance
from lisbridge.store.bodies import CaseRow, CaseState
from lisbridge.store.cases import StoredCall
from lisbridge.store.transaction import Reader

CALLED = (CaseState.HELD, CaseState.RELEASED)
ASSEMBLY_KEYS = ("plugin", "model", "release", "when", "orders", "gather", "patience")


class Hindsight:
    """Assembles a case as its call was assembled, so that a correction is noticed whatever has
    since become of the assay's sources, orders and model. Today's sources count as well."""

    def __init__(self, sources: Sequence[str]) -> None:
        self.sources = sources
        self.assemblers: dict[tuple[int, int], Assembler] = {}

    def assembler(self, tx: Reader, setup_id: int, configuration_id: int) -> Assembler:
        if (key := (setup_id, configuration_id)) not in self.assemblers:
            setup = provenance.setup(tx, setup_id)
            then = provenance.configuration(tx, configuration_id)["assays"][setup.assay]
            sources = [*then["sources"], *self.sources]
            settings = AssaySettings(
                sources=sources, **{name: then[name] for name in ASSEMBLY_KEYS}
            )
            self.assemblers[key] = Assembler(setup.assay, settings, Panel(setup.inputs))
        return self.assemblers[key]

    def change(
        self, tx: Reader, call: StoredCall, past: History, seen: int, now: int
    ) -> Assembly | None:
        """The case as it stands, if what the call rested on has changed since `seen`."""
        assembler = self.assembler(tx, call.setup_id, call.configuration_id)
        old, new = assembler.assemble(past.until(seen), now), assembler.assemble(past, now)
        return new if old.substance != new.substance else None


class News:
    def __init__(self, lab: Lab, assembler: Assembler) -> None:
        self.assembler = assembler
        self.when = assembler.settings.when
        self.earlier_assays = lab.configuration.lineage(assembler.name)[:-1]
        self.hindsight = Hindsight(assembler.settings.sources)
        with lab.database.read() as view:
            self.since = former.setup_ids(view, assembler.name)[0]

    def among(
        self, tx: Reader, histories: dict[int, History], rows: dict[int, CaseRow], now: int
    ) -> tuple[list[Assembly], dict[int, CaseRow]]:
        """The cases that have changed, and the cases of the assay that they depend on."""
        premises = cases.of_episodes(tx, self.when.assay, list(histories)) if self.when else {}
        # A premise that has news of its own to take in will hand the case on afterwards.
        behind = {e for e, premise in premises.items() if premise.seen < histories[e].latest}
        if behind:
            behind &= cases.pending_episodes(tx, self.earlier_assays)
        calls = cases.fetch_calls(tx, [row.call_id for row in rows.values() if row.call_id])
        found = []
        for episode, past in histories.items():
            if episode in behind:
                continue
            new, row = self.assembler.assemble(past, now), rows.get(episode)
            if self.when:
                new = self.on_premise(new, premises.get(episode))
            if episode < self.since and not (new.asked or (row and row.report_id)):
                # Under a former name, the assay may have reported on it.
                new = new.doubted("The specimen came before this assay was configured.")
            if not row:
                found += [new] * new.relevant
                continue
            call = calls.get(row.call_id or 0)
            if call and row.report_id:
                new = readdressed(new, call, past)
            if not call or row.state not in CALLED:
                found += [new] * ((row.state, row.note, row.due) != (new.state, new.note, new.due))
            elif change := self.hindsight.change(tx, call, past, row.seen, now):
                found.append(new.doubted(*change.doubts))
            elif misdirected(new, call, row) or self.undermined(row, premises.get(episode)):
                found.append(new)
        return found, premises

    def on_premise(self, new: Assembly, premise: CaseRow | None) -> Assembly:
        if not self.when or new.state not in (None, CaseState.WAITING):
            return new
        never = premise and premise.state == CaseState.IDLE and not self.assembler.settings.orders
        if not (never or (premise and premise.state in CALLED)):
            return new.halted(CaseState.WAITING, f"a call from {self.when.assay}")
        if premise and premise.label == self.when.label:
            return new
        return new.halted(CaseState.IDLE, f"{self.when.assay} is not {self.when.label}")

    def undermined(self, row: CaseRow, premise: CaseRow | None) -> bool:
        """Whether the premise has another label now, or was taken back after our report."""
        if not (self.when and premise):
            return False
        if premise.state not in CALLED or premise.label != self.when.label:
            return True
        ours_is_out = row.state == CaseState.RELEASED and premise.state == CaseState.HELD
        return ours_is_out and (premise.call_id or 0) > (row.report_id or 0)


def readdressed(new: Assembly, reported: StoredCall, past: History) -> Assembly:
    """A correction goes to the order that had the result. Where it cannot, that is retracted."""
    old = reported.content
    if len(distinct([old.patient, new.patient])) > 1:
        new = new.doubted("The earlier result was reported for another patient.")
    if old.order and old.order != new.order:
        if old.order in standing_orders(past.standing()):
            return replace(new, order=old.order)
        if new.order:
            return new.doubted("The earlier result was reported against another order.")
    return new


def misdirected(new: Assembly, call: StoredCall, row: CaseRow) -> bool:
    """A call that is held takes on whatever is learnt. One that is out changes only if wrong."""
    old = call.content
    if row.state == CaseState.HELD:
        return not new.state and (old.patient, old.order) != (new.patient, new.order)
    other_order = old.order and new.order and old.order != new.order
    return bool(other_order) or len(distinct([old.patient, new.patient])) > 1
