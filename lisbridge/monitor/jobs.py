"""What `serve` runs on timers to watch the lab."""

from collections.abc import Callable

from lisbridge.monitor import drift, qc, traffic
from lisbridge.monitor.webhook import Webhook
from lisbridge.pipeline.lab import Lab


def jobs(lab: Lab) -> dict[str, tuple[Callable[[], bool], float]]:
    """By name: a step, which says True if it has more to do at once, and its period in seconds."""
    return {
        "watch on QC": (lambda: qc.watch(lab), 2),
        "watch on drift": (drift.Watch(lab).step, 2),
        "watch on traffic": (lambda: traffic.watch(lab), 2),
        "webhook": (Webhook(lab).step, 1),
    }
