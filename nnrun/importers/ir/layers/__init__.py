"""The layer types of versions 10 and 11, a file per family. Each is a few lines that emit the graph's operators."""

import importlib
import pkgutil

from nnrun.importers.ir.table import LAYERS

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
