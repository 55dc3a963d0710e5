"""Runs the console beside the service, in a process of its own, so that no page delays an ACK."""

import logging
import multiprocessing
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait

from lisbridge.pipeline.lab import Lab
from lisbridge.store.alerts import set_alert
from lisbridge.store.database import Unavailable
from lisbridge.web.loaded import LoadedLab

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0
ALERT = "console"
LISTENING = "listening"


@contextmanager
def console(lab: Lab) -> Iterator[None]:
    if not lab.settings.console.enabled:
        set_alert(lab.database, ALERT, None)
        yield
        return
    stop, stopper = multiprocessing.Pipe(duplex=False)
    keeper = Keeper(lab, stop)
    keeper.start()
    try:
        yield
    finally:
        stopper.close()
        keeper.join()
        stop.close()


class Keeper(threading.Thread):
    """Starts the console, writes its log, and starts it again whenever it ends."""

    def __init__(self, lab: Lab, stop: Connection) -> None:
        super().__init__(name="console")
        self.lab = lab
        self.settings = lab.settings.console
        self.stop = stop  # readable once the service ends
        self.pause = FIRST_PAUSE
        self.problem: str | None = None

    def run(self) -> None:
        host, port = self.settings.host, self.settings.port
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        while True:
            try:
                with socket.create_server((host, port), family=family) as listener:
                    self.attend(listener)
                problem = "ended, and is being started again"
            except OSError as error:
                cause = str(error.strerror).partition(" (while")[0]
                problem = (
                    f"cannot listen on {host}:{port} ({cause}). Free it, or set `console.port`"
                )
            if self.stop.poll(FIRST_PAUSE):  # a signal to the whole group may reach the child first
                return
            self.report(
                f"The console on {socket.gethostname()} {problem}. Results are not affected."
            )
            if self.stop.poll(self.pause):
                return
            self.pause = min(2 * self.pause, LONGEST_PAUSE)

    def attend(self, listener: socket.socket) -> None:
        context = multiprocessing.get_context("spawn")
        pipe, far_end = context.Pipe()
        # No daemon: that could not start the worker of "Try it".
        process = context.Process(target=enter, args=(far_end, listener), daemon=False)
        process.start()
        far_end.close()
        try:
            with pipe, suppress(EOFError, ConnectionError):
                pipe.send(LoadedLab(self.lab))
                while self.stop not in wait([pipe, self.stop]):
                    self.hear(*pipe.recv())
        finally:
            process.kill()
            process.join()

    def hear(self, level: int, message: str) -> None:
        if message == LISTENING:
            self.pause = FIRST_PAUSE
            self.report(None)
            message = f"listening on {self.settings.url}"
        log.log(level, "console: %s", message)

    def report(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.warning(problem)
        self.problem = problem
        with suppress(Unavailable):
            set_alert(self.lab.database, ALERT, problem)


def enter(pipe: Connection, listener: socket.socket) -> None:
    from lisbridge.web.process import main  # only the child pays for FastAPI

    main(pipe, listener)
