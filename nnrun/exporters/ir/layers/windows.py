"""Convolution and pooling."""

import math
from typing import Any

import numpy as np

from nnrun.exporters.ir.table import Translator, require, translates
from nnrun.graph import Ints, TensorType, Value, is_known
from nnrun.ops.nn.transposed_convolution import transposed_windows

translates("GlobalAveragePool")(lambda g, x: g.ReduceMean(x, _spatial_axes(x)))
translates("GlobalMaxPool")(lambda g, x: g.ReduceMax(x, _spatial_axes(x)))
translates("GlobalLpPool")(lambda g, x, *, p: g.Pow(g.ReduceSum(g.Pow(g.Abs(x), float(p)), _spatial_axes(x)), 1 / p))


def _spatial_axes(x: Value) -> list[int]:
    return list(range(2, x.tensor.ndim))


def _geometry(
    rank: int, *, strides: Ints | None, dilations: Ints | None, pads: Ints | None, auto_pad: str = "NOTSET", **_: Any
) -> dict[str, Any]:
    pads = pads if pads and auto_pad == "NOTSET" else (0,) * 2 * rank
    return {
        "strides": strides or (1,) * rank,
        "dilations": dilations or (1,) * rank,
        "pads_begin": pads[:rank],
        "pads_end": pads[rank:],
        "auto_pad": auto_pad.lower() if auto_pad.startswith("SAME") else "explicit",
    }


def _convolve(g: Translator, kind: str, x: Value, w: Value, bias: Any, group: int, data: dict[str, Any]) -> Value:
    rank = w.tensor.ndim
    if group > 1:
        sizes = w.tensor.shape[1:]
        w = g.Reshape(
            w, [group, -1, *sizes] if is_known(*sizes) else g.Concat([group, -1], g.Shape(w, start=1), axis=0)
        )
    y = g.layer(f"Group{kind}" if group > 1 else kind, x, w, **data)
    return y if bias is None else g.Add(y, g.per_channel(bias, rank))


@translates("Conv")
def convolution(g: Translator, x: Value, w: Value, bias: Any = None, *, group: int, **geometry: Any) -> Value:
    return _convolve(g, "Convolution-1", x, w, bias, group, _geometry(w.tensor.ndim - 2, **geometry))


@translates("ConvTranspose")
def transposed_convolution(
    g: Translator, x: Value, w: Value, bias: Any = None, *, group: int, **geometry: Any
) -> Value:
    """With explicit pads, since IR's automatic ones differ. Only `output_shape` makes them depend on the input."""
    kernel = w.tensor.shape[2:]
    axes = transposed_windows(x.tensor.shape[2:] if geometry["output_shape"] else [1] * len(kernel), kernel, **geometry)
    data = _geometry(len(axes), **geometry) | {
        "pads_begin": tuple(int(axis.before) for axis in axes),
        "pads_end": tuple(max(axis.after, 0) for axis in axes),
        "output_padding": tuple(max(-axis.after, 0) for axis in axes),
        "auto_pad": "explicit",
    }
    return _convolve(g, "ConvolutionBackpropData-1", x, w, bias, group, data)


@translates("DeformConv")
def deformable_convolution(
    g: Translator, x: Value, w: Value, offsets: Value, bias: Any = None, mask: Any = None, **options: Any
) -> Value:
    require(w.tensor.ndim == 4, "IR deforms only 2-D convolutions")
    data = _geometry(2, **options) | {"group": options["group"], "deformable_group": options["offset_group"]}
    y = g.layer("DeformableConvolution-8", x, offsets, w, mask, bilinear_interpolation_pad=True, **data)
    return y if bias is None else g.Add(y, g.per_channel(bias, 4))


@translates("Col2Im")
def col2im(g: Translator, x: Value, image: Value, block: Value, **geometry: Any) -> Value:
    require(image.tensor.size == 2, "IR folds only 2-D blocks")
    data = _geometry(2, **geometry)
    del data["auto_pad"]
    return g.layer("Col2Im-15", x, image, block, **data)


def _pooling(kernel_shape: Ints, ceil_mode: int, **geometry: Any) -> dict[str, Any]:
    """IR rounds up in another way. More padding at the end, rounded down, gives the same windows at every size."""
    data = _geometry(len(kernel_shape), **geometry)
    data.update(kernel=kernel_shape, rounding_type="floor")
    if ceil_mode and data["auto_pad"] == "explicit":
        axes = list(zip(data["pads_end"], data["strides"], kernel_shape, data["dilations"]))
        require(all(pad <= (size - 1) * gap for pad, _, size, gap in axes), "its padding is wider than its window")
        data["pads_end"] = tuple(min(pad + stride - 1, (size - 1) * gap) for pad, stride, size, gap in axes)
    if max(data["dilations"]) == 1:
        del data["dilations"]
    return data


@translates("MaxPool")
def max_pool(g: Translator, x: Value, *, storage_order: int, **geometry: Any) -> Any:
    data = _pooling(**geometry)
    if "dilations" not in data and len(g.node.outputs) == 1:
        return g.layer("MaxPool-1", x, **data)
    data = {"dilations": (1,) * len(data["kernel"]), "index_element_type": "i64", "axis": 0} | data
    y, places = g.layer(
        "MaxPool-8", x, gives=[g.result.type, TensorType(np.dtype(np.int64), g.result.tensor.dims)], **data
    )
    return y if storage_order else [y, places]


def _average(g: Translator, x: Value, data: dict[str, Any], exclude_pad: bool) -> Value:
    data = {**data, "exclude-pad": exclude_pad}
    return g.layer("AvgPool-16" if "dilations" in data else "AvgPool-1", x, **data)


@translates("AveragePool")
def average_pool(g: Translator, x: Value, *, count_include_pad: int, ceil_mode: int, **geometry: Any) -> Value:
    data, stated = _pooling(ceil_mode=ceil_mode, **geometry), _pooling(ceil_mode=0, **geometry)
    if not count_include_pad or data == stated:
        return _average(g, x, data, exclude_pad=not count_include_pad)
    # The stated padding counts, but what rounding up adds to it does not.
    before, after = stated["pads_begin"], stated["pads_end"]
    x = g.Pad(x, [0, 0, *before, 0, 0, *after]) if any(before + after) else x
    added = tuple(total - pad for total, pad in zip(data["pads_end"], after))
    return _average(g, x, data | {"pads_begin": (0,) * len(added), "pads_end": added}, exclude_pad=True)


@translates("LpPool")
def lp_pool(g: Translator, x: Value, *, p: int, **geometry: Any) -> Value:
    mean = _average(g, g.Pow(g.Abs(x), float(p)), _pooling(**geometry), exclude_pad=False)
    return g.Pow(g.Mul(mean, float(math.prod(geometry["kernel_shape"]))), 1 / p)
