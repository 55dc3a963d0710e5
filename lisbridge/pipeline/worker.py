"""Runs a plugin in a process of its own, so that a hang or a crash costs only the case at fault."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from msgspec import DecodeError, msgpack

from lisbridge.assay import Assay, Call, Case, Model, run
from lisbridge.assay.measure import no_call
from lisbridge.assay.registry import find_assay
from lisbridge.errors import LisbridgeError

START_SECONDS = 60


class Lost(Exception):
    """The worker gave no answer."""


class Hung(Lost):
    """Its time ran out."""


class TooMany(Exception):
    """The batch was lost. Its cases are to be taken again, in the portions that the worker asks."""


class Worker:
    def __init__(self, assay: Assay, seconds: float) -> None:
        self.arguments = (assay.name, assay.model.encoded, assay.options.model_dump())
        self.version = assay.version
        self.seconds = seconds
        self.running: tuple[BaseProcess, Connection] | None = None
        self.offered = 1
        self.suspects = 0

    def portion(self, most: int) -> int:
        """How much to take off the queue next.

        After a lost batch it is one at a time, so that each call is stored as soon as it is made,
        however many of the others hang.
        """
        self.offered = 1 if self.suspects else most
        self.suspects = max(0, self.suspects - 1)
        return self.offered

    def classify(self, cases: Sequence[Case]) -> list[Call]:
        try:
            return self.ask(cases)
        except Lost as lost:
            if len(cases) == 1 and isinstance(lost, Hung):
                return [no_call([str(lost)])]
            if len(cases) > 1 and self.offered > 1:
                self.suspects = self.offered
                raise TooMany from lost
        # A second try even for a lone case: the process may have been killed while it was idle.
        return [self.alone(case) for case in cases]

    def alone(self, case: Case) -> Call:
        try:
            return self.ask([case])[0]
        except Lost as lost:
            return no_call([str(lost)])

    def ask(self, cases: Sequence[Case]) -> list[Call]:
        pipe = self.start()
        try:
            pipe.send_bytes(msgpack.encode(cases))
            if pipe.poll(self.seconds):
                return msgpack.decode(pipe.recv_bytes(), type=list[Call])
            lost: Lost = Hung(f"the plugin gave no answer within {self.seconds:g} s")
        except (EOFError, OSError, DecodeError):
            lost = Lost("the plugin's process died")
        self.close()
        raise lost

    def start(self) -> Connection:
        """A worker that cannot start is no fault of any case: they stay queued."""
        if self.running:
            return self.running[1]
        context = multiprocessing.get_context("spawn")
        pipe, far_end = context.Pipe()
        process = context.Process(target=serve, args=(far_end,), daemon=True)
        process.start()
        far_end.close()
        self.running = process, pipe
        problem = "did not start"
        with suppress(EOFError, OSError):
            pipe.send(self.arguments)
            if pipe.poll(START_SECONDS):
                if pipe.recv() == self.version:
                    return pipe
                problem = "found another version of the plugin installed. Restart the service"
        self.close()
        raise LisbridgeError(f"The worker process of {self.arguments[0]} {problem}.")

    def close(self) -> None:
        running, self.running = self.running, None
        if running:
            running[0].kill()
            running[0].join()


def serve(pipe: Connection) -> None:
    # The service decides when its workers end, and they never outlive it.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    end_with_parent()
    try:
        plugin, model, options = pipe.recv()
        assay = find_assay(plugin).bind(Model.decode(model), options)
        # What a plugin prints might be a patient's, and these streams are the service's log.
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        pipe.send(assay.version)
        while True:
            cases = msgpack.decode(pipe.recv_bytes(), type=list[Case])
            pipe.send_bytes(msgpack.encode(run.classify(assay, cases)))
    except (EOFError, BrokenPipeError):
        return


def end_with_parent() -> None:
    def watch(parent: Any) -> None:
        parent.join()
        os._exit(0)

    threading.Thread(target=watch, args=(multiprocessing.parent_process(),), daemon=True).start()
