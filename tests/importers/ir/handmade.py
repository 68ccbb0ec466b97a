"""IR text for tests that need no OpenVINO, or a file that it would not write."""

import numpy as np

import nnrun

PRECISIONS = {"f32": "FP32", "f16": "FP16"}


def _spelled(attributes):
    return " ".join(f'{name}="{value}"' for name, value in attributes.items())


class Net:
    """Each method adds a layer and gives its id, which later layers take as an input."""

    def __init__(self, version=11):
        self.version, self.layers, self.edges, self.weights, self.extra = version, [], [], b"", ""
        self.ports = []

    def add(self, type, *inputs, name=None, names="", dims=(), precision="FP32", version="opset1", tag="", **data):
        id, out = len(self.layers), len(inputs)
        self.ports.append(out)
        self.edges += [
            f'<edge from-layer="{source}" from-port="{self.ports[source]}" to-layer="{id}" to-port="{port}"/>'
            for port, source in enumerate(inputs)
        ]
        ports = "".join(f'<port id="{port}"/>' for port in range(out))
        sizes = "".join(f"<dim>{size}</dim>" for size in dims)
        output = "" if type == "Result" else f'<port id="{out}" precision="{precision}" names="{names}">{sizes}</port>'
        self.layers.append(
            f'<layer id="{id}" name="{name or f"{type.lower()}{id}"}" type="{type}" version="{version}" {tag}>'
            f"<data {_spelled(data)}/><input>{ports}</input><output>{output}</output></layer>"
        )
        return id

    def parameter(self, shape, type="f32", name="x", **more):
        return self.add(
            "Parameter", name=name, shape=shape, element_type=type, precision=PRECISIONS.get(type, type), **more
        )

    def const(self, data, type="f32", shape=None, **more):
        raw = data if isinstance(data, bytes) else data.tobytes()
        shape = ",".join(map(str, data.shape)) if shape is None else shape
        place = {"offset": len(self.weights), "size": len(raw)}
        self.weights += raw
        return self.add("Const", element_type=type, shape=shape, precision=PRECISIONS.get(type, type), **place | more)

    def result(self, source, **more):
        self.add("Result", source, **more)
        return self

    def text(self):
        return (
            f'<net name="net" version="{self.version}"><layers>{"".join(self.layers)}</layers>'
            f"<edges>{''.join(self.edges)}</edges>{self.extra}</net>"
        )

    def load(self):
        return nnrun.load(self.text().encode(), weights=self.weights)

    def run(self, **inputs):
        return nnrun.Session(self.load(), reference=True).run(inputs)


def affine(version=11):
    """y = x + [1, 2, 3]."""
    net = Net(version)
    x, bias = net.parameter("1,3"), net.const(np.array([1, 2, 3], np.float32))
    return net.result(net.add("Add", x, bias, name="y", dims=(1, 3)))
