"""Writing nnrun's own formats: the .nnr container, and model text with its weights beside it."""

import hashlib

from nnrun.container import Password, checksum_of, lay_out, pack
from nnrun.container.tensors import to_bytes
from nnrun.exporters.files import Files
from nnrun.exporters.native.layout import readable
from nnrun.exporters.native.text import Description
from nnrun.graph import Network


def model_text(network: Network) -> str:
    """The text as a .nnr holds it. Only the small weights are read."""
    return readable(Description(network).document)


def export_nnr(network: Network, stem: str, *, password: Password = None, secret: bool = False) -> Files:
    description = Description(network)
    payload = lay_out(readable(description.document).encode(), _tensors(description))
    return {f"{stem}.nnr": pack(payload, password, secret)}


def export_json(network: Network, stem: str) -> Files:
    description = Description(network)
    document, files = description.document, {}
    if description.tensors:
        payload = lay_out(b"", _tensors(description))
        files[f"{stem}.weights"] = pack(payload)
        document = document | {"weights": {"file": f"{stem}.weights", "checksum": checksum_of(payload)}}
    return files | {f"{stem}.json": [readable(document).encode()]}


def digest(network: Network) -> str:
    """SHA-256 of the graphs and their weights."""
    description = Description(network)
    hasher = hashlib.sha256(readable({"stages": description.document["stages"]}).encode())
    for weights in description.tensors.values():
        hasher.update(to_bytes(weights.stored))
    return hasher.hexdigest()


def _tensors(description: Description) -> dict[str, memoryview]:
    return {key: to_bytes(weights.stored) for key, weights in description.tensors.items()}
