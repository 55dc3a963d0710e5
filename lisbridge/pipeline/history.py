"""All that is on record about a case, and whose specimen it is."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lisbridge.records import Order, Patient
from lisbridge.settings.sections import AssaySettings
from lisbridge.store import inbox
from lisbridge.store.bodies import StoredAmendment, StoredSet
from lisbridge.store.transaction import Reader


class History(NamedTuple):
    """For an assay that gathers specimens, it spans the patient's episodes."""

    episode: int  # the case's own: its specimen's, or its order's
    sets: list[StoredSet]
    amendments: list[StoredAmendment]

    @property
    def latest(self) -> int:
        return max([s.id for s in self.sets] + [a.id for a in self.amendments])

    def until(self, seen: int) -> "History":
        sets = [s for s in self.sets if s.id <= seen]
        return History(self.episode, sets, [a for a in self.amendments if a.id <= seen])

    def standing(self) -> list[StoredSet]:
        """In order of receipt, without earlier readings or what an admin ruled out."""
        sets = self.sets
        if len(sets) > 1:
            sets = sorted(sets, key=lambda s: (s.message_id, s.id))
            last_read = {(s.episode, s.message_id): s.at for s in sets}
            sets = [s for s in sets if s.at == last_read[s.episode, s.message_id]]
        for ruling in {a.episode: a for a in self.amendments if a.content.settle}.values():
            sets = [s for s in sets if not ruled_out(s, ruling)]
        return sets


def ruled_out(stored: StoredSet, ruling: StoredAmendment) -> bool:
    if stored.episode != ruling.episode or stored.id > ruling.id:
        return False
    return len(distinct([stored.content.patient, ruling.content.settle])) > 1


def load(tx: Reader, assay: AssaySettings, episodes: Iterable[int]) -> list[History]:
    """The history of each case that news of these episodes can touch."""
    own = of_episodes(tx, sorted(set(episodes)))
    return by_order(connected(tx, own), assay) if assay.gather else own


def connected(tx: Reader, new: list[History]) -> list[History]:
    """With all the same patients' episodes. One that has two patients leads on to both."""
    known: list[History] = []
    while new:
        known += new
        ids = {s.content.patient.id for history in new for s in history.sets if s.content.patient}
        others = inbox.episodes_of_patients(tx, list(ids)) - {history.episode for history in known}
        new = of_episodes(tx, list(others))
    return known


def by_order(episodes: list[History], assay: AssaySettings) -> list[History]:
    by_patient: dict[str | int, list[History]] = defaultdict(list)
    for history in sorted(episodes):
        named = {s.content.patient.id for s in history.sets if s.content.patient}
        for patient in named or [history.episode]:
            by_patient[patient].append(history)
    found: dict[int, History] = {}
    for histories in by_patient.values():
        for episode in ordering_episodes(histories, assay.orders):
            merged = [*histories, *([found[episode]] if episode in found else [])]
            found[episode] = History(
                episode,
                sorted({s.id: s for h in merged for s in h.sets}.values()),
                sorted({a.id: a for h in merged for a in h.amendments}.values()),
            )
    return list(found.values())


def of_episodes(tx: Reader, episodes: Sequence[int]) -> list[History]:
    histories = {episode: History(episode, [], []) for episode in episodes}
    for stored in inbox.sets_of_episodes(tx, episodes):
        histories[stored.episode].sets.append(stored)
    for amendment in inbox.amendments_of(tx, episodes):
        histories[amendment.episode].amendments.append(amendment)
    return list(histories.values())


def ordering_episodes(histories: list[History], codes: Sequence[str]) -> set[int]:
    """Where each order first appeared. One order may be repeated on several specimens."""
    first: dict[tuple[str, str | int], int] = {}
    for stored in sorted(s for history in histories for s in history.sets):
        authority = stored.content.patient.authority if stored.content.patient else ""
        for order in stored.content.orders:
            if has_code(order, codes):
                first.setdefault((authority, order.number or stored.episode), stored.episode)
    return set(first.values())


def has_code(order: Order, codes: Sequence[str]) -> bool:
    return order.code.casefold() in map(str.casefold, codes)


def cancels(notice: Order, order: Order) -> bool:
    numbers = {notice.placer, notice.filler} - {""}
    same_number = not numbers or not numbers.isdisjoint((order.placer, order.filler))
    return notice.cancelled and same_number and notice.code in ("", order.code)


def standing_orders(sets: Iterable[StoredSet]) -> list[Order]:
    orders: list[Order] = []
    for stored in sets:
        for order in stored.content.orders:
            if order.cancelled:
                orders = [earlier for earlier in orders if not cancels(order, earlier)]
            else:
                orders.append(order)
    return orders


def patients_of(sets: Iterable[StoredSet]) -> list[Patient]:
    return distinct([stored.content.patient for stored in sets])


def distinct(patients: Sequence[Patient | None]) -> list[Patient]:
    """One record for each person, the fullest and latest. An authority may be left unsaid."""
    known = [patient for patient in patients if patient]
    if len(known) < 2:
        return known
    with_authority = {patient.id for patient in known if patient.authority}
    known = [patient for patient in known if patient.authority or patient.id not in with_authority]
    known.sort(key=lambda patient: bool(patient.family))
    return list({(patient.id, patient.authority): patient for patient in known}.values())
