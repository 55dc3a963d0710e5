"""Several machines on one PostgreSQL database."""

from collections.abc import Iterator
from contextlib import contextmanager

from lisbridge.pipeline.lab import Lab


@contextmanager
def membership(lab: Lab) -> Iterator[None]:
    """`serve` runs inside this."""
    yield
