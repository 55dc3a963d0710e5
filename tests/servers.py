"""Private database servers on loopback, run from the system's own programs."""

import getpass
import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import eventually, free_port


class PostgreSQL:
    def __init__(self):
        packaged = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if not (found := packaged or shutil.which("initdb")):
            pytest.skip("needs PostgreSQL's server programs")
        self.programs = Path(found).resolve().parent
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self.folder = Path(tempfile.mkdtemp(prefix="lisbridge-pg-"))
        if self.user:
            shutil.chown(self.folder, self.user)
        self.port = free_port()
        self.names = (f"lab{n}" for n in itertools.count())
        self.run("initdb", "-D", "data", "-U", "lab", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        subprocess.run(
            command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self.run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self):
        """As a crash would: the next start has to recover."""
        self.run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def new_database(self):
        name = next(self.names)
        self.run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "lab", name)
        return f"postgresql+psycopg://lab@127.0.0.1:{self.port}/{name}"

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)


class MariaDB:
    def __init__(self):
        self.program = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
        if not self.program:
            pytest.skip("needs MariaDB's server programs")
        self.folder = Path(tempfile.mkdtemp(prefix="lisbridge-maria-"))
        self.port = free_port()
        self.names = (f"lab{n}" for n in itertools.count())
        self.options = [
            "--no-defaults",
            f"--datadir={self.folder / 'data'}",
            f"--user={getpass.getuser()}",
            "--innodb-log-file-size=16M",
        ]
        install = ["mariadb-install-db", *self.options, "--auth-root-authentication-method=normal"]
        subprocess.run([*install, "--skip-test-db"], check=True, capture_output=True)
        self.start()

    def start(self):
        address = ["--bind-address=127.0.0.1", f"--port={self.port}"]
        files = [f"--socket={self.folder / 'socket'}", f"--log-error={self.folder / 'log'}"]
        self.process = subprocess.Popen(
            [self.program, *self.options, *address, *files, "--character-set-server=utf8mb4"],
            stderr=subprocess.DEVNULL,
        )
        eventually(lambda: self.execute("DO 0") or self.process.poll() is not None)
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def execute(self, statement):
        import pymysql

        with (
            suppress(pymysql.OperationalError),
            pymysql.connect(host="127.0.0.1", port=self.port, user="root") as connection,
        ):
            connection.query(statement)
            return True
        return False

    def stop(self):
        """As a crash would: the next start has to recover."""
        self.process.kill()
        self.process.wait()

    def new_database(self):
        name = next(self.names)
        assert self.execute(f"CREATE DATABASE {name}")
        return f"mariadb+pymysql://root@127.0.0.1:{self.port}/{name}"

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)
