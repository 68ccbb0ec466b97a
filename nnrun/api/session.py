"""Running a model."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from nnrun.api.feed import checked_feed
from nnrun.api.model import Model
from nnrun.engine import Engine, Program, Settings
from nnrun.graph import Data, PlanSummary, StepTime, Type
from nnrun.ops import State, require_runnable
from nnrun.transforms.structure import with_outputs


class Session:
    """A model made ready to run. Calls from several threads take turns."""

    def __init__(
        self,
        model: Model,
        *,
        threads: int | None = None,
        device: str = "cpu",
        precision: str = "f32",
        fusion: bool = True,
        reference: bool = False,
        affinity: Sequence[int] | None = None,
        spin: bool = True,
    ) -> None:
        require_runnable(model._graph)
        self.model = model
        self._engine = Engine(Settings(threads, device, precision, fusion, reference, tuple(affinity or ()), spin))
        self._programs: dict[tuple[str, ...] | None, Program] = {}
        self._state = State()

    def run(self, inputs: Mapping[str, Any], outputs: Sequence[str] | None = None) -> dict[str, Data]:
        """The model's outputs by name, or else the named layers and tensors. The arrays are the caller's."""
        return self._run(inputs, outputs, None)

    def time_steps(self, inputs: Mapping[str, Any]) -> list[StepTime]:
        """Run once, and tell when each step began and ended."""
        times: list[StepTime] = []
        self._run(inputs, None, times)
        return times

    def plan(self, inputs: Mapping[str, Type] | None = None) -> PlanSummary:
        """The steps for inputs of these types, by default the model's own. Nothing is compiled or run."""
        with self._engine.turn:
            return self._program(None).summary(list((self.model.inputs | dict(inputs or {})).values()))

    def reset(self) -> None:
        """Forget what a model with state remembers of earlier runs."""
        with self._engine.turn:
            self._state = State()

    def close(self) -> None:
        """Free the threads and the memory now."""
        with self._engine.turn:
            self._programs.clear()
            self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(
        self, inputs: Mapping[str, Any], outputs: Sequence[str] | None, times: list[StepTime] | None
    ) -> dict[str, Data]:
        feed = checked_feed(self.model.inputs, inputs)
        with self._engine.turn:
            results = self._program(None if outputs is None else tuple(outputs)).run(feed, self._state, times)
            self._state.commit()
        return dict(zip(self.model.outputs if outputs is None else outputs, results))

    def _program(self, outputs: tuple[str, ...] | None) -> Program:
        if outputs not in self._programs:
            graph = self.model._graph
            graph = graph if outputs is None else with_outputs(graph, list(outputs))
            self._programs[outputs] = self._engine.prepare(graph)
        return self._programs[outputs]
