"""A plugin made by `lisbridge plugins new`, and installed outside the checkout."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import lisbridge


@dataclass(frozen=True)
class KitPlugin:
    name: str
    folder: Path  # what `plugins new` wrote
    env: dict[str, str]  # in which it is installed


@pytest.fixture(scope="session")
def kit_plugin(tmp_path_factory):
    """Its model `example` is made up: MARKER_A / MARKER_B > 2, both in mg/L, is `positive`."""
    home = tmp_path_factory.mktemp("kit")
    lisbridge("plugins", "new", "marker-ratio", cwd=home)
    install = "-m pip install --quiet --no-index --no-deps --no-build-isolation --target site"
    subprocess.run([sys.executable, *install.split(), "./marker-ratio"], cwd=home, check=True)
    return KitPlugin("marker-ratio", home / "marker-ratio", {"PYTHONPATH": str(home / "site")})
