"""The service's log: one JSON object a line on standard error, with no patient or specimen ids."""

import json
import logging
from datetime import UTC, datetime


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        if not record.name.startswith("lisbridge"):
            message = message.partition("\n")[0]  # asyncio goes on to quote objects and errors
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": message,
        }
        if record.exc_info and record.exc_info[0]:
            line["error"] = record.exc_info[0].__name__  # its own words might quote a message
        return json.dumps(line)


def start() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.raiseExceptions = False  # a full disk is no reason to print tracebacks
    logging.captureWarnings(True)
    logging.getLogger("lisbridge").setLevel(logging.INFO)
    # It warns of every tick that a long poll makes it skip.
    logging.getLogger("apscheduler.scheduler").setLevel(logging.ERROR)
