"""Translations of operators into IR, a file per family. Each prefers the oldest revision that has the meaning."""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
