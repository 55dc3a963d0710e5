import json
import re

from prometheus_client.parser import text_string_to_metric_families

from tests.bench import CLEAR_CELL, Sent, oru
from tests.web.visitors import PASSWORD


def test_a_program_reads_a_specimen_and_the_look_is_on_record(bench, console):
    bench.validate().send(message := oru("S/1", CLEAR_CELL, patient="PAT-1"))
    program = console.program("viewer")
    specimen = program.get("/api/v1/specimen", params={"id": "S/1"}).json()
    (case,) = specimen["cases"]
    assert (case["patient"], case["label"], case["state"]) == ("PAT-1", "clear_cell", "released")
    assert case["inputs"]["miR-221"] == 3000 and case["call"]["evidence"][0]["value"] == 0.3
    assert [look.patient for look in console.trail("looked")] == ["PAT-1"]
    assert program.get(f"/api/v1/messages/{specimen['messages'][0]}").content == message


def test_results_are_paged_newest_first(bench, console):
    bench.store(*(oru(f"S{number}", CLEAR_CELL) for number in range(60)))
    bench.drain()
    program, url, found = console.program("viewer"), "/api/v1/results", []
    while url:
        page = program.get(url).json()
        found, url = found + [item["specimen"] for item in page["items"]], page["next"]
    assert found == [f"S{number}" for number in reversed(range(60))]


def test_a_token_signs_only_with_the_reviewers_password(bench, console):
    bench.send(oru("S1", CLEAR_CELL))
    program, url = console.program("reviewer"), "/api/v1/review"
    (held,) = program.get(url).json()["items"]
    body = {"calls": [held["call"]], "meaning": "approved"}
    assert program.post(url, json=body).status_code == 400
    assert program.post(url, json=body | {"password": "wrong"}).status_code == 403
    assert PASSWORD not in program.post(url, json={"password": PASSWORD}).text
    assert program.post(url, json=body | {"password": PASSWORD}).json() == {"count": 1}
    bench.drain()
    assert bench.sent == [Sent("S1", "clear_cell", "F")]


def test_a_program_suspends_mends_and_exports(bench, console):
    (message,) = bench.store(b"not a message")
    bench.drain()
    admin = console.program("admin")
    assert admin.post("/api/v1/suspend", json={"reason": "New lot"}).status_code == 204
    assert admin.get("/api/v1/overview").json()["assays"][0]["release"] == "suspended"
    assert [m["id"] for m in admin.get("/api/v1/errors/messages").json()["items"]] == [message]
    admin.post("/api/v1/errors/dismiss", json={"ids": [message], "reason": "Noise"})
    lines = admin.get("/api/v1/audit/export?actor=admin&kind=suspended&kind=dismissed").text
    assert [json.loads(line)["kind"] for line in lines.splitlines()] == ["suspended", "dismissed"]


def test_metrics_count_and_hold_no_ids(bench, console):
    bench.validate().send(oru("SPEC-1", CLEAR_CELL), oru("SPEC-2", CLEAR_CELL, "P"), b"SPEC-3")
    text = console.program("viewer").get("/metrics").text
    found = {
        (sample.name.removeprefix("lisbridge_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("messages_total", "arrays"): 3,
        ("source_errors", "arrays"): 1,
        ("deliveries_total", "lis"): 1,
        ("destination_up", "lis"): 1,
        ("calls_total", "renal"): 2,
        ("releases_total", "renal", "auto"): 1,
        ("open_cases", "renal", "held"): 1,
    }
    assert found.items() >= expected.items() and found["turnaround_seconds", "renal", "50"] > 0
    assert "SPEC" not in text


def test_the_reference_has_every_operation_and_loads_only_our_own_files(console):
    nobody = console.nobody()
    page, paths = nobody.get("/api/docs").text, nobody.get("/api/openapi.json").json()["paths"]
    for path, methods in paths.items():
        for method, operation in methods.items():
            assert f"<b>{method.upper()}</b> {path}<" in page and operation["description"]
            assert ("security" in operation) == (path not in ("/health", "/ready"))
    assert all(re.match(r"#|/(?!/)", url) for url in re.findall(r'(?:src|href)="([^"]*)"', page))
