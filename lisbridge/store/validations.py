"""The validations of a model, as the gate and the drift watch need them."""

from typing import Any, NamedTuple

import msgspec
from sqlalchemy import bindparam, select

from lisbridge.assay.criteria import Baseline, Validation
from lisbridge.store.tables import validations
from lisbridge.store.transaction import Reader


class Outcome(NamedTuple):
    id: int
    platform: str
    passed: int


class Conditions(msgspec.Struct):
    """The part of a `Validation` that is quick to decode."""

    options: dict[str, Any] = {}


columns = validations.c
OUTCOMES = (
    select(columns.id, columns.platform, columns.passed)
    .where(columns.model == bindparam("model"))
    .order_by(columns.id.desc())
)
BODY = select(columns.body).where(columns.id == bindparam("id"))


def newest_first(tx: Reader, digest: str) -> list[Outcome]:
    return [Outcome(*row) for row in tx.rows(OUTCOMES, model=digest)]


def options(tx: Reader, validation_id: int) -> dict[str, Any]:
    return msgspec.json.decode(tx.scalar(BODY, id=validation_id), type=Conditions).options


def baseline(tx: Reader, validation_id: int) -> Baseline | None:
    return msgspec.json.decode(tx.scalar(BODY, id=validation_id), type=Validation).baseline
