"""What can run here."""

from dataclasses import dataclass

from nnrun.engine.backends.cpu import target
from nnrun.engine.backends.cpu.jit.library import UNLOADABLE, library_for
from nnrun.engine.backends.cpu.threads import RUNNER, available_cores
from nnrun.engine.runtime.engine import refusal_of

PRECISIONS = ("f32", "bf16", "f16")


@dataclass(frozen=True)
class Device:
    #: As `device=` takes it.
    name: str
    available: bool
    #: Why it is not available, or why it runs without compiled kernels.
    problem: str = ""
    precisions: tuple[str, ...] = ()
    #: LLVM's name for it, such as "znver4".
    processor: str = ""
    #: The rows and columns of a matrix product that kernels keep in registers.
    tile: str = ""
    #: Those that this process may use, and so the usual number of threads.
    cores: int = 0
    has_kernels: bool = False


def devices() -> list[Device]:
    """Each device that `device=` can name, with what it offers here, or else with the reason why it cannot be used."""
    return [_cpu(), Device("cuda", available=False, problem=refusal_of("cuda", "f32"))]


def _cpu() -> Device:
    processor = problem = ""
    try:
        processor = target.host().cpu
        library_for(target.host()).load(RUNNER)
    except UNLOADABLE as error:
        problem = f"Compiled kernels cannot be loaded here, so NumPy runs the models: {error}"
    precisions = tuple(each for each in PRECISIONS if not refusal_of("cpu", each))
    return Device("cpu", True, problem, precisions, processor, str(target.host_tile()), available_cores(), not problem)
