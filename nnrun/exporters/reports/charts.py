"""The report's charts, as inline SVG. Each mark links to its step's row, and takes its colour from a CSS class."""

import math
from collections.abc import Callable
from html import escape
from typing import Any

from nnrun.exporters.wording import figures, printable

WIDTH, HEIGHT = 440, 260
LEFT, RIGHT, TOP, BOTTOM = 52, WIDTH - 18, 12, HEIGHT - 40

#: As `StepProfile.as_dict` gives it.
Step = dict[str, Any]
Scale = Callable[[float], float]


def time_chart(steps: list[Step], classes: dict[str, str]) -> str:
    """A bar for each step, in running order."""
    longest = max((step["median_ms"] for step in steps), default=0) or 1
    unit = 10 ** math.floor(math.log10(longest / 5))
    unit *= next(factor for factor in (1, 2, 5, 10) if longest <= 5 * factor * unit)
    ticks = [unit * index for index in range(math.ceil(longest / unit) + 1)]
    x, y = _scale(0, len(steps) or 1, LEFT, RIGHT), _scale(0, ticks[-1], BOTTOM, TOP)
    width, marks = max(0.8 * (x(1) - x(0)), 0.5), []
    for index, step in enumerate(steps):
        top = min(y(step["median_ms"]), BOTTOM - 0.5)
        bar = f'<rect x="{x(index + 0.1):.1f}" y="{top:.1f}" width="{width:.1f}" height="{BOTTOM - top:.1f}"/>'
        marks.append(_mark(index, step, classes, bar))
    numbers = range(1, len(steps) + 1, math.ceil(len(steps) / 10) or 1)
    across, up = {x(number - 0.5): number for number in numbers}, {y(tick): tick for tick in ticks}
    return _chart("Step, in running order", "Milliseconds", across, up, marks)


def roofline(steps: list[Step], classes: dict[str, str]) -> str:
    """Speed against operations per byte. The roofs are the best that any of these steps reached."""
    points = {
        index: (math.log10(step["flops"] / step["bytes"]), math.log10(step["gflops"]))
        for index, step in enumerate(steps)
        if step["gflops"] and step["bytes"]
    }
    if not points:
        return "<p>No step does arithmetic.</p>"
    intensities, speeds = zip(*points.values())
    columns, rows = _decades(intensities), _decades(speeds)
    x, y = _scale(columns[0], columns[-1], LEFT, RIGHT), _scale(rows[0], rows[-1], BOTTOM, TOP)

    # In logarithms, the memory roof is the line speed = intensity + bandwidth.
    peak, bandwidth = max(speeds), max(speed - intensity for intensity, speed in points.values())
    start = max(columns[0], rows[0] - bandwidth)
    corners = [(start, start + bandwidth), (peak - bandwidth, peak), (columns[-1], peak)]
    marks = [
        f'<polyline class="roof" points="{" ".join(f"{x(a):.1f},{y(b):.1f}" for a, b in corners)}"/>',
        f'<text x="{RIGHT - 4}" y="{BOTTOM - 8}" text-anchor="end">'
        f"Roofs: {figures(10**bandwidth)} GB/s and {figures(10**peak)} GFLOP/s</text>",
    ]
    for index, (intensity, speed) in points.items():
        radius = 2.5 + 12 * math.sqrt(min(steps[index]["share"], 1))
        dot = f'<circle cx="{x(intensity):.1f}" cy="{y(speed):.1f}" r="{radius:.1f}"/>'
        marks.append(_mark(index, steps[index], classes, dot))
    across, up = {x(power): 10.0**power for power in columns}, {y(power): 10.0**power for power in rows}
    return _chart("Operations per byte", "GFLOP/s", across, up, marks)


def _decades(logarithms: tuple[float, ...]) -> range:
    return range(math.floor(min(logarithms) - 0.05), math.ceil(max(logarithms) + 0.05) + 1)


def _scale(low: float, high: float, start: float, end: float) -> Scale:
    return lambda value: start + (value - low) / (high - low) * (end - start)


def _mark(index: int, step: Step, classes: dict[str, str], shape: str) -> str:
    tip = f"{printable(step['name'])}\n{figures(step['median_ms'])} ms, {figures(step['gflops'])} GFLOP/s"
    return f'<a href="#step-{index + 1}" class="{classes[step["type"]]}"><title>{escape(tip)}</title>{shape}</a>'


def _chart(x_title: str, y_title: str, across: dict[float, Any], up: dict[float, Any], marks: list[str]) -> str:
    """`across` and `up` give each tick's number by its position."""
    parts = [
        *(f'<line x1="{LEFT}" x2="{RIGHT}" y1="{y:.1f}" y2="{y:.1f}"/>' for y in up),
        *(f'<text x="{LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{tick:g}</text>' for y, tick in up.items()),
        *(f'<text x="{x:.1f}" y="{BOTTOM + 16}" text-anchor="middle">{tick:g}</text>' for x, tick in across.items()),
        f'<text x="{(LEFT + RIGHT) / 2}" y="{HEIGHT - 5}" text-anchor="middle">{x_title}</text>',
        f'<text transform="translate(11 {(TOP + BOTTOM) / 2}) rotate(-90)" text-anchor="middle">{y_title}</text>',
        *marks,
    ]
    return "\n".join([f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" aria-label="{y_title} by {x_title}">', *parts, "</svg>"])
