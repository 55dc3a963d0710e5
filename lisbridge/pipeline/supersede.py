"""Which value of each input stands, after repeats, corrections, reruns and withdrawals."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from lisbridge.assay.measure import Panel
from lisbridge.pipeline.history import cancels
from lisbridge.records import Observation, State, Status
from lisbridge.store.bodies import StoredSet

FINAL = (Status.FINAL, Status.CORRECTED)
CAUTION = (Status.UNKNOWN, Status.PRELIMINARY, Status.CORRECTED, Status.FINAL)


class Standing(NamedTuple):
    replicates: list[Observation]  # none once it is withdrawn
    status: Status
    origin: StoredSet
    rerun: bool = False  # it replaced another value, and nothing said it was a correction


def standing_values(
    panel: Panel, sets: Iterable[StoredSet], excluded: Collection[tuple[str, str, str]]
) -> dict[str, Standing]:
    values: dict[str, Standing] = {}
    sent: list[StoredSet] = []
    for stored in sets:
        if any(is_retransmission(stored, earlier) for earlier in sent):
            continue
        sent.append(stored)
        observations = stored.content.observations
        if excluded:
            observations = [o for o in observations if (o.code, o.place, o.text) not in excluded]
        matched = panel.match(observations)
        for name, old in values.items():
            if name not in matched and order_withdrawn(old.origin, stored):
                values[name] = Standing([], Status.WITHDRAWN, stored)
        for name, replicates in matched.items():
            if new := statement(replicates, stored):
                values[name] = successor(values[name], new) if name in values else new
    return values


def is_retransmission(new: StoredSet, old: StoredSet) -> bool:
    """The very same message, by its own time stamp. Without one, A, B, A may mean A again."""
    if not new.content.stamp or new.content.stamp != old.content.stamp:
        return False
    # As it was sent, since the source's settings may have changed between the two.
    new_words, old_words = (
        [(o.sent_code or o.code, o.text, o.status) for o in stored.content.observations]
        for stored in (new, old)
    )
    return new_words == old_words and new.content.orders == old.content.orders


def order_withdrawn(old: StoredSet, new: StoredSet) -> bool:
    orders = [order for order in old.content.orders if not order.cancelled]
    return any(cancels(notice, order) for notice in new.content.orders for order in orders)


def statement(replicates: list[Observation], origin: StoredSet) -> Standing | None:
    """What one message says of one input. None if it only says that a value is to come."""
    if len(replicates) == 1 and replicates[0].status is Status.FINAL:
        return Standing(replicates, Status.FINAL, origin)
    live = [o for o in replicates if o.status is not Status.WITHDRAWN]
    if not live:
        return Standing([], Status.WITHDRAWN, origin)
    if all(o.state is State.MISSING and o.status is Status.PRELIMINARY for o in live):
        return None
    return Standing(live, min((o.status for o in live), key=CAUTION.index), origin)


def successor(old: Standing, new: Standing) -> Standing:
    settled = old.status in (*FINAL, Status.WITHDRAWN)
    order = chronology(old.origin, new.origin)
    if settled and new.status is Status.PRELIMINARY and order <= 0:
        return old
    if order < 0 and old.status in (Status.CORRECTED, Status.WITHDRAWN):
        return old  # the original, overtaken by its own correction
    if measured(old) == measured(new):
        confirms = new.status in FINAL and not settled
        return new._replace(rerun=old.rerun) if confirms else old
    if new.status in (Status.CORRECTED, Status.WITHDRAWN):
        return new
    return new._replace(rerun=settled or old.rerun or old.status is Status.UNKNOWN)


def chronology(old: StoredSet, new: StoredSet) -> int:
    """Negative if `new` was reported before `old`, and 0 where one clock does not tell."""
    before, after = old.content.reported, new.content.reported
    if before is None or after is None or old.source != new.source:
        return 0
    return (after > before) - (after < before)


def measured(value: Standing) -> object:
    numbers = [(o.text if o.value is None else repr(o.value), o.unit) for o in value.replicates]
    content = value.origin.content
    return sorted(numbers), content.scale, content.raw, content.failures
