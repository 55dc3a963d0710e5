"""`serve`: listeners on the event loop, pollers on timers, and a thread for each stage."""

import asyncio
import logging
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from importlib.metadata import version

from lisbridge.audit import checkpoints
from lisbridge.errors import LisbridgeError
from lisbridge.pipeline.lab import Lab, os_user
from lisbridge.pipeline.receive import GroupCommit
from lisbridge.service.nodes import membership
from lisbridge.service.reload import Signals, supervise
from lisbridge.service.stages import Stage, StageThread, pipeline
from lisbridge.service.timers import timers
from lisbridge.sources.base import Listener, Poller
from lisbridge.store.database import Unavailable
from lisbridge.web.server import console

log = logging.getLogger(__name__)

STOP_SECONDS = 15
LOCK_SECONDS = 3  # a command such as `ingest` holds the lock for a moment


def serve(lab: Lab) -> None:
    """Runs until SIGINT or SIGTERM. Work that is still queued then goes on at the next start."""
    supervise(lab, serve_once)


def serve_once(lab: Lab, signals: Signals) -> None:
    kinds = lab.configuration.registry.all("sources")
    sys.setswitchinterval(0.001)  # an ACK should not wait long for a busy stage
    with lab.database.sole_service(LOCK_SECONDS) as alone:
        if not alone:
            raise LisbridgeError(f"Another lisbridge is already running on {lab.database.file}.")
        sources = [kinds[s.type](name, s, lab.database) for name, s in lab.settings.sources.items()]
        asyncio.run(run(lab, sources, signals))


async def run(lab: Lab, sources: list[Listener | Poller], signals: Signals) -> None:
    async with AsyncExitStack() as stack:
        stages = stack.enter_context(pipeline(lab))
        stack.enter_context(on_record(lab))
        stack.enter_context(membership(lab))
        stack.enter_context(threads(lab, stages))
        stack.enter_context(timers(lab, [s for s in sources if isinstance(s, Poller)]))
        inbox = GroupCommit(lab.database)
        for listener in (s for s in sources if isinstance(s, Listener)):
            await listener.start(inbox)
            stack.push_async_callback(listener.stop)
        stack.enter_context(console(lab))
        log.info("ready")
        await signals.wait(lab)
    log.info("stopped")


@contextmanager
def on_record(lab: Lab) -> Iterator[None]:
    with lab.database.write(os_user()) as tx:
        tx.log("started", version=version("lisbridge"), host=socket.gethostname())
    try:
        yield
    finally:
        with suppress(Unavailable):
            with lab.database.write(os_user()) as tx:
                tx.log("stopped", host=socket.gethostname())
            checkpoints.checkpoint(lab)


@contextmanager
def threads(lab: Lab, stages: list[Stage]) -> Iterator[None]:
    stopping = threading.Event()
    running = [StageThread(lab.database, stage, stopping) for stage in stages]
    for thread in running:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        deadline = time.monotonic() + STOP_SECONDS
        for thread in running:
            thread.wake.set()
            thread.join(max(0.0, deadline - time.monotonic()))
