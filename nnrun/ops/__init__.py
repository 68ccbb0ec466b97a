"""What operators mean: a file per family, with the NumPy reference, the shape rule and the cost side by side."""

import importlib
import pkgutil

from nnrun.ops.emit import Emitter
from nnrun.ops.evaluate import Body, State, evaluate, interpret, require_runnable
from nnrun.ops.infer import cost_of, infer, infer_graph, require_room_at_run_time, require_room_for, require_sound
from nnrun.ops.registry import OPERATORS, Operator, operator

# A family registers its operators when it is imported, so a new file needs no entry anywhere.
for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
