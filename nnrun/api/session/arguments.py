"""The forms in which callers may hand over a model. Each public function takes all that make sense for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from nnrun.api.model.model import Model, PathLike, load
from nnrun.api.session.session import Session

#: A Model, a Session's model, or what `load` takes.
ModelLike: TypeAlias = Model | Session | PathLike | bytes


def as_model(given: ModelLike) -> Model:
    if isinstance(given, Session):
        return given.model
    return given if isinstance(given, Model) else load(given)


@contextmanager
def as_session(given: ModelLike) -> Iterator[Session]:
    """The caller's Session, which stays open, or else one with the default settings."""
    if isinstance(given, Session):
        yield given
        return
    with Session(as_model(given)) as session:
        yield session


def settings_for(given: ModelLike, settings: dict[str, Any]) -> dict[str, Any]:
    """A Session lends the settings that the caller leaves out."""
    return given.settings | settings if isinstance(given, Session) else settings
