"""Real `serve` processes that can be killed and started again, and a LIS that keeps accounts."""

import copy
import os
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import psutil
import yaml

from lisbridge.demo.lis import Analyser, accept
from tests.support import eventually

PATIENCE = 300


def reserve(port=0):
    """Keeps a port ours while its server is down. A bound socket that does not listen refuses."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", port))
    return holder


class Node:
    """The bench's configuration with a port of its own. Change `config` before `start`."""

    def __init__(self, bench, name="node", env=None):
        self.holder = reserve()
        self.port = self.holder.getsockname()[1]
        self.config = copy.deepcopy(bench.config)
        self.config["sources"]["arrays"]["port"] = self.port
        self.path, self.log_path = bench.folder / f"{name}.yaml", bench.folder / f"{name}.log"
        self.env = os.environ | (env or {})
        self.process = None

    def save(self):
        self.path.write_text(yaml.safe_dump(self.config, sort_keys=False))

    def start(self):
        self.save()
        command = [sys.executable, "-m", "lisbridge", "serve", "--config", self.path]
        with self.log_path.open("a") as log:
            self.offset = log.tell()
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.env)
        return self

    @property
    def log(self):
        """Since the last start."""
        with self.log_path.open() as log:
            log.seek(self.offset)
            return log.read()

    @property
    def alive(self):
        return self.process.poll() is None

    def ready(self):
        eventually(lambda: '"ready"' in self.log or not self.alive, PATIENCE)
        assert self.alive, self.log
        return self

    def send(self, message):
        """The acknowledgement's code, or None if there was none."""
        with suppress(OSError):
            analyser = Analyser(self.port)
            with analyser.link:
                return analyser.send(message).code
        return None

    @property
    def family(self):
        """The service and every process below it."""
        service = psutil.Process(self.process.pid)
        return [service, *service.children(recursive=True)]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log

    def close(self):
        if self.process:
            self.kill()
            assert "Traceback" not in self.log_path.read_text(), self.log_path.read_text()
        self.holder.close()


class Entry(NamedTuple):
    control_id: str
    label: str
    status: str
    body: int  # a hash


class Ledger:
    """A LIS's `answer`: what arrived for each specimen, in order."""

    def __init__(self):
        self.entries = defaultdict(list)

    def __call__(self, message):
        first = {line[:3]: line.split("|") for line in reversed(message.decode().split("\r"))}
        label, status = first["OBX"][5].partition("^")[0], first["OBX"][11]
        self.entries[first["SPM"][2]].append(Entry(first["MSH"][9], label, status, hash(message)))
        return accept(message)

    def latest(self, specimen):
        return self.entries[specimen][-1].label if specimen in self.entries else None
