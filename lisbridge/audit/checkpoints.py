"""Signed checkpoints of the chain, kept outside the database."""

from lisbridge.pipeline.lab import Lab

SECONDS = 5


def checkpoint(lab: Lab) -> None:
    """`serve` calls this on a timer and when it stops, and a command after it has written."""
