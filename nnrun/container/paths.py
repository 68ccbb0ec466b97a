"""Where a model's data files may lie."""

import os
from pathlib import Path


def is_beside(data: Path, model: Path) -> bool:
    """Whether `data` really lies under the model's folder.

    The folder that the model itself links into counts too, as that is how a Hugging Face cache keeps both files.
    """
    real = Path(os.path.realpath(data))
    folders = os.path.realpath(model.parent), Path(os.path.realpath(model)).parent
    return any(real.is_relative_to(folder) for folder in folders)
