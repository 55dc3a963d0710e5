"""The console's own process."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

import uvicorn

from lisbridge.errors import LisbridgeError
from lisbridge.pipeline.worker import end_with
from lisbridge.web.app import create_app, warm
from lisbridge.web.server import LISTENING

log = logging.getLogger(__name__)


class ToService(logging.Handler):
    """The service writes the log. An error's own words stay out: they might quote a message."""

    def __init__(self, pipe: Connection) -> None:
        super().__init__()
        self.pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            self.pipe.send((record.levelno, record.getMessage().partition("\n")[0]))


def main(pipe: Connection, listener: socket.socket) -> None:
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=end_with, args=(multiprocessing.parent_process(),), daemon=True).start()
    logging.basicConfig(level=logging.WARNING, handlers=[ToService(pipe)])
    logging.getLogger("lisbridge").setLevel(logging.INFO)
    os.nice(5)  # on a busy machine, results come before pages
    try:
        lab = pipe.recv()
        settings = lab.settings.console
        tls = settings.tls and settings.tls.context()
        app = create_app(lab)
        warm(app)
    except LisbridgeError as error:
        log.error("%s", error)
        return
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # addresses hold specimen ids
        server_header=False,
        proxy_headers=settings.behind_proxy,
        forwarded_allow_ips=["127.0.0.1", "::1"],
        lifespan="off",
        ws="none",
    )
    config.load()
    config.ssl = tls
    gc.freeze()  # or now and then a page waits while the collector walks every module
    log.info(LISTENING)
    uvicorn.Server(config).run([listener])
