"""Convolution, pooling and fully connected layers."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from nnrun.graph import Ints, Value, Weights
from nnrun.graph.errors import UnsupportedError
from nnrun.importers.ir.document import XmlLayer, attribute
from nnrun.importers.ir.layers import convolution as v10
from nnrun.importers.ir.layers.pooling import average_pool, max_pool
from nnrun.importers.ir.legacy.reader import LegacyReader
from nnrun.importers.ir.legacy.table import converts, first_that_fits
from nnrun.ops import Emitter
from nnrun.ops.core.rules import require


def _as_v10(layer: XmlLayer, **more: str) -> XmlLayer:
    """The layer with its window spelled as in version 10. Version 2 has an attribute for each axis."""
    if layer.get("kernel", Ints, ()):
        before = layer.attributes.get("pads_begin", "")
        return replace(
            layer, attributes=layer.attributes | {"pads_end": layer.attributes.get("pads_end") or before} | more
        )
    before_y, before_x = layer.get("pad_y", int, 0), layer.get("pad_x", int, 0)
    window = {
        "kernel": [layer.get(f"kernel_{axis}", int) for axis in "yx"],
        "strides": [layer.get(f"stride_{axis}", int, 1) or 1 for axis in "yx"],
        "dilations": [layer.get(f"dilation_{axis}", int, 1) for axis in "yx"],
        "pads_begin": [before_y, before_x],
        "pads_end": [layer.get("pad_b", int, before_y), layer.get("pad_r", int, before_x)],
    }
    return replace(layer, attributes=layer.attributes | {name: str(pair) for name, pair in window.items()} | more)


def _parameters(
    g: Emitter, layer: XmlLayer, reader: LegacyReader, shape: Ints, inputs: tuple[Value, ...]
) -> tuple[Value, Value | None]:
    """Weights and biases are blobs, unless they pass through other layers first, as quantised ones do."""
    w = g.Reshape(inputs[0], list(shape)) if inputs else reader.required_blob(g, layer, "weights", shape)
    return w, g.Reshape(inputs[1], [-1]) if inputs[1:] else reader.blob(g, layer, "biases")


@converts("Convolution")
def convolution(
    g: Emitter, x: Value, *inputs: Value, output: int, group: int = 1, layer: XmlLayer, reader: LegacyReader
) -> Value:
    layer = _as_v10(layer)
    shape = (output, x.tensor.shape[1] // group, *layer.get("kernel", Ints))
    return g.Conv(x, *_parameters(g, layer, reader, shape, inputs), group=group, **v10.geometry(layer))


@converts("Deconvolution")
def deconvolution(
    g: Emitter, x: Value, *inputs: Value, output: int, group: int = 1, layer: XmlLayer, reader: LegacyReader
) -> Value:
    """With `auto_pad` it transposes a convolution padded that way. Only the port tells of output padding."""
    layer = _as_v10(layer)
    shape = (x.tensor.shape[1], output // group, *layer.get("kernel", Ints))
    operands, geometry = (x, *_parameters(g, layer, reader, shape, inputs)), v10.geometry(layer) | {"group": group}
    sizes = Emitter().ConvTranspose(*operands, **geometry).tensor.shape[2:]
    extra = tuple(int(stated) - size for stated, size in zip(layer.outputs[0].dims[2:], sizes))
    return g.ConvTranspose(*operands, output_padding=extra if any(extra) and min(extra) >= 0 else None, **geometry)


@converts("BinaryConvolution")
def binary_convolution(
    g: Emitter, x: Value, *, output: int, group: int = 1, pad_value: float = 0.0, layer: XmlLayer, reader: LegacyReader
) -> Value:
    if group != 1:
        raise UnsupportedError("it has groups")
    layer = _as_v10(layer)
    shape, blob = (output, x.tensor.shape[1], *layer.get("kernel", Ints)), layer.element.find(".//weights")
    count = math.prod(shape)
    require(blob is not None and attribute(blob, "size", int) * 8 >= count, f"it needs {count:,} bits of weights")
    assert blob is not None
    packed = reader.weights.weights("u8", (-(-count // 8),), attribute(blob, "offset", int), count, layer)
    bits = Weights(
        packed.dtype, shape, packed.dtype, lambda: np.unpackbits(packed.stored, count=count, bitorder="little")
    )
    return v10.binary_convolution(
        g, x, g.constant(bits, name=f"{layer.name}/weights"), pad_value=pad_value, layer=layer
    )


@converts("Pooling")
def pooling(
    g: Emitter,
    x: Value,
    *,
    pool_method: Literal["max", "avg"] = "max",
    exclude_pad: bool = False,
    rounding_type: Literal["floor", "ceil"] = "ceil",
    layer: XmlLayer,
) -> Value:
    def rounded(rounding: str, g: Emitter) -> Any:
        spelled = _as_v10(layer, rounding_type=rounding)
        if pool_method == "max":
            return max_pool(g, x, layer=spelled)[0]
        return average_pool(g, x, exclude_pad=exclude_pad, layer=spelled)

    return first_that_fits(g, layer, *(partial(rounded, way) for way in (rounding_type, "ceil_torch", "floor", "ceil")))


@converts("FullyConnected", "InnerProduct")
def fully_connected(
    g: Emitter, x: Value, *inputs: Value, out_size: int, layer: XmlLayer, reader: LegacyReader
) -> Value:
    if len(layer.outputs[0].dims) > 2:  # a matrix product on the last axis, as in sequence models
        w, bias = _parameters(g, layer, reader, (out_size, x.tensor.shape[-1]), inputs)
        y = g.MatMul(x, g.Transpose(w))
        return g.Add(y, bias) if bias else y
    w, bias = _parameters(g, layer, reader, (out_size, math.prod(x.tensor.shape[1:])), inputs)
    return g.Gemm(x if x.tensor.ndim == 2 else g.Flatten(x), w, bias, transB=1)
