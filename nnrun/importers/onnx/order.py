"""Which tensors a node needs, and the order in which nodes can run."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

from onnx import AttributeProto, GraphProto, NodeProto

from nnrun.graph.errors import ModelError


def captured_by(attributes: Iterable[AttributeProto]) -> list[str]:
    """The names that the bodies among these attributes take from the graphs around them."""
    return list(dict.fromkeys(name for a in attributes if a.HasField("g") for name in _free_names(a.g)))


def _free_names(graph: GraphProto) -> list[str]:
    constants = [*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)]
    own = {info.name for info in graph.input} | {tensor.name for tensor in constants}
    own.update(name for node in graph.node for name in node.output)
    used = [name for node in graph.node for name in needed_by(node)] + [output.name for output in graph.output]
    return [name for name in used if name not in own]


def needed_by(node: NodeProto) -> list[str]:
    return [name for name in (*node.input, *captured_by(node.attribute)) if name]


def in_running_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """The file's own order wherever that can run."""
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers:
                raise ModelError(f"The tensor {name!r} is written twice, the second time by a {node.op_type} layer.")
            producers[name] = index
    awaited = [{producers[name] for name in needed_by(node) if name in producers} for node in nodes]
    users = defaultdict(list)
    for index, sources in enumerate(awaited):
        for source in sources:
            users[source].append(index)

    ordered, ready = [], [index for index, sources in enumerate(awaited) if not sources]
    while ready:
        index = heapq.heappop(ready)
        ordered.append(nodes[index])
        for user in users[index]:
            awaited[user].remove(index)
            if not awaited[user]:
                heapq.heappush(ready, user)
    if len(ordered) < len(nodes):
        stuck = next(node for node, sources in zip(nodes, awaited) if sources)
        raise ModelError(f"The graph has a cycle: the {stuck.op_type} layer {stuck.name!r} can never run.")
    return ordered
