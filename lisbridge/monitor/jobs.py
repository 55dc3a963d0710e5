"""What `serve` runs on timers to watch the lab."""

from collections.abc import Callable

from lisbridge.pipeline.lab import Lab


def jobs(lab: Lab) -> dict[str, tuple[Callable[[], bool], float]]:
    """By name: a step, which says True if it has more to do at once, and its period in seconds."""
    return {}
