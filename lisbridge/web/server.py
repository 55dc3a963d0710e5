"""Runs the console beside the service."""

from collections.abc import Iterator
from contextlib import contextmanager

from lisbridge.pipeline.lab import Lab


@contextmanager
def console(lab: Lab) -> Iterator[None]:
    yield
