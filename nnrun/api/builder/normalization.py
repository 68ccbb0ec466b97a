"""Normalisation layers."""

from nnrun.api.builder.core import Core, Layout, layer
from nnrun.api.builder.graph_builder import Operand, Tensor


class Normalization(Core):
    """A scale, offset or statistic is one number, or one for each channel."""

    @layer
    def batch_norm(
        self,
        x: Tensor,
        mean: Operand,
        variance: Operand,
        scale: Operand = 1,
        offset: Operand = 0,
        *,
        epsilon: float = 1e-5,
        layout: Layout | None = None,
        name: str = "",
    ) -> Tensor:
        x = self._channels_first(x, layout)
        parameters = self._per_channel(x, scale=scale, offset=offset, mean=mean, variance=variance)
        return self._channels_back(self._g.BatchNormalization(x, *parameters, epsilon=float(epsilon)), layout)

    @layer
    def instance_norm(
        self,
        x: Tensor,
        scale: Operand = 1,
        offset: Operand = 0,
        *,
        epsilon: float = 1e-5,
        layout: Layout | None = None,
        name: str = "",
    ) -> Tensor:
        x = self._channels_first(x, layout)
        parameters = self._per_channel(x, scale=scale, offset=offset)
        return self._channels_back(self._g.InstanceNormalization(x, *parameters, epsilon=float(epsilon)), layout)

    @layer
    def l2_norm(self, x: Tensor, *, epsilon: float = 1e-12, layout: Layout | None = None, name: str = "") -> Tensor:
        """x / sqrt(max(sum of squares over the channels, epsilon))"""
        g = self._g
        g.require_real(x)
        squares = g.ReduceSumSquare(x, [self._channel_axis(layout)])
        return g.Div(x, g.Sqrt(g.Max(squares, g.like(x, epsilon))))

    @layer
    def local_response_norm(
        self,
        x: Tensor,
        size: int,
        *,
        alpha: float = 1e-4,
        beta: float = 0.75,
        bias: float = 1,
        within_channel: bool = False,
        layout: Layout | None = None,
        name: str = "",
    ) -> Tensor:
        """x / (bias + alpha * sum of squares) ** beta, over `size` channels or else a square of that many pixels."""
        g, x, size = self._g, self._channels_first(x, layout), int(size)
        g.require_real(x)
        g.require(size > 0 and size % 2 == 1, "the size must be odd, so that the window has a centre")
        if not within_channel:
            y = g.LRN(x, size=size, alpha=float(alpha * size), beta=float(beta), bias=float(bias))
            return self._channels_back(y, layout)
        rank = x.ndim - 2
        mean = g.AveragePool(
            g.Mul(x, x), kernel_shape=(size,) * rank, pads=(size // 2,) * 2 * rank, count_include_pad=1
        )
        base = g.Add(g.Mul(mean, float(alpha * size**rank)), float(bias))
        return self._channels_back(g.Div(x, g.Pow(base, float(beta))), layout)

    def _per_channel(self, x: Tensor, **parameters: Operand) -> list[Tensor]:
        g = self._g
        g.require_real(x)
        g.require(x.ndim >= 2, "the input needs a batch and channels")
        given = [g.like(x, data, role) for role, data in parameters.items()]
        return [
            each if each.ndim else g.Expand(each, [g.fixed(x.shape[1], "the number of channels")]) for each in given
        ]
