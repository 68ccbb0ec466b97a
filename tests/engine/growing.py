"""Random graphs in which every routine meets every kind of view, placement and neighbour."""

import math
import random

import numpy as np

from nnrun.graph.errors import ShapeError
from tests.support import graph_of, noise

ACTIVATIONS = ["Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSwish", "HardSigmoid", "Gelu", "Abs", "Neg", "Elu", "Erf"]
FLOAT32 = np.dtype("float32")


def random_graph(seed):
    """The graph and its input, which is an image more often than not."""
    pick = random.Random(seed).choice
    sizes = [pick([1, 1, 2]), pick([1, 3, 16, 20]), pick([1, 5, 14]), pick([1, 2, 9, 15])]
    x = noise(*pick([sizes] * 6 + [sizes[:3], sizes[1:], sizes[2:], sizes[3:], [], [*sizes[:3], 2, 3]]))
    return graph_of(lambda g, x: Grower(g, seed, x).grow(), x=x), x


class Grower:
    """Each public method adds a layer to a tensor `x`. One whose operands do not fit is left out."""

    def __init__(self, g, seed, x):
        self.g, self.random, self.tensors = g, random.Random(seed), [x]
        self.pick = self.random.choice
        #: Those that hold the input's very numbers. Only they are rounded or compared, which would magnify an error.
        self.exact = [x]

    def grow(self):
        moves = [self.transpose, self.slice, self.expand, self.reshape, self.split, self.concat, self.concat]
        moves += [self.pad, self.tile, self.depth_to_space, self.python_step, self.new_stage, self.sequence]
        moves += [self.gather, self.in_float64]
        images = [self.conv] * 3 + [self.separable, self.residual, self.deconv, self.pool, self.batch_norm, self.resize]
        others = [self.activation] * 3 + [self.constant, self.binary, self.product] * 2
        others += [self.reduce, self.normalize, self.attention, self.quantize, self.where, self.branch]
        others += [self.top, self.loop]
        while len(self.tensors) < 10:
            x = self.pick([self.tensors[-1]] * 8 + self.tensors)
            layer, before = self.pick(moves + others + images * 2 * (x.tensor.ndim > 2)), len(self.g.nodes)
            try:
                y = layer(x, x.tensor.shape)
            except ShapeError:
                y = None
            if y and y.tensor.is_static and 0 < y.tensor.size < 20_000 and y.tensor.ndim < 6:
                self.tensors.append(y)
                self.exact += [y] * (layer in moves and set(self.tensors[:-1]) <= set(self.exact))
            else:
                del self.g.nodes[before:]
        return [self.tensors[-1], self.pick(self.tensors)]

    def _op(self, *names):
        return getattr(self.g, self.pick(names))

    def _weights(self, *shape):
        return np.asarray(noise(*shape, seed=self.random.randrange(99)) / math.sqrt(math.prod(shape[1:])))

    def _axis(self, shape):
        return self.random.randrange(-len(shape), len(shape)) if shape else 0

    def _partner(self, shape):
        """An earlier tensor of this shape, or a constant that is broadcast to it."""
        spread = self.g.Expand(self._weights(*self._collapsed(shape)), list(shape))
        return self.pick([y for y in self.tensors if y.tensor.shape == shape] * 3 + [spread])

    def _collapsed(self, shape):
        """A shape that broadcasts to this one."""
        kept = self.pick([{1}, {len(shape) - 1}, set(), set(range(len(shape)))])
        sizes = [size if axis in kept else 1 for axis, size in enumerate(shape)]
        return sizes[self.pick([0, 0, 1, len(shape)]) :]

    def _window(self, shape, dilated=True):
        rank = len(shape) - 2
        kernel = self.pick([(1, 1, 1), (3, 3, 3), (3, 3, 3), (2, 3, 1), (5, 1, 2)])[:rank]
        options = {"pads": tuple(self.random.randrange(size) for size in kernel * 2)}
        options["strides"] = self.pick([(1, 1, 1), (1, 1, 1), (2, 2, 2), (1, 2, 3)])[:rank]
        options["dilations"] = self.pick([None] * 4 + [(2, 1, 2)[:rank]] * dilated)
        return kernel, options

    # Moves

    def transpose(self, x, shape):
        return self.g.Transpose(x, perm=self.pick([None, tuple(self.random.sample(range(len(shape)), len(shape)))]))

    def slice(self, x, shape):
        start, end, step = self.pick([(1, 99, 1), (0, 99, 2), (-1, -99, -1), (-1, -99, -2), (0, 1, 1)])
        return self.g.Slice(x, [start], [end], [self._axis(shape)], [step])

    def expand(self, x, shape):
        return self.g.Expand(x, self.pick([[], [], [2]]) + [self.pick([1, 3, 16]) if n == 1 else n for n in shape])

    def reshape(self, x, shape):
        return self.g.Reshape(x, self.pick([[-1], [0, -1], [0, 0, -1], [1, *shape], [*shape, 1], shape[::-1], [2, -1]]))

    def split(self, x, shape):
        return self.pick(self.g.Split(x, axis=self._axis(shape), num_outputs=2, outputs=2))

    def concat(self, x, shape):
        parts = self.random.sample([x, x, self.g.Neg(x), self._partner(shape)], self.pick([2, 3]))
        return self.g.Concat(*parts, axis=self.pick([1, self._axis(shape)]))

    def pad(self, x, shape):
        pads = [self.pick([0, 0, 1, 2]) for _ in shape * 2]
        return self.g.Pad(
            x, pads, self.pick([None, 0.5]), mode=self.pick(["constant", "constant", "edge", "reflect", "wrap"])
        )

    def tile(self, x, shape):
        return self.g.Tile(x, [self.pick([1, 1, 2]) for _ in shape])

    def depth_to_space(self, x, shape):
        return self.g.DepthToSpace(x, blocksize=self.pick([1, 2, 2]), mode=self.pick(["DCR", "CRD"]))

    def python_step(self, x, shape):
        return self.g.Mean(x)

    def gather(self, x, shape):
        from_data = self.g.ArgMax(self.tensors[0], axis=0) if self.tensors[0].tensor.size < 9 and shape else None
        indices = self.pick([[0, -1], 0, [[-1], [0], [0]], self.g.Min(from_data, 0) if from_data else [0]])
        return self.g.Gather(x, indices, axis=self._axis(shape))

    def in_float64(self, x, shape):
        wide = self.g.Cast(x, to=np.dtype("float64"))
        return self.g.Cast(self.pick([self.transpose, self.slice, self.pad, self.tile])(wide, shape), to=FLOAT32)

    def new_stage(self, x, shape):
        """Through a size that depends on data."""
        flat = self.g.Reshape(x, [-1])
        return self.g.Reshape(self.g.Compress(flat, self.g.Not(self.g.Less(flat, flat))), list(shape))

    def sequence(self, x, shape):
        return self.g.SequenceAt(self.g.SequenceConstruct(self._partner(shape), x), self.pick([0, 1]))

    # Images

    def conv(self, x, shape, kernel=None, group=None):
        kernel, options = (kernel, {}) if kernel else self._window(shape)
        group = group or self.pick([1, 1, 2, shape[1]])
        filters = shape[1] if group == shape[1] > 1 else self.pick([1, 2, 6, 16, 34, shape[1]])
        w, bias = self._weights(filters, max(shape[1] // group, 1), *kernel), self.pick([None, self._weights(filters)])
        return self._finished(self.g.Conv(x, w, bias, group=group, **options))

    def _finished(self, y):
        """With some of what an epilogue may hold."""
        for layer in self.constant, self.binary, self.activation:
            y = layer(y, y.tensor.shape) if self.random.random() < 0.3 else y
        return y

    def separable(self, x, shape):
        ones = (1,) * (len(shape) - 2)
        x = self.pick([x, self.conv(x, shape, ones, group=1)])
        x = self.conv(x, x.tensor.shape, group=x.tensor.shape[1])
        return self.conv(x, x.tensor.shape, ones, group=1)

    def residual(self, x, shape):
        rank = len(shape) - 2
        return self.g.Add(x, self.g.Conv(x, self._weights(shape[1], shape[1], *[3] * rank), pads=(1, 1) * rank))

    def deconv(self, x, shape):
        kernel, options = self._window(shape, dilated=False)
        w = self._weights(shape[1], self.pick([1, 5]), *kernel)
        return self._finished(self.g.ConvTranspose(x, w, group=self.pick([1, 1, shape[1]]), **options))

    def pool(self, x, shape):
        kernel, options = self._window(shape, dilated=False)
        return self._op("MaxPool", "AveragePool")(x, kernel_shape=kernel, ceil_mode=self.pick([0, 1]), **options)

    def batch_norm(self, x, shape):
        scale, bias, mean, variance = (self._weights(shape[1]) for _ in range(4))
        return self.g.BatchNormalization(x, scale, bias, mean, abs(variance) + 0.5)

    def resize(self, x, shape):
        scales = np.float32([self.pick([1, 1, 2, 1.5, 0.6]) for _ in shape])
        return self.g.Resize(x, None, scales, mode=self.pick(["nearest", "linear"]))

    # Any tensor

    def activation(self, x, shape):
        return self._op(*ACTIVATIONS)(x)

    def constant(self, x, shape):
        operands = self.random.sample([x, self._weights(*self._collapsed(shape))], 2)
        return self._op("Add", "Add", "Mul", "Sub", "Max")(*operands)

    def binary(self, x, shape):
        return self._op("Add", "Add", "Mul", "Min")(x, self._partner(shape))

    def product(self, x, shape):
        if not shape:
            return None
        w = self._weights(self.pick([1, 7, 33]), shape[-1]).T
        left, right = self.pick([(x, w), (x, w), (x, w[:, 0]), (w.T, self._flipped(x)), (x, self._flipped(x))])
        return self._finished(self.g.MatMul(left, right))

    def _flipped(self, x):
        axes = list(range(x.tensor.ndim))
        return self.g.Transpose(self.g.Tanh(x), perm=(*axes[:-2], *axes[:-3:-1]))

    def reduce(self, x, shape):
        axes = self.pick([[-1], [self._axis(shape)], [2, 3], [0, 2], None])
        y = self._op("ReduceMean", "ReduceMax", "ReduceMin", "ReduceSum")(x, axes, keepdims=self.pick([0, 1, 1]))
        return self.pick([y, self.g.Mul(x, self.g.Sigmoid(y))])

    def normalize(self, x, shape):
        if self.random.random() < 0.5:
            return self.g.Softmax(self.g.Tanh(x) if x not in self.exact else x, axis=self._axis(shape))
        return self._op("LayerNormalization", "RMSNormalization")(x, self._partner(shape[-1:]), epsilon=0.1)

    def attention(self, x, shape):
        scores = self.g.Mul(self.g.MatMul(x, self._flipped(x)), 0.1)
        scores = self.pick([scores, self.g.Add(scores, self._partner(scores.tensor.shape))])
        return self.g.MatMul(self.g.Softmax(scores), self._partner(shape))

    def quantize(self, x, shape):
        g, x = self.g, self.pick(self.exact)
        steps, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
        if self.random.random() < 0.5:
            scale, zero = np.float32(0.03), self.pick([np.uint8(99), np.int8(-3)])
            steps = g.QuantizeLinear(x, scale, zero)
        steps = self.pick([steps, steps, g.Transpose(steps)])
        real = g.DequantizeLinear(steps, scale, zero)
        if not x.tensor.ndim or self.random.random() < 0.3:
            return real
        w = (noise(steps.tensor.shape[-1], 5) * 30).astype(np.int8)
        return self._finished(g.MatMul(real, g.DequantizeLinear(w, self._weights(5) / 99)))

    def where(self, x, shape):
        signs = self.g.Less(self.pick(self.exact), 0.0)
        return self.pick([self.g.Where(signs, x, 0.5), self.g.Mul(x, self.g.Cast(signs, to=FLOAT32))])

    def top(self, x, shape):
        return self.g.TopK(x, [self.pick([1, 2])], axis=self._axis(shape), largest=self.pick([0, 1]))

    def loop(self, x, shape):
        step = graph_of(
            lambda g, i, on, y, x: [on, g.Tanh(g.Add(y, x))], i=np.array(0), on=np.array(True), y=x.type, x=x.type
        )
        return self.g.Loop(self.pick([0, 1, 2, 3]), None, self._partner(shape), x, body=step, captures=1)

    def branch(self, x, shape):
        bodies = [graph_of(lambda g, x: g.Relu(x), x=x.type), graph_of(lambda g, x: x, x=x.type)]
        then, otherwise = self.random.sample(bodies, 2)
        condition = self.g.Less(self.g.ReduceMax(self.tensors[0], keepdims=0), 1.0)
        return self.g.If(condition, x, then_branch=then, else_branch=otherwise)
