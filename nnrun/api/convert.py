"""From any format to any other."""

import io
import logging
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from nnrun.api.inputs import read_inputs
from nnrun.api.loading import PathLike
from nnrun.api.model import Model, load
from nnrun.api.saving import Encoding, format_for
from nnrun.api.session import Session
from nnrun.graph import STRING, Data, Recipe

log = logging.getLogger(__name__)


def convert(
    source: Model | PathLike | bytes,
    target: PathLike | BinaryIO,
    *,
    format: str | None = None,
    opset: int | None = None,
    ir_version: int | None = None,
    password: str | bytes | None = None,
    secret: bool = False,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    optimize: bool = False,
    fp16: bool = False,
    recipe: Recipe | None = None,
    labels: Sequence[str] | None = None,
    check: bool | Mapping[str, Any] = False,
) -> dict[str, float]:
    """Write `source` as `Model.save` does, after cutting it at `inputs` and `outputs` and the other changes asked for.

    `password` protects the target; `load` a protected source first. With `check`, source and result run on seeded
    inputs, or on the given ones. The answer is then each output's largest difference, as a share of its largest value.
    """
    encoding = Encoding(format_for(target, format), password, secret, opset, ir_version)
    model = source if isinstance(source, Model) else load(source)
    model._reveal("save or convert it")
    if inputs or outputs:
        model = model.cut(inputs=inputs, outputs=outputs)
    model = model.with_metadata(recipe=recipe and recipe.over(model.recipe), labels=labels)
    result = model.optimized() if optimize else model
    result = result.with_float16_weights() if fp16 else result
    if model.is_protected and password is None:
        log.info("The source is protected by a password or key, and the result is not.")
    if check is False:
        encoding.write(result._network, target)
        return {}

    feed = read_inputs(model) if check is True else check
    expected = _run(model, feed)
    written: PathLike | bytes
    if isinstance(target, str | os.PathLike):
        encoding.write(result._network, written := target)
    else:
        encoding.write(result._network, memory := io.BytesIO())
        target.write(written := memory.getvalue())
    actual = _run(load(written, password=password), feed)
    return {name: _difference(expected[name], actual[name]) for name in expected}


def _run(model: Model, feed: Mapping[str, Any]) -> dict[str, Data]:
    with Session(model) as session:
        return session.run(feed)


def _difference(a: Data, b: Data) -> float:
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return max(map(_difference, a, b), default=0.0)
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray) or a.shape != b.shape or a.dtype == STRING:
        return 0.0 if np.array_equal(a, b) else math.inf
    a, b = (x.astype(np.complex128 if x.dtype.kind == "c" else np.float64) for x in (a, b))
    finite = np.isfinite(a) & np.isfinite(b)
    if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
        return math.inf
    error, largest = np.abs(a[finite] - b[finite]).max(initial=0), np.abs(a[finite]).max(initial=0)
    return float(error / (largest or 1))
