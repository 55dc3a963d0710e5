"""Errors that are a user's to mend. They are shown as their message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class LisbridgeError(Exception):
    """The message names the cause and, where there is one, the fix."""


class Unreadable(LisbridgeError):
    """A message or file cannot be read without guessing."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The likely fix for a name that is not among the choices."""
    names = sorted(choices)
    if close := get_close_matches(word, names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names[:20])}." if names else "There is none to choose from."
