"""What tests of every kind share."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public files in ../shared")


def lisbridge(*arguments, cwd=None, code=0, env=None, stdin=""):
    """Runs the real command, and returns what it printed on both streams."""
    done = subprocess.run(
        [sys.executable, "-m", "lisbridge", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout if "--json" in arguments and not code else done.stdout + done.stderr


def listing(*arguments, **keywords):
    return [json.loads(line) for line in lisbridge(*arguments, "--json", **keywords).splitlines()]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return outcome
