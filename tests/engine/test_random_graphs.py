"""Seeded random graphs give the same results compiled, with fusion on and off, as on the reference."""

import random

import numpy as np
import pytest

import nnrun
from nnrun.graph import Dim, TensorType
from nnrun.graph.errors import ShapeError
from tests.support import assert_close, model_of, noise

ACTIVATIONS = ["Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSwish", "Gelu", "Abs", "Neg", "Elu", "Identity"]


class Grower:
    """Each method adds a layer to an image `x`. One whose operands do not fit is simply not added."""

    def __init__(self, g, seed, x):
        self.g, self.random, self.images = g, random.Random(seed), [x]
        self.pick = self.random.choice

    def weights(self, *shape):
        return noise(*shape, seed=self.random.randrange(99)) / np.float32(np.sqrt(np.prod(shape[1:])))

    def window(self):
        kernel = self.pick([(1, 1), (3, 3), (3, 3), (2, 3)])
        pads = tuple(self.random.randrange(size) for size in kernel * 2)
        return kernel, {"pads": pads, "strides": self.pick([(1, 1), (1, 1), (2, 2), (1, 2)])}

    def conv(self, x, channels):
        group, (kernel, options) = self.pick([1, 1, 2, channels]), self.window()
        filters = channels if group == channels else self.pick([2, 6, 16, 34, channels])
        bias = self.pick([None, self.weights(filters)])
        return self.g.Conv(x, self.weights(filters, max(channels // group, 1), *kernel), bias, group=group, **options)

    def residual(self, x, channels):
        return self.g.Add(x, self.g.Conv(x, self.weights(channels, channels, 3, 3), pads=(1, 1, 1, 1)))

    def deconv(self, x, channels):
        kernel, options = self.window()
        return self.g.ConvTranspose(x, self.weights(channels, 5, *kernel), **options)

    def pool(self, x, channels):
        kernel, options = self.window()
        return getattr(self.g, self.pick(["MaxPool", "AveragePool"]))(x, kernel_shape=kernel, **options)

    def batch_norm(self, x, channels):
        return self.g.BatchNormalization(
            x, *(self.weights(channels) for _ in range(3)), abs(self.weights(channels)) + 0.5
        )

    def activation(self, x, channels):
        return getattr(self.g, self.pick(ACTIVATIONS))(x)

    def constant(self, x, channels):
        other = self.weights(*self.pick([(channels, 1, 1), (1, channels, 1, 1), (1,), ()]))
        operands = self.pick([(x, np.asarray(other)), (np.asarray(other), x)])
        return getattr(self.g, self.pick(["Add", "Mul", "Sub", "Max"]))(*operands)

    def binary(self, x, channels):
        other = self.pick([y for y in self.images if y.tensor.shape == x.tensor.shape])
        return getattr(self.g, self.pick(["Add", "Mul", "Min"]))(x, other)

    def gate(self, x, channels):
        return self.g.Mul(x, self.g.Sigmoid(self.g.ReduceMean(x, self.pick([[2, 3], [1], [-1], [0, 2]]))))

    def concat(self, x, channels):
        other = self.pick([y for y in self.images if y.tensor.shape == x.tensor.shape])
        return self.g.Concat(x, self.g.Tanh(x), other, axis=self.pick([1, 1, 0, 3]))

    def slice(self, x, channels):
        return self.g.Slice(x, *self.pick([([1], [99], [1]), ([0], [99], [2], [2]), ([-1], [-99], [1], [-1])]))

    def pad(self, x, channels):
        return self.g.Pad(x, [0, 0, 1, 0, 0, 1, 0, 2], mode=self.pick(["constant", "edge"]))

    def resize(self, x, channels):
        return self.g.Resize(x, None, np.float32([1, 1, 2, 1.5]), mode=self.pick(["nearest", "linear"]))

    def tokens(self, x, channels):
        g = self.g
        rows = g.Transpose(g.Reshape(x, [0, 0, -1]), perm=(0, 2, 1))
        mixed = g.MatMul(g.Softmax(g.Mul(g.MatMul(rows, g.Transpose(rows, perm=(0, 2, 1))), 0.1)), rows)
        mixed = g.Add(g.MatMul(mixed, self.weights(channels, channels)), rows)
        mixed = g.LayerNormalization(mixed, self.weights(channels), epsilon=0.1)
        return g.Reshape(g.Transpose(mixed, perm=(0, 2, 1)), g.Shape(x))

    def grow(self):
        layers = [self.conv] * 4 + [self.activation] * 3 + [self.constant, self.binary] * 2
        layers += [self.residual, self.deconv, self.pool, self.batch_norm, self.gate, self.concat]
        layers += [self.slice, self.pad, self.resize, self.tokens]
        while len(self.images) < 9:
            x = self.pick([self.images[-1]] * 8 + self.images)
            try:
                y = self.pick(layers)(x, x.tensor.shape[1])
            except ShapeError:
                continue
            if y.tensor.is_static and 0 < y.tensor.size < 30_000:
                self.images.append(y)
        return [self.images[-1], self.pick(self.images)]


@pytest.mark.parametrize("seed", range(150))
def test_compiled_equals_reference(seed):
    choose = random.Random(seed).choice
    x = noise(choose([1, 1, 2]), choose([1, 3, 16, 20]), choose([1, 5, 14]), choose([2, 9, 15]))
    model = model_of(lambda g, x: Grower(g, seed, x).grow(), x=x)
    expected = nnrun.Session(model, reference=True).run({"x": x})
    for fusion in True, False:
        with nnrun.Session(model, fusion=fusion, threads=choose([1, 2, 3])) as session:
            for name, y in session.run({"x": x}).items():
                assert_close(y, expected[name], 1e-4)


def test_free_sizes_with_shape_arithmetic_are_right_at_each_size():
    free = TensorType(np.dtype("float32"), (1, 4, Dim("height"), Dim("width")))
    model = model_of(lambda g, x: Grower(g, 0, x).tokens(x, 4), x=free)
    session = nnrun.Session(model)
    for x in noise(1, 4, 3, 5), noise(1, 4, 9, 2), noise(1, 4, 3, 5, seed=1):
        assert_close(session.run({"x": x})["y"], nnrun.Session(model, reference=True).run({"x": x})["y"])
