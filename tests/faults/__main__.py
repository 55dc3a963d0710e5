"""The long runs: `python -m tests.faults [sqlite] [postgresql] [freeze] [soak]`, or else all."""

import argparse
import shutil
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from lisbridge.demo.lis import Lis
from tests.bench import Bench
from tests.faults.storm import freezes, running, soak, storm
from tests.servers import PostgreSQL

RUNS = ("sqlite", "postgresql", "freeze", "soak")


def long_run(name, options):
    folder, began = Path(tempfile.mkdtemp(prefix=f"lisbridge-{name}-")), time.monotonic()
    print(f"{name}: in {folder}, which stays if the run fails", flush=True)
    with ExitStack() as stack:
        several = name in ("postgresql", "freeze")
        server = stack.enter_context(closing(PostgreSQL())) if several else None
        url = server.new_database() if server else "sqlite:///lisbridge.db"
        bench = Bench(folder, url, stack.enter_context(closing(Lis())))
        stack.callback(bench.restart)
        with running(bench, options.messages, 3 if server else 1, options.seed) as run:
            if name == "soak":
                figures = soak(run, options.minutes * 60)
            elif name == "freeze":
                figures = freezes(run, options.freezes, options.seed)
            else:
                crashes = options.kills // 10 if server else 0
                figures = storm(run, options.kills, server, crashes, options.seed)
        for what, figure in figures.items():
            print(f"  {what}: {figure}", flush=True)
        for check in ("verify", "replay"):
            print(f"  audit {check}: {bench.run('audit', check).strip()}", flush=True)
    print(f"  passed in {time.monotonic() - began:.0f} s")
    shutil.rmtree(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=RUNS, metavar="RUN")
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--freezes", type=int, default=10)
    parser.add_argument("--minutes", type=float, default=20, help="of the soak")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.runs) - set(RUNS):
        parser.error(f"no such run: {', '.join(unknown)}")
    for name in options.runs:
        long_run(name, options)
