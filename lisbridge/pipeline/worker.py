"""Runs a plugin in a process of its own, so that a hang or a crash costs only the case at fault."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from msgspec import msgpack

from lisbridge.assay import Assay, Call, Case, Model, run
from lisbridge.assay.measure import no_call
from lisbridge.assay.registry import find_assay
from lisbridge.errors import LisbridgeError

START_SECONDS = 60


class Lost(Exception):
    """The worker gave no answer."""


class Worker:
    def __init__(self, assay: Assay, seconds: float) -> None:
        self.arguments = (assay.name, assay.model.encoded, assay.options.model_dump())
        self.seconds = seconds
        self.running: tuple[BaseProcess, Connection] | None = None

    def classify(self, cases: Sequence[Case]) -> list[Call]:
        try:
            return self.ask(cases)
        except Lost:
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
            problem = f"the plugin gave no answer within {self.seconds:g} s"
        except (EOFError, OSError):
            problem = "the plugin's process died"
        self.close()
        raise Lost(problem)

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
        try:
            pipe.send(self.arguments)
            if pipe.poll(START_SECONDS) and pipe.recv():
                return pipe
        except (EOFError, OSError):
            pass
        self.close()
        raise LisbridgeError(f"The worker process of {self.arguments[0]} did not start.")

    def close(self) -> None:
        running, self.running = self.running, None
        if running:
            running[0].kill()
            running[0].join()


def serve(pipe: Connection) -> None:
    # The service decides when its workers end, and they never outlive it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with, args=(multiprocessing.parent_process(),), daemon=True).start()
    try:
        plugin, model, options = pipe.recv()
        assay = find_assay(plugin).bind(Model.decode(model), options)
        pipe.send(True)
        while True:
            cases = msgpack.decode(pipe.recv_bytes(), type=list[Case])
            pipe.send_bytes(msgpack.encode(run.classify(assay, cases)))
    except (EOFError, BrokenPipeError):
        return


def end_with(parent: Any) -> None:
    parent.join()
    os._exit(0)
