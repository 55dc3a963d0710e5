"""Each way in, through `serve` to an MLLP sink, on both databases and at two sizes."""

import secrets
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import httpx

from benchmarks.labs import CODES, message, new_lab, serving, values
from benchmarks.load import Load
from benchmarks.yardstick import fresh, numbers
from lisbridge.demo.lis import Analyser
from tests.servers import PostgreSQL
from tests.support import free_port

TOKEN = secrets.token_hex(16)


def astm(port: int, specimens: Iterable[int]) -> None:
    with closing(Analyser(port)) as analyser:
        for number in specimens:
            records = ["H|\\^&|||ARRAY|||||||P", f"P|1|P{number}", f"O|1|S{number}"]
            pairs = enumerate(zip(CODES, values(number), strict=True), 1)
            records += [f"R|{n}|^^^{code}|{value}|||||F" for n, (code, value) in pairs]
            analyser.send_astm("\r".join([*records, "L|1|N", ""]).encode())


def http(port: int, specimens: Iterable[int]) -> None:
    with httpx.Client(headers={"authorization": f"Bearer {TOKEN}"}, trust_env=False) as client:
        for number in specimens:
            client.post(f"http://127.0.0.1:{port}/", content=message(number)).raise_for_status()


def files(inbox: Path, specimens: Iterable[int]) -> None:
    for number in specimens:
        (inbox / f"{number}.hl7").write_bytes(message(number))


def table(inbox: Path, specimens: Iterable[int]) -> None:
    rows = [",".join([f"S{number}", *values(number)[:10]]) for number in specimens]
    (inbox / "table.csv").write_text("\n".join([",".join(["specimen", *CODES[:10]]), *rows]))


def rate(load: Load, send: Callable[[Iterable[int]], None], count: int) -> float:
    load.arrivals.clear()
    with ThreadPoolExecutor() as pool:
        began = time.perf_counter()
        sending = pool.submit(send, list(islice(numbers, count)))
        load.wait_for(count)
        sending.result()
    return count / (time.perf_counter() - began)


def on(name: str, database: str) -> list[tuple[str, str, str]]:
    mllp_port, astm_port, http_port = (free_port() for _ in range(3))
    kinds = {
        "arrays": {"type": "mllp", "port": mllp_port},
        "astm": {"type": "astm", "port": astm_port},
        "http": {"type": "http", "port": http_port, "token": TOKEN},
        "folder": {"type": "folder", "path": "inbox", "every": "50ms", "settle": "50ms"},
    }
    sources = {key: kind | {"platform": "a", "scale": "linear"} for key, kind in kinds.items()}
    with (
        closing(Load()) as load,
        new_lab(load.port, database=database, sources=sources) as (path, _),
        serving(path),
    ):
        inbox = path.with_name("inbox")
        load.flood(mllp_port, fresh(2000), 8)
        ways: dict[str, tuple[Callable[[int], float], int]] = {
            "MLLP, 8 connections": (lambda n: load.flood(mllp_port, fresh(n), 8), 1000),
            "MLLP, 1 connection": (lambda n: load.flood(mllp_port, fresh(n), 1), 500),
            "ASTM, 1 connection": (partial(rate, load, partial(astm, astm_port)), 100),
            "HTTP, 1 connection": (partial(rate, load, partial(http, http_port)), 200),
            "a folder of HL7 files": (partial(rate, load, partial(files, inbox)), 1000),
            "a folder with one table": (partial(rate, load, partial(table, inbox)), 10_000),
        }
        return [
            (
                f"{name}, {way}: results a second for {few:,}; {10 * few:,}",
                f"{run(few):,.0f}; {run(10 * few):,.0f}",
                "no fall",
            )
            for way, (run, few) in ways.items()
        ]


def measure() -> list[tuple[str, str, str]]:
    with closing(PostgreSQL()) as server:
        return on("SQLite", "sqlite:///lisbridge.db") + on("PostgreSQL", server.new_database())
