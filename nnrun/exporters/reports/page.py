"""The profile as one HTML page that needs no other file and no network."""

from html import escape
from importlib import resources
from string import Template
from typing import Any

from nnrun.exporters.reports.charts import roofline, time_chart
from nnrun.exporters.wording import amount, figures, plural, printable, running_on

#: The slowest types get a colour each, `.c0` and on in page.html. The rest share the last.
COLOURS = 7


def as_html(profile: dict[str, Any]) -> str:
    steps, types = profile["steps"], profile["by_type"]
    classes = {type: f"c{min(rank, COLOURS)}" for rank, type in enumerate(types)}
    flops, run_ms = sum(step["flops"] for step in steps), profile["run_ms"]
    page = Template(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    return page.substitute(
        model=_text(profile["model"] or "Model"),
        method=_text(f"Medians of {plural(profile['iterations'], 'run')}: {running_on(profile['settings'])}."),
        run_ms=figures(run_ms),
        steps=f"{len(steps):,}",
        multiply_adds=amount(sum(step["multiply_adds"] for step in steps)),
        gflops=figures(flops / run_ms / 1e6),
        unaccounted_ms=figures(profile["unaccounted_ms"]),
        time_chart=time_chart(steps, classes),
        roofline=roofline(steps, classes),
        type_rows="\n".join(_type_row(type, totals, classes[type]) for type, totals in types.items()),
        step_rows="\n".join(_step_row(number, step, classes[step["type"]]) for number, step in enumerate(steps, 1)),
    )


def _type_row(type: str, totals: dict[str, Any], colour: str) -> str:
    cells = [f"<td><i></i>{_text(type)}</td>", _number(totals["steps"], f"{totals['steps']:,}"), *_times(totals)]
    return f'<tr class="{colour}">{"".join(cells)}</tr>'


def _step_row(number: int, step: dict[str, Any], colour: str) -> str:
    cells = [
        _number(number, str(number)),
        f'<td class="name">{_name(step["name"])}{_fused(step["layers"])}</td>',
        f"<td><i></i>{_text(step['type'])}</td>",
        f"<td>{_text(step['routine'])}</td>",
        f"<td>{_text(step['output'])}</td>",
        *_times(step),
        _number(step["multiply_adds"], amount(step["multiply_adds"])),
        _number(step["bytes"], amount(step["bytes"], "B")),
    ]
    return f'<tr id="step-{number}" class="{colour}">{"".join(cells)}</tr>'


def _fused(layers: list[dict[str, str]]) -> str:
    if len(layers) < 2:
        return ""
    types = " + ".join(_text(layer["type"]) for layer in layers)
    return f"<details><summary>{types}</summary>{'<br>'.join(_name(layer['name']) for layer in layers)}</details>"


def _times(row: dict[str, Any]) -> list[str]:
    return [
        _number(row["median_ms"], f"{row['median_ms']:.4f}"),
        _number(row["share"], f'<span class="share" style="--share: {row["share"]:.1%}">{row["share"]:.1%}</span>'),
        _number(row["gflops"], f"{row['gflops']:.1f}"),
    ]


def _number(value: float, shown: str) -> str:
    return f'<td data-value="{value}">{shown if value else ""}</td>'


def _name(name: str) -> str:
    return _text(name).replace("/", "/<wbr>")


def _text(text: str) -> str:
    return escape(printable(text))
