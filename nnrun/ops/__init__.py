"""What operators mean: a file per family, with the NumPy reference, the shape rule and the cost side by side."""

import importlib
import pkgutil

from nnrun.ops.core.emit import Emitter, cast, literal
from nnrun.ops.core.evaluate import Body, State, evaluate, interpret, require_runnable
from nnrun.ops.core.infer import cost_of, infer, infer_graph, require_room_at_run_time, require_room_for, require_sound
from nnrun.ops.core.registry import OPERATORS, Operator, operator

# A family registers its operators when it is imported, so a new file needs no entry anywhere.
for _family in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_family.name)
