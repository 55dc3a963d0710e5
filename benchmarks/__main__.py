"""Runs the named benchmarks, or all of them, and prints a Markdown table for each."""

import pkgutil
import sys
from importlib import import_module

import benchmarks


def main() -> None:
    names = [m.name for m in pkgutil.iter_modules(benchmarks.__path__) if m.name != "__main__"]
    for name in sys.argv[1:] or names:
        if name not in names:
            sys.exit(f"There is no benchmark '{name}'. Choose from: {', '.join(names)}.")
        if measure := getattr(import_module(f"benchmarks.{name}"), "measure", None):
            print(f"\n### {name}\n\n| What | Measured | Target |\n|---|---|---|", flush=True)
            for row in measure():
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
