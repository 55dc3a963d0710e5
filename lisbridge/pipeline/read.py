"""Stage 2: each message becomes result sets, and each of those joins its specimen's episode."""

from collections import defaultdict
from collections.abc import Sequence

from lisbridge import clock
from lisbridge.errors import LisbridgeError, Unreadable
from lisbridge.formats.reading import Format
from lisbridge.pipeline.lab import Lab
from lisbridge.pipeline.receive import set_aside
from lisbridge.records import ResultSet, Status
from lisbridge.settings.sections import SourceSettings
from lisbridge.store import inbox
from lisbridge.store.bodies import Role
from lisbridge.store.inbox import Message, Use
from lisbridge.store.tables import pending, result_sets
from lisbridge.store.transaction import Writer

BATCH = 500
BATCH_BYTES = 4 << 20
BATCH_VALUES = 200_000
LONGEST_ID = 200


class Read:
    def __init__(self, lab: Lab, configuration_id: int) -> None:
        self.lab = lab
        self.configuration_id = configuration_id
        self.formats = lab.configuration.formats
        self.window = clock.span(lab.settings.reuse_window)
        self.controlled = [assay for assay in lab.settings.assays.values() if assay.qc]
        # News goes to the first assay of a lineage, which hands it on once it has its own call.
        self.first = {name: lab.configuration.lineage(name)[0] for name in lab.assays}

    def step(self, only: Sequence[str] | None = None) -> bool:
        """With `only`, messages from any other source are left for a node that knows it."""
        with self.lab.database.read() as view:
            batch = inbox.next_unread(view, BATCH, BATCH_BYTES, only)
            earlier = inbox.sets_of_messages(view, [message.id for message in batch])
        if not batch:
            return False
        sources = self.lab.settings.sources
        outcomes = self.outcomes(batch)
        for old in earlier:
            # Read again, a message may no longer speak of a specimen. An empty set says so.
            new = outcomes.get(old.message_id)
            if isinstance(new, list) and all(s.specimen != old.content.specimen for s in new):
                new.append(ResultSet(old.content.specimen, []))
        read = [(m, s) for m in batch if isinstance(sets := outcomes.get(m.id), list) for s in sets]
        bodies = [inbox.encode_set(result_set) for _, result_set in read]

        with self.lab.database.write() as tx:
            inbox.mark_read(tx, list(outcomes))
            uses: dict[tuple[str, str], list[Use]] = defaultdict(list)
            for use in inbox.uses(tx, list({s.specimen for _, s in read})):
                uses[use.namespace, use.specimen].append(use)
            for (message, result_set), body in zip(read, bodies, strict=True):
                namespace = sources[message.source].namespace
                self.store(tx, message, result_set, body, uses[namespace, result_set.specimen])
            for message_id, outcome in outcomes.items():
                if isinstance(outcome, str):
                    set_aside(tx, message_id, outcome)
        return True

    def outcomes(self, batch: list[Message]) -> dict[int, list[ResultSet] | str]:
        """Of the batch's first messages. Compressed files hold more than their size tells."""
        found: dict[int, list[ResultSet] | str] = {}
        room = BATCH_VALUES
        for message in batch:
            source = self.lab.settings.sources.get(message.source)
            sets = found[message.id] = read_message(message, source, self.formats)
            room -= 0 if isinstance(sets, str) else sum(1 + len(s.observations) for s in sets)
            if room < 0:
                break
        return found

    def store(
        self, tx: Writer, message: Message, content: ResultSet, body: bytes, uses: list[Use]
    ) -> None:
        source = self.lab.settings.sources[message.source]
        specimen, patient = content.specimen, content.patient.id if content.patient else None
        collected = clock.instant(content.collected) if content.collected else None
        role = self.role(content)
        episode = None
        if role is Role.PATIENT:
            use = Use(source.namespace, specimen, tx.next_id, message.at, collected, patient)
            if known := uses and episode_of(use, content, uses, self.window):
                use = use._replace(episode=known)
            uses.append(use)
            episode = use.episode
            for assay in self.interested(message.source, bool(known), content):
                tx.add(pending, assay, episode)
        origin = (message.id, self.configuration_id, message.source, source.platform)
        values = (
            *origin,
            source.namespace,
            specimen,
            patient,
            role.value,
            episode,
            collected,
            body,
        )
        tx.record("read", result_sets, values, specimen, patient)

    def role(self, content: ResultSet) -> Role:
        if content.ignored:
            return Role.IGNORED
        named = any(assay.names_control(content.specimen) for assay in self.controlled)
        return Role.CONTROL if content.control or named else Role.PATIENT

    def interested(self, source: str, known: bool, content: ResultSet) -> set[str]:
        """Values count only from an assay's own sources, but identity and orders from any."""
        return {
            self.first[name]
            for name, assay in self.lab.settings.assays.items()
            if known or source in assay.sources or (assay.orders and content.orders)
        }


def read_message(
    message: Message, source: SourceSettings | None, formats: Sequence[Format]
) -> list[ResultSet] | str:
    """The message's result sets, or why it cannot be read."""
    if source is None:
        return f"The source '{message.source}' is not in the configuration."
    try:
        sets = source.read(message.body, message.name, formats)
        for result_set in sets:
            check_id("specimen", result_set.specimen)
            if result_set.patient:
                check_id("patient", result_set.patient.id)
    except (LisbridgeError, OSError) as error:
        return str(error)
    except Exception as error:  # a reader's fault must not stop the messages behind this one
        return f"The reader failed with {error!r}."
    return sets


def check_id(kind: str, text: str) -> None:
    if not (text and text.isprintable() and len(text) <= LONGEST_ID):
        raise Unreadable(f"{text[:40]!r} is no {kind} id: one has 1 to {LONGEST_ID} characters.")


def episode_of(new: Use, content: ResultSet, uses: list[Use], window: int) -> int | None:
    """The earlier use of this specimen id that is the same specimen, if there is one.

    Collection times decide where both have one. Otherwise arrival does, but a correction for the
    same patient may come at any time.
    """
    amends = any(o.status in (Status.CORRECTED, Status.WITHDRAWN) for o in content.observations)
    for episode in sorted({use.episode for use in uses}, reverse=True):
        own = [use for use in uses if use.episode == episode]
        collected = [use.collected for use in own if use.collected]
        if collected and new.collected:
            if abs(new.collected - min(collected)) <= window:
                return episode
        elif abs(new.at - min(use.at for use in own)) <= window or (
            amends and new.patient and any(use.patient == new.patient for use in own)
        ):
            return episode
    return None
