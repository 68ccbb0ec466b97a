"""Activation layers."""

from nnrun.api.builder.core import Core, layer
from nnrun.api.builder.graph_builder import Operand, Tensor


class Activations(Core):
    @layer
    def relu(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Relu(x)

    @layer
    def soft_relu(self, x: Tensor, *, name: str = "") -> Tensor:
        """log(1 + exp(x))"""
        return self._g.Softplus(x)

    @layer
    def sigmoid(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Sigmoid(x)

    @layer
    def hard_swish(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.HardSwish(x)

    @layer
    def gelu(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Gelu(x)

    @layer
    def bounded_relu(self, x: Tensor, *, low: float = 0, high: float = 6, name: str = "") -> Tensor:
        self._g.require(low <= high, f"the lower bound, {low}, is above the upper one, {high}")
        return self._g.Clip(*self._g.alike(x, low, high))

    @layer
    def leaky_relu(self, x: Tensor, slope: float = 0.01, *, name: str = "") -> Tensor:
        return self._g.LeakyRelu(x, alpha=float(slope))

    @layer
    def prelu(self, x: Tensor, slopes: Operand, *, name: str = "") -> Tensor:
        """The slopes broadcast as in NumPy, so one for each NCHW channel has the shape Cx1x1."""
        return self._g.PRelu(x, self._g.like(x, slopes, "slopes"))

    @layer
    def elu(self, x: Tensor, alpha: float = 1, *, name: str = "") -> Tensor:
        return self._g.Elu(x, alpha=float(alpha))

    @layer
    def tanh(self, x: Tensor, *, scale: float = 1, gain: float = 1, name: str = "") -> Tensor:
        """scale * tanh(gain * x)"""
        return self._times(self._g.Tanh(self._times(x, gain)), scale)

    @layer
    def linear(self, x: Tensor, scale: Operand = 1, offset: Operand = 0, *, name: str = "") -> Tensor:
        """scale * x + offset"""
        g = self._g
        return g.Add(g.Mul(x, g.like(x, scale, "scale")), g.like(x, offset, "offset"))

    @layer
    def softmax(self, x: Tensor, axis: int = -1, *, beta: float = 1, name: str = "") -> Tensor:
        """Of beta * x."""
        return self._g.Softmax(self._times(x, beta), axis=int(axis))

    @layer
    def log_softmax(self, x: Tensor, axis: int = -1, *, beta: float = 1, name: str = "") -> Tensor:
        return self._g.LogSoftmax(self._times(x, beta), axis=int(axis))

    def _times(self, x: Tensor, factor: float) -> Tensor:
        return x if factor == 1 else self._g.Mul(x, self._g.like(x, factor))
