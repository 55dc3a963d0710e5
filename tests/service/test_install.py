"""The demo runs from a wheel, and from a git URL, outside the checkout."""

import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support import ROOT

LABELS = ("clear_cell", "papillary", "chromophobe", "oncocytoma", "high_risk", "tumor", "TP2a")


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files that git knows or would add, committed anew."""
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("needs git and a checkout")
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All", cwd=folder)
    return folder


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_demo_runs_from_an_install(repository, tmp_path, way):
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    # It borrows our dependencies. Their .pth files, and so the checkout, stay out of its reach.
    [packages] = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    offline = ("--no-deps", "--no-build-isolation", "--no-index")
    package = f"git+{repository.as_uri()}"
    if way == "wheel":
        run(sys.executable, "-m", "pip", "wheel", *offline, repository, cwd=tmp_path)
        [package] = tmp_path.glob("*.whl")
    run(python, "-m", "pip", "install", *offline, "--ignore-installed", package, cwd=tmp_path)
    where = run(
        python, "-c", "import lisbridge_renal; print(lisbridge_renal.__file__)", cwd=tmp_path
    )
    assert Path(where).is_relative_to(packages)

    printed = run(python.with_name("lisbridge"), "demo", "--once", cwd=tmp_path)
    received = [line.split()[3:] for line in printed.splitlines() if "the LIS receives" in line]
    assert {label for _, _, label, _ in received} == set(LABELS)
    assert {test for _, test, _, _ in received} == {
        "renal",
        "metastasis",
        "markers",
        "liquid",
        "glioma",
    }
    assert ["K-1003", "renal", "oncocytoma", "corrected"] in received
    assert all(word in printed for word in ("held", "waiting", "unreadable", "it verifies"))
