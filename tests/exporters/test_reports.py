import csv
import json
import os
import shutil
import subprocess
from dataclasses import replace

import lxml.html
import pytest

import nnrun
from tests.layered import AWKWARD, awkward_model
from tests.support import model_of, noise

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
TIMES = [0.5, 12.0, 3.0, 0.25, 100.0, 9.0, 20.0, 1.0]

# Added to a copy of the report. It does what a reader would, and leaves what it saw in the page.
VISIT = """<script>
const headers = [...document.querySelectorAll("#steps th button")], seen = {};
const numbers = () => [...document.querySelectorAll("#steps tbody tr")].map(row => +row.cells[0].textContent);
const clicks = {slowest: "ms", quickest: "ms", backwards: "#", "by name": "Step and its layers"};
for (const [key, title] of Object.entries(clicks)) {
  headers.find(header => header.textContent === title).click();
  seen[key] = numbers();
}
seen.names = [...document.querySelectorAll("#steps .name")].map(cell => cell.textContent);
seen.bars = [...document.querySelectorAll("svg rect")].map(bar => bar.getBoundingClientRect().height);
seen.dots = [...document.querySelectorAll("svg circle")].filter(dot => dot.getBoundingClientRect().width).length;
seen.scripts = document.scripts.length;
seen.requests = performance.getEntriesByType("resource").length;
document.body.dataset.seen = JSON.stringify(seen);
</script>"""


@pytest.fixture(scope="module")
def profile():
    """A real profile, with times whose order is known."""
    result = nnrun.profile(nnrun.Session(awkward_model(), reference=True), iterations=1)
    steps = [replace(step, median_ms=ms, share=ms / 150) for step, ms in zip(result.steps, TIMES, strict=True)]
    return replace(result, model="</title><script>x</script>", steps=steps, run_ms=150.0)


def test_csv_names_stay_text(profile, tmp_path):
    profile.save(tmp_path / "report.csv")
    with (tmp_path / "report.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    expected = [name.replace("=1+1", "'=1+1") for name in AWKWARD]
    assert [row["name"] for row in rows] == [row["layers"] for row in rows] == expected
    assert [float(row["median_ms"]) for row in rows] == TIMES


def test_json(profile, tmp_path):
    profile.save(tmp_path / "report.json")
    data = json.loads((tmp_path / "report.json").read_text())
    assert data["unaccounted_ms"] == 150 - sum(TIMES) and data["by_type"]["MatMul"]["steps"] == 8
    first = data["steps"][0]
    assert (first["layers"], first["multiply_adds"]) == ([{"name": AWKWARD[0], "type": "MatMul"}], 128)
    assert (first["gflops"], first["bytes"]) == (pytest.approx(256 / 0.5e-3 / 1e9), 4 * (16 + 64 + 16))


def test_the_trace_holds_complete_events_in_microseconds(profile, tmp_path):
    profile.save(tmp_path / "trace.json", "trace")
    events = [e for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if e["ph"] == "X"]
    assert [event["name"] for event in events] == AWKWARD
    assert events[-1]["ts"] + events[-1]["dur"] == pytest.approx(profile.timeline[-1].end * 1e6, abs=1e-3)


def test_the_page_is_self_contained_and_its_names_stay_text(profile, tmp_path):
    profile.save(tmp_path / "report.html")
    page = lxml.html.parse(tmp_path / "report.html").getroot()
    assert [cell.text_content() for cell in page.find_class("name")] == AWKWARD
    assert page.findtext(".//h1") == profile.model and len(page.findall(".//script")) == 1
    assert all(page.get_element_by_id(link.removeprefix("#")) is not None for _, _, link, _ in page.iterlinks())


def test_a_model_without_arithmetic_has_reports_too(tmp_path):
    result = nnrun.profile(model_of(lambda g, x: x, x=noise(3)), iterations=1)
    for format in ("html", "csv", "json", "trace"):
        result.save(tmp_path / format, format)
    assert "No step does arithmetic" in (tmp_path / "html").read_text()


@pytest.mark.skipif(not CHROMIUM, reason="no Chromium is on the PATH")
def test_a_browser_draws_the_charts_and_sorts_the_table(profile, tmp_path):
    page = tmp_path / "report.html"
    profile.save(page)
    page.write_text(page.read_text("utf-8").replace("</body>", VISIT + "</body>"), "utf-8")
    quiet = ["background-networking", "component-update", "gpu", "quic", "sync"]
    flags = ["--headless", "--no-first-run", f"--user-data-dir={tmp_path / 'user'}", *(f"--disable-{x}" for x in quiet)]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium does not start as root otherwise
    dom = subprocess.run([CHROMIUM, *flags, "--dump-dom", page.as_uri()], capture_output=True, check=True, timeout=120)
    seen = json.loads(lxml.html.fromstring(dom.stdout.decode()).body.get("data-seen"))

    assert seen["slowest"] == seen["quickest"][::-1] == [5, 7, 2, 6, 3, 8, 1, 4]
    assert seen["backwards"] == [8, 7, 6, 5, 4, 3, 2, 1]
    assert seen["names"] == [AWKWARD[number - 1] for number in seen["by name"]]
    assert [name for name in seen["names"] if name[0] in "abs"] == [AWKWARD[1], AWKWARD[4], AWKWARD[0]]
    assert [bar / max(seen["bars"]) for bar in seen["bars"]] == pytest.approx([ms / 100 for ms in TIMES], abs=0.002)
    assert (seen["dots"], seen["scripts"], seen["requests"]) == (8, 2, 0)
