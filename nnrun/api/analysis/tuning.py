"""Timing the candidate routines on this machine."""

import logging
from contextlib import suppress
from functools import partial
from typing import Any

from nnrun.api.model.model import Model
from nnrun.api.pipeline.inputs import Inputs, as_feed
from nnrun.api.session.arguments import ModelLike, as_model, settings_for
from nnrun.api.session.feed import checked_feed
from nnrun.api.session.session import Session
from nnrun.engine import Engine, compiled, prepare
from nnrun.engine.tuning.recipe import Tuning
from nnrun.engine.tuning.search import Search
from nnrun.exporters.wording import plural
from nnrun.graph.errors import InputError, UnsupportedError

log = logging.getLogger(__name__)

LEAST_ROUNDS = 5


def tune(
    model: ModelLike,
    inputs: Inputs = None,
    *,
    rounds: int = 15,
    embed_kernels: bool = False,
    **settings: Any,
) -> Model:
    """The model with a recipe of the routines that are quickest here, for inputs of these shapes or for seeded ones.

    `settings` are a Session's. Each candidate is timed `rounds` times. What the model's own recipe says about other
    shapes is kept, if it is for this machine. `embed_kernels` adds the compiled kernels, for `trust_kernels=True`.
    """
    settings, model = settings_for(model, settings), as_model(model)
    model._reveal("tune it")
    if rounds < LEAST_ROUNDS:
        raise InputError(f"Tuning takes at least {LEAST_ROUNDS} rounds to tell a gain from noise, not {rounds}.")
    settings["tuning"] = {}
    with Session(model, **settings) as session:
        engine = session._engine
        if not engine.runs_kernels:
            raise UnsupportedError("Tuning chooses between compiled kernels, and none are in use. See `nnrun devices`.")
        feed = checked_feed(model.inputs, as_feed(model, inputs))
        # With packed weights of its own, so that those of the losers neither outlive it nor enter the cache.
        prepared = prepare(model._graph, engine.settings.fusion, engine.custom)
        search = Search(partial(compiled, engine, prepared), feed, rounds)
        for number, count in enumerate(search.passes(), 1):
            log.info("Pass %d timed the candidates for %s.", number, plural(count, "choice"))
        choices = _confirmed(search)
        earlier = {knob: candidate for knob, candidate in _earlier(model, engine).items() if knob not in search.settled}
        kernels = engine.backend.kernels() if embed_kernels else {}
    tuning = Tuning(engine.backend.processor, engine.backend.threads, earlier | choices, kernels)
    return model.with_metadata(tuning=tuning.to_json())


def _confirmed(search: Search) -> dict[str, str]:
    """The choices, unless they make the whole slower, as they can by what they leave in the CPU's caches."""
    if search.choices:
        before, after = search.whole_runs()
        if after < before:
            counts = len(search.choices), len(search.settled)
            log.info("Changing %d of %d choices took a run from %.3g to %.3g ms.", *counts, 1000 * before, 1000 * after)
            return search.choices
    log.info("Nothing was clearly quicker than the usual routines.")
    return {}


def _earlier(model: Model, engine: Engine) -> dict[str, str]:
    with suppress(InputError):
        if (tuning := Tuning.from_json(model.tuning)).suits(engine.backend):
            return tuning.choices
    return {}
