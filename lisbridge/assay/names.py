"""One key for every spelling of an analyte's name."""


def key(code: str) -> str:
    return code.strip().casefold()
