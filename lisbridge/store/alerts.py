"""Open alerts. Each is raised once and cleared once, however often its cause is seen."""

from sqlalchemy import delete, select

from lisbridge.store.database import Database
from lisbridge.store.tables import alerts
from lisbridge.store.transaction import Reader


def is_open(tx: Reader, name: str) -> bool:
    return tx.first(select(alerts.c.name).where(alerts.c.name == name)) is not None


def set_alert(database: Database, name: str, text: str | None) -> None:
    """Raises the alert, or clears it if there is no text. The text must hold no ids."""
    with database.read() as view:
        if is_open(view, name) == bool(text):
            return
    with database.write() as tx:
        if text and not is_open(tx, name):
            tx.add(alerts, name, text, tx.at)
            tx.log("alert_raised", name=name, text=text)
        elif not text and tx.execute(delete(alerts).where(alerts.c.name == name)):
            tx.log("alert_cleared", name=name)
