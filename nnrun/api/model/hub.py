"""Models on the Hugging Face Hub, named hf://OWNER/REPO/FILE."""

import re
from pathlib import Path, PurePosixPath

from nnrun.graph.errors import ModelError, UnsupportedError
from nnrun.media.huggingface import CONFIG, PREPROCESSOR, config_folders

ADDRESS = re.compile(r"hf://(?P<repo>[^/@]+/[^/@]+)(@(?P<revision>[^/]+))?/(?P<file>.+)")


def download(address: str) -> Path:
    """The model's place in the Hub's own cache, with its weights, recipe and labels beside it."""
    if not (parts := ADDRESS.fullmatch(address)):
        raise ModelError(
            f"{address} does not name a file. Write hf://OWNER/REPO/FILE or hf://OWNER/REPO@REVISION/FILE."
        )
    try:
        import huggingface_hub
    except ImportError as error:
        raise UnsupportedError("An hf:// model needs the hub extra: pip install 'nnrun[hub]'.") from error

    file = PurePosixPath(parts["file"])
    try:
        folder = huggingface_hub.snapshot_download(
            parts["repo"], revision=parts["revision"], allow_patterns=_companions(file)
        )
    except Exception as error:  # its kinds differ between versions, and between HTTP clients
        raise ModelError(f"Cannot download {address}: {error}") from error
    if not Path(folder, file).is_file():
        raise ModelError(f"The repository {parts['repo']} has no file {file}.")
    return Path(folder, file)


def _companions(file: PurePosixPath) -> list[str]:
    """Patterns for the model and what belongs to it. ONNX's exporters call its data model.onnx_data or the like."""
    suffixes = [".recipe.json", ".labels.txt", *([".bin"] if file.suffix.lower() == ".xml" else [".data"])]
    configs = [folder / name for folder in config_folders(file) for name in (CONFIG, PREPROCESSOR)]
    return [f"{file}[._]data*", *map(str, [file, *map(file.with_suffix, suffixes), *configs])]
