"""Tuning recipes: the candidates that proved quickest on some machine, and perhaps the kernels compiled for it."""

import base64
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nnrun.engine.backends.protocol import Backend
from nnrun.graph.errors import InputError

log = logging.getLogger(__name__)

VERSION = 1
MEMBERS = {"version": int, "cpu": str, "threads": int, "choices": dict}


@dataclass(frozen=True)
class Tuning:
    cpu: str
    threads: int
    choices: dict[str, str]
    #: Machine code by kernel, sealed with a digest that also covers the CPU and the sources it was compiled for.
    kernels: dict[str, bytes] = field(default_factory=dict)

    @staticmethod
    def from_json(data: Any) -> "Tuning":
        if isinstance(data, Mapping) and isinstance(data.get("version"), int) and data["version"] > VERSION:
            raise InputError("it comes from a newer nnrun")
        for name, kind in MEMBERS.items():
            if not isinstance(data, Mapping) or not isinstance(data.get(name), kind):
                raise InputError(f"it has no valid {name!r}")
        try:
            kernels = {name: base64.b64decode(code, validate=True) for name, code in data.get("kernels", {}).items()}
        except (AttributeError, TypeError, ValueError):
            raise InputError("its kernels are damaged") from None
        return Tuning(data["cpu"], data["threads"], dict(data["choices"]), kernels)

    def to_json(self) -> dict[str, Any]:
        data = {"version": VERSION, "cpu": self.cpu, "threads": self.threads, "choices": self.choices}
        kernels = {name: base64.b64encode(code).decode() for name, code in self.kernels.items()}
        return data | {"kernels": kernels} if kernels else data

    def suits(self, backend: Backend) -> bool:
        return (self.cpu, self.threads) == (backend.processor, backend.threads)

    def choices_for(self, backend: Backend) -> dict[str, str]:
        if self.suits(backend):
            return self.choices
        log.info(
            "The tuning is for %r with --threads %d, and this is %r with --threads %d, so the usual routines run. "
            "`nnrun tune` makes one for here.",
            *(self.cpu, self.threads, backend.processor, backend.threads),
        )
        return {}

    def offer_kernels(self, backend: Backend) -> None:
        if not self.kernels:
            log.info("There are no embedded kernels to trust. `nnrun tune --embed-kernels` stores them.")
        elif not backend.adopt(self.kernels):
            log.info("The embedded kernels are damaged, or for another CPU or version of nnrun, so they are not used.")
