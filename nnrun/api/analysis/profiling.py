"""Where a run's time goes."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

from nnrun.api.model.model import PathLike
from nnrun.api.pipeline.inputs import Inputs, as_feed
from nnrun.api.session.arguments import ModelLike, as_session
from nnrun.api.session.session import Session
from nnrun.exporters.files import write_file
from nnrun.exporters.reports import WRITERS, as_trace
from nnrun.exporters.wording import shapes
from nnrun.graph import Step, StepTime
from nnrun.graph.errors import InputError


@dataclass(frozen=True)
class StepProfile:
    step: Step
    median_ms: float
    #: Of a whole run, from 0 to 1.
    share: float

    @property
    def gflops(self) -> float:
        """Billions of operations per second. A multiply-accumulate is two."""
        return self.step.cost.flops / self.median_ms / 1e6 if self.median_ms else 0.0

    def as_dict(self) -> dict[str, Any]:
        step = self.step
        return {
            "name": step.name,
            "type": step.op,
            "layers": [layer._asdict() for layer in step.layers],
            "routine": step.routine,
            "layout": step.layout,
            "device": step.device,
            "output": shapes(step.outputs.values()),
            "median_ms": self.median_ms,
            "share": self.share,
            "gflops": self.gflops,
            "multiply_adds": step.cost.multiply_adds,
            "flops": step.cost.flops,
            "bytes": step.bytes,
        }


@dataclass(frozen=True)
class TypeProfile:
    steps: int
    median_ms: float
    share: float
    gflops: float


@dataclass(frozen=True)
class Profile:
    model: str
    settings: dict[str, Any]
    iterations: int
    #: The median of plain `Session.run` calls, which take turns with the profiled runs.
    run_ms: float
    steps: list[StepProfile]
    #: The profiled run of median length.
    timeline: list[StepTime]

    @property
    def unaccounted_ms(self) -> float:
        """Checking inputs, making outputs, and waking threads. Noise can take it below zero."""
        return self.run_ms - sum(step.median_ms for step in self.steps)

    @property
    def by_type(self) -> dict[str, TypeProfile]:
        """Totals for each operator, the slowest first."""
        groups = defaultdict(list)
        for step in self.steps:
            groups[step.step.op].append(step)
        totals = {}
        for op, steps in groups.items():
            ms, flops = sum(step.median_ms for step in steps), sum(step.step.cost.flops for step in steps)
            totals[op] = TypeProfile(len(steps), ms, ms / self.run_ms, flops / ms / 1e6 if ms else 0.0)
        return dict(sorted(totals.items(), key=lambda item: -item[1].median_ms))

    def as_dict(self) -> dict[str, Any]:
        """Plain data, as `nnrun profile --json` prints it."""
        return {
            "model": self.model,
            "settings": self.settings,
            "iterations": self.iterations,
            "run_ms": self.run_ms,
            "unaccounted_ms": self.unaccounted_ms,
            "steps": [step.as_dict() for step in self.steps],
            "by_type": {op: asdict(totals) for op, totals in self.by_type.items()},
        }

    def save(self, path: PathLike, format: str | None = None) -> None:
        """Write "html", "csv", "json" or a "trace" for Perfetto. By default, the suffix says which."""
        format = report_format(path, format)
        text = as_trace(self.model, self.timeline) if format == "trace" else WRITERS[format](self.as_dict())
        write_file(Path(path), [text.encode()])


def report_format(path: PathLike, format: str | None = None) -> str:
    format = format or Path(path).suffix.lower().lstrip(".")
    if format not in (*WRITERS, "trace"):
        raise InputError(f"Cannot tell which report to write to {path}. End its name with .html, .csv or .json.")
    return format


def profile(model: ModelLike, inputs: Inputs = None, *, iterations: int = 20, warmup: int = 3) -> Profile:
    """Time each step of the plan over several runs. Without `inputs`, seeded ones are made."""
    if iterations < 1:
        raise InputError(f"A profile takes at least one iteration, not {iterations}.")
    with as_session(model) as session:
        session.model._reveal("profile its layers")
        return _profile(session, as_feed(session.model, inputs), iterations, warmup)


def _profile(session: Session, inputs: Mapping[str, Any], iterations: int, warmup: int) -> Profile:
    for _ in range(1 + warmup):  # the very first run compiles
        session.run(inputs)

    durations, timelines = [], []
    for _ in range(iterations):
        timelines.append(session.time_steps(inputs))
        session.run(inputs)  # while the records were made, the threads fell asleep and the caches cooled
        start = time.perf_counter()
        session.run(inputs)
        durations.append(time.perf_counter() - start)

    run_ms = 1000 * median(durations)
    steps = [StepProfile(step, ms, ms / run_ms) for step, ms in _median_ms(timelines)]
    timelines.sort(key=lambda timeline: timeline[-1].end if timeline else 0)
    return Profile(session.model.name, session.settings, iterations, run_ms, steps, timelines[iterations // 2])


def _median_ms(timelines: list[list[StepTime]]) -> list[tuple[Step, float]]:
    """Steps are matched by name, since with state or chance the runs need not all take the same ones."""
    steps: dict[tuple[str, int], Step] = {}
    seconds: defaultdict[tuple[str, int], list[float]] = defaultdict(lambda: [0.0] * len(timelines))
    for run, timeline in enumerate(timelines):
        seen: Counter[str] = Counter()
        for timed in timeline:
            seen[timed.step.name] += 1
            key = timed.step.name, seen[timed.step.name]
            steps.setdefault(key, timed.step)
            seconds[key][run] = timed.end - timed.start
    return [(step, 1000 * median(seconds[key])) for key, step in steps.items()]
