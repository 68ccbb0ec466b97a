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


# Weights that are stored in 4 bits grow eightfold when they are widened.
FOLDING = constant_folding(growth=16, allowance=1 << 24)


def rewritten(graph: Graph, fusion: bool) -> Graph:
    return rewrite(graph, [FOLDING, *CLEANUP, gemm_as_matmul, *([*SCALES, *RECOGNITION] if fusion else [])])
