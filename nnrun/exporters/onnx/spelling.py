"""How one node is written at a given opset, or why it cannot be."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnrun.exporters.onnx.schemas import Schema, find_schema, parameter_at, type_name
from nnrun.graph import OPSET, Node, Value, is_float, is_known
from nnrun.ops import OPERATORS
from nnrun.ops.windows import windows


class Misfit(Exception):
    """The opset cannot express the node. The message continues the operator's name: "with dilations"."""


@dataclass
class Spelling:
    schema: Schema
    inputs: list[Value | None]
    #: Only those that differ from their defaults.
    attributes: dict[str, Any]
    #: What the node's bodies take from the outer scope, as their last inputs.
    captures: list[Value | None]


#: Attribute values that are younger than their attributes, with the opset that brought each.
LATER_VALUES = {
    ("Pad", "mode", "wrap"): 19,
    ("Resize", "coordinate_transformation_mode", "half_pixel_symmetric"): 19,
    ("Resize", "coordinate_transformation_mode", "tf_half_pixel_for_nn"): OPSET + 1,
    **{
        (op, "reduction", kind): since
        for op in ("ScatterElements", "ScatterND")
        for kind, since in (("max", 18), ("min", 18), ("mean", 29))
    },
}


def spell(node: Node, opset: int) -> Spelling:
    spelling = spell_form(node, opset)
    schema = spelling.schema
    for values, parameters in ((spelling.inputs, schema.inputs), (node.outputs, schema.outputs)):
        groups: dict[Any, str] = {}
        for index, value in enumerate(values):
            if name := value and type_name(value.type):
                parameter = parameter_at(parameters, index)
                if name not in parameter.types:
                    raise Misfit(f"on {name}")
                if parameter.group and groups.setdefault(parameter.group, name) != name:
                    raise Misfit(f"on {groups[parameter.group]} together with {name}")
    return spelling


def spell_form(node: Node, opset: int) -> Spelling:
    """Like `spell`, but without a look at the element types."""
    if node.op in ("ReadState", "WriteState"):
        raise Misfit(
            f"of the variable {node.attributes['variable']!r}, which lies in a body or does not start as zeros"
        )
    schema = find_schema(node.op, opset) if node.op in OPERATORS else None
    if schema is None:
        raise Misfit(f"({node.obstacle})" if node.obstacle else "")
    defaults = OPERATORS[node.op].defaults
    attributes = {name: x for name, x in node.attributes.items() if not _is_default(x, defaults.get(name))}
    own = {"If": 1, "FlexAttention": 3}.get(schema.name, len(node.inputs) - attributes.pop("captures", 0))
    spelling = Spelling(schema, node.inputs[:own], attributes, node.inputs[own:])
    for adapt in ADAPTERS.get(node.op, ()):
        adapt(spelling, node, opset)
    for name, x in spelling.attributes.items():
        if name not in schema.attributes or (isinstance(x, str) and opset < LATER_VALUES.get((node.op, name, x), 0)):
            raise Misfit(f"with {name}={x}")
    if len(spelling.inputs) not in schema.input_counts:
        raise Misfit(f"with {len(spelling.inputs)} inputs")
    if len(node.outputs) > schema.most_outputs:
        raise Misfit(f"with {len(node.outputs)} outputs")
    return spelling


def _is_default(value: Any, default: Any) -> bool:
    if isinstance(value, float) and isinstance(default, float):
        return bool(np.float32(value) == np.float32(default))  # as the file would hold them
    return value is None or (type(value) is type(default) and not isinstance(value, np.ndarray) and value == default)


# Where a comparison of the schemas does not tell the whole story, an adapter changes the spelling or refuses it.

Adapter = Callable[[Spelling, Node, int], None]
ADAPTERS: dict[str, list[Adapter]] = {}


def adapter(*ops: str, before: int = OPSET + 1) -> Callable[[Callable[[Spelling, Node], None]], None]:
    def register(function: Callable[[Spelling, Node], None]) -> None:
        for op in ops:
            ADAPTERS.setdefault(op, []).append(lambda s, node, opset: function(s, node) if opset < before else None)

    return register


def _refuse_if(condition: Any, reason: str) -> None:
    if condition:
        raise Misfit(reason)


def _take_constant(s: Spelling, index: int, name: str) -> list[int] | None:
    """Remove a last input that used to be an attribute, and give its numbers."""
    s.inputs, value = s.inputs[:index], s.inputs[index] if index < len(s.inputs) else None
    while s.inputs[-1] is None:
        s.inputs.pop()
    _refuse_if(value and not value.tensor.is_constant, f"with {name} that is computed")
    return value.tensor.array().ravel().tolist() if value else None


REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")


@adapter(*(f"Reduce{kind}" for kind in REDUCTIONS), before=18)
def axes_as_attribute(s: Spelling, node: Node) -> None:
    if axes := _take_constant(s, 1, "a list of axes"):
        s.attributes["axes"] = tuple(axes)
        s.attributes.pop("noop_with_empty_axes", None)


@adapter("DFT", before=20)
def axis_as_attribute(s: Spelling, node: Node) -> None:
    [axis] = _take_constant(s, 2, "an axis") or [-2]
    dims = node.operands[0].tensor.dims
    s.attributes["axis"] = axis % len(dims) if dims else axis


@adapter("Split", before=18)
def even_split(s: Spelling, node: Node) -> None:
    dims, count = node.operands[0].tensor.dims, s.attributes.get("num_outputs")
    if dims and count and dims[node.attributes["axis"]] % count == 0:
        del s.attributes["num_outputs"]


@adapter("Split")
def counted_split(s: Spelling, node: Node) -> None:
    if len(s.inputs) == 1 and "num_outputs" in s.schema.attributes:
        s.attributes["num_outputs"] = len(node.outputs)


@adapter("GridSample", before=20)
def planar_grid(s: Spelling, node: Node) -> None:
    _refuse_if(len(node.operands[0].tensor.dims or ()) != 4, "on other than two spatial axes")
    s.attributes["mode"] = {"linear": "bilinear", "cubic": "bicubic"}.get(node.attributes["mode"], "nearest")


@adapter("RoiAlign", before=16)
def unshifted_regions(s: Spelling, node: Node) -> None:
    _refuse_if(not s.attributes.pop("coordinate_transformation_mode", None), "with half-pixel coordinates")


@adapter("GroupNormalization", before=21)
def parameters_per_group(s: Spelling, node: Node) -> None:
    raise Misfit("with a scale for each channel")


@adapter("HammingWindow", before=29)
def exact_hamming(s: Spelling, node: Node) -> None:
    for name, fixed in (("alpha", 25 / 46), ("beta", 21 / 46)):
        _refuse_if(not _is_default(s.attributes.pop(name, None) or 0.0, fixed), "with these coefficients")


@adapter("MeanVarianceNormalization", before=29)
def unstable_variance(s: Spelling, node: Node) -> None:
    raise Misfit("with its variance taken around the mean")


@adapter("Gemm", before=29)
def matrices_only(s: Spelling, node: Node) -> None:
    dims = node.operands[0].tensor.dims
    _refuse_if(dims is not None and len(dims) != 2, "on other than matrices")


@adapter("Mod", before=28)
def truncated_floats(s: Spelling, node: Node) -> None:
    _refuse_if(not node.attributes["fmod"] and is_float(node.operands[0].tensor.dtype), "with fmod=0 on floats")


@adapter("Conv", "ConvInteger", "AveragePool", "LpPool", "MaxPool")
def plain_windows(s: Spelling, node: Node) -> None:
    """Runtimes want a convolution's kernel stated, and some take no automatic padding together with dilations."""
    x, *rest = (value.tensor.dims for value in node.operands)
    kernel = node.attributes["kernel_shape"] or (rest[0] or ())[2:]
    if kernel and is_known(*kernel):
        s.attributes["kernel_shape"] = kernel
    if set(s.attributes.get("dilations", ())) <= {1}:
        s.attributes.pop("dilations", None)
    if "auto_pad" in s.attributes:
        s.attributes.pop("pads", None)
        if "dilations" in s.attributes and x and kernel and is_known(*x[2:], *kernel):
            axes = windows(x[2:], kernel, **node.attributes)
            s.attributes["pads"] = (*(axis.before for axis in axes), *(axis.after for axis in axes))
            del s.attributes["auto_pad"]


@adapter("AveragePool", "LpPool", "MaxPool", before=22)
def rounding_up(s: Spelling, node: Node) -> None:
    """These versions' shapes count a last window that would start in the padding, where ours leave it out."""
    dims = node.operands[0].tensor.dims
    if "ceil_mode" in s.attributes and dims and is_known(*dims[2:]):
        axes = windows(dims[2:], node.attributes["kernel_shape"], **node.attributes)
        spare = [axis.before + axis.size + axis.after - axis.reach for axis in axes]
        if max(spare) > 0:
            _refuse_if(min(spare) < 0, "that rounds up along only some axes")
            del s.attributes["ceil_mode"]
