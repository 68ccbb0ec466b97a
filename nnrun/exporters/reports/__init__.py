"""A profile as JSON, CSV, HTML or a trace. All but the trace start from `Profile.as_dict()`."""

import csv
import io
import json
from typing import Any

from nnrun.exporters.reports.page import as_html
from nnrun.graph import StepTime

#: A spreadsheet takes a cell that starts with one of these for a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_json(profile: dict[str, Any]) -> str:
    return json.dumps(profile, indent=2) + "\n"


def as_csv(profile: dict[str, Any]) -> str:
    """A row for each step."""
    rows = [step | {"layers": " + ".join(layer["name"] for layer in step["layers"])} for step in profile["steps"]]
    text = io.StringIO()
    writer = csv.writer(text)
    if rows:
        writer.writerow(rows[0].keys())
    writer.writerows(map(inert, row.values()) for row in rows)
    return text.getvalue()


def inert(cell: Any) -> Any:
    """A CSV cell that a spreadsheet shows as it is."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def as_trace(model: str, timeline: list[StepTime]) -> str:
    """One run in Chrome's Trace Event Format, which Perfetto opens too. Its times are in microseconds."""
    title = {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": model or "nnrun"}}
    events = [
        {
            "ph": "X",
            "pid": 1,
            "tid": 1,
            "name": timed.step.name,
            "cat": timed.step.op,
            "ts": round(1e6 * timed.start, 3),
            "dur": round(round(1e6 * timed.end, 3) - round(1e6 * timed.start, 3), 3),  # so that none overlap
            "args": {"routine": timed.step.routine, "layers": [layer.name for layer in timed.step.layers]},
        }
        for timed in timeline
    ]
    return json.dumps({"traceEvents": [*events, title], "displayTimeUnit": "ms"}) + "\n"


WRITERS = {"html": as_html, "csv": as_csv, "json": as_json}
