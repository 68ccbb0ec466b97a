"""Passing on what the library has to say."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from nnrun.cli.shared.printing import note


class _Notes(logging.Handler):
    """Prints each note once, however many inputs give rise to it."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._seen:
            self._seen.add(message)
            note(message)


@contextmanager
def showing_notes() -> Iterator[None]:
    """Show what the library logs or warns of as plain lines."""
    logger, handler = logging.getLogger("nnrun"), _Notes()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            yield
    finally:
        logger.removeHandler(handler)
