"""Where a model's data files may lie."""

import os
from pathlib import Path


def folders_of(model: Path) -> list[Path]:
    """The model's folder, and the one that it links into: a Hugging Face cache links both files into one folder."""
    return [Path(os.path.realpath(model.parent)), Path(os.path.realpath(model)).parent]


def is_beside(data: Path, model: Path) -> bool:
    """Whether `data` lies under one of the model's folders, once links are followed."""
    return any(map(Path(os.path.realpath(data)).is_relative_to, folders_of(model)))
