"""The rewrites that prepare a graph for running, once for all input shapes."""

from typing import Any

import numpy as np

from nnrun.graph import Graph, Node, Value
from nnrun.ops import Emitter
from nnrun.transforms.folding import CLEANUP, constant_folding
from nnrun.transforms.recognition import RECOGNITION
from nnrun.transforms.rewrite import rewrite, rule
from nnrun.transforms.scales import SCALES


@rule("Gemm(a, b, ...)")
def gemm_as_matmul(g: Emitter, node: Node, a: Any, b: Any) -> Value | None:
    y = node.outputs[0].tensor
    if y.dtype != np.float32 or any(len(x.dims or ()) != 2 for x in (a.tensor, b.tensor, y)):
        return None
    options = node.attributes
    a, b = (g.Transpose(x, perm=(1, 0)) if options[flag] else x for x, flag in ((a, "transA"), (b, "transB")))
    product = g.Mul(g.MatMul(a, b), float(options["alpha"]))
    if len(node.inputs) < 3 or not options["beta"]:
        return product
    return g.Add(product, g.Mul(node.inputs[2], float(options["beta"])))


@rule("FakeQuantize(x, const(low), const(high), const(bottom), const(top))")
def fake_quantize_as_arithmetic(g: Emitter, node: Node, x: Value, low: Any, high: Any, **ends: Value) -> Value | None:
    if x.tensor.dtype != np.float32 or node.outputs[0].tensor.dims is None:
        return None
    if not (low.weights.array() < high.weights.array()).all():
        return None
    steps = float(node.attributes["levels"] - 1)
    share = g.Div(g.Round(g.Mul(g.Clip(g.Div(g.Sub(x, low), g.Sub(high, low)), 0.0, 1.0), steps)), steps)
    return g.Add(g.Mul(share, g.Sub(ends["top"], ends["bottom"])), ends["bottom"])


@rule("(GroupNormalization | InstanceNormalization)(x, scale, bias)")
def group_norm_as_layer_norm(g: Emitter, node: Node, x: Value, scale: Value, bias: Value) -> Value | None:
    y = node.outputs[0].tensor
    if y.dtype != np.float32 or y.dims is None or y.ndim < 3 or not isinstance(y.shape[1], int) or 0 in y.shape:
        return None
    rows = g.Reshape(x, [0, node.attributes.get("num_groups", y.shape[1]), -1])
    normal = g.Reshape(g.LayerNormalization(rows, 1.0, epsilon=node.attributes["epsilon"]), g.Shape(x))
    per_channel = [-1, *[1] * (y.ndim - 2)]
    return g.Add(g.Mul(normal, g.Reshape(scale, per_channel)), g.Reshape(bias, per_channel))


def _uncast(value: Value) -> Value | None:
    """The 8-bit tensor that this one is a Cast of."""
    source = value.producer.operands[0] if value.producer and value.producer.op == "Cast" else None
    return source if source and source.tensor.dtype in (np.uint8, np.int8) else None


@rule("MatMul(Sub(x, zero), const(w))")
def integer_matmul(g: Emitter, node: Node, x: Value, zero: Value, w: Any) -> Value | None:
    """MatMulInteger, as IR spells it."""
    if x.tensor.dtype != np.int32 or not (_uncast(x) and _uncast(zero)) or zero.tensor.dims != ():
        return None
    weights = w.weights.array()
    if not weights.size or weights.ndim != 2:
        return None
    lowest = weights.min(axis=0, initial=0)
    if (weights.max(axis=0, initial=0) > lowest.astype(int) + 255).any():
        return None
    return g.MatMulInteger(_uncast(x), (weights - lowest).astype(np.uint8), _uncast(zero), (-lowest).astype(np.uint8))


@rule("MatMul(x, DequantizeLinear(const(w), const(w_scale), ...))")
def quantized_matmul(g: Emitter, node: Node, x: Value, w: Value, w_scale: Value) -> Value | None:
    """The QDQ form. Other products may share the dequantised input, so it is not part of the pattern."""
    left, right = x.producer, node.operands[1].producer
    if not (left and right and left.op == "DequantizeLinear") or node.outputs[0].tensor.dtype != np.float32:
        return None
    steps, scale, *zero = left.operands
    if not {steps.tensor.dtype, w.tensor.dtype} <= {np.dtype(np.uint8), np.dtype(np.int8)} or w.tensor.ndim != 2:
        return None
    by_column = w_scale.tensor.size == 1 or (w_scale.tensor.ndim == 1 and right.attributes["axis"] in (1, -1))
    if scale.tensor.dims != () or not by_column or w.tensor.shape[0] > MAX_INTEGER_DEPTH:
        return None
    sums = g.MatMulInteger(steps, w, zero[0] if zero else None, *right.operands[2:])
    return g.Mul(g.Cast(sums, to=np.dtype(np.float32)), g.Mul(scale, w_scale))


#: Sums of more products than this could overflow int32.
MAX_INTEGER_DEPTH = 2**31 // 255**2
LOWERING = [gemm_as_matmul, fake_quantize_as_arithmetic, group_norm_as_layer_norm, integer_matmul]


def rewritten(graph: Graph, fusion: bool) -> Graph:
    # Weights that are stored in 4 bits grow eightfold when they are widened.
    folding = constant_folding(growth=16, allowance=1 << 24)
    if not fusion:
        return rewrite(graph, [folding, *CLEANUP, *LOWERING])
    if any(node.op == "DequantizeLinear" for node in graph.walk()):
        graph = rewrite(graph, [quantized_matmul])  # before folding turns the weights into floats
    return rewrite(graph, [folding, *CLEANUP, *LOWERING, *SCALES, *RECOGNITION])
