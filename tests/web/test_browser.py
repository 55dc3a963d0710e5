"""A reviewer and a QA manager in Chromium, on the real service."""

import csv
import re
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from lisbridge.demo.lis import Analyser
from tests.bench import CLEAR_CELL, PAPILLARY, Sent, oru
from tests.support import eventually, free_port
from tests.web.visitors import PASSWORD, add_account

CHROMIUM = shutil.which("chromium")
PATIENCE = 60_000

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Debian's chromium on PATH")
expect.set_options(timeout=PATIENCE)


@pytest.fixture
def page(bench):
    """Fails on any script error or breach of the content security policy."""
    bench.config["console"] = {"port": free_port()}
    bench.config["assays"]["renal"]["release"] = "review"
    url, complaints = bench.lab.settings.console.url, []
    with bench.validate().serving(), sync_playwright() as playwright:
        flags = ["--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        page = browser.new_page(base_url=url, viewport={"width": 820, "height": 1100})
        page.set_default_timeout(PATIENCE)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda r: r.url.startswith(url) or complaints.append(r.url))
        eventually(lambda: "console: listening" in (bench.folder / "serve.log").read_text())
        yield page
        browser.close()
    assert not complaints


def log_in(bench, page, role):
    expect(page.get_by_label("User name")).to_be_focused()
    page.get_by_label("User name").fill(add_account(bench.lab, role))
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()


def arrive(page, heading):
    expect(page.get_by_role("heading", name=heading, exact=True)).to_be_visible()
    page.wait_for_load_state()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_call_is_reviewed_by_keyboard_reaches_the_lis_and_is_exported(bench, page):
    page.goto("/")
    log_in(bench, page, "reviewer")
    arrive(page, "Overview")
    with closing(Analyser(bench.port)) as analyser:
        analyser.send(oru("S1", CLEAR_CELL))
        analyser.send(oru("S2", PAPILLARY, patient="P2"))
    held = page.get_by_role("link", name="Held for review")
    expect(held.locator("b")).to_have_text("2")  # with no reload
    held.click()

    arrive(page, "Review queue")
    for key in ("j", "j", "k", "Enter"):
        page.keyboard.press(key)
    arrive(page, "Review S1")
    expect(page.get_by_text("threshold 9.86")).to_be_visible()
    assert not bench.sent
    page.keyboard.type(f"a{PASSWORD}\n")
    arrive(page, "Review S2")
    for text in ("oOnco", "By histology"):
        page.keyboard.type(text)
        page.keyboard.press("Tab")
    page.keyboard.type(f"{PASSWORD}\n")
    expect(page.get_by_text("Nothing is held for review")).to_be_visible()
    eventually(lambda: len(bench.sent) == 2)
    assert bench.sent == [Sent("S1", "clear_cell", "F"), Sent("S2", "oncocytoma", "F")]

    page.wait_for_load_state()
    page.keyboard.type("/S2\n")
    arrive(page, "Specimen S2")
    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.get_by_text("Overridden by Test reviewer")).to_be_visible()
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1

    page.get_by_role("link", name="Try it").click()
    for name, value in CLEAR_CELL.items():
        page.get_by_label(f"{name.removeprefix('hsa-')} linear").fill(str(value))
    page.get_by_role("button", name="Classify", exact=True).click()
    expect(page.locator("#outcome .verdict")).to_have_text("Clear cell")

    page.get_by_role("button", name="Log out").click()
    log_in(bench, page, "qa")
    page.get_by_role("link", name="Audit").click()
    page.get_by_label("Specimen", exact=True).fill("S1")
    page.get_by_role("button", name="Search").click()
    page.wait_for_url(re.compile("specimen=S1"))
    arrive(page, "Audit trail")
    expect(page.get_by_role("row").filter(has_text="Test reviewer").first).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    done = {(row["kind"], row["actor"]) for row in rows}
    assert done >= {("looked", "reviewer"), ("approved", "reviewer"), ("delivered", "lisbridge")}
    assert {row["specimen"] for row in rows} <= {"S1", ""} and len(bench.sent) == 2
