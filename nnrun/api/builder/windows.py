"""Layers with weights, pooling and resizing."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from nnrun.api.builder.core import Core, Layout, Margins, layer
from nnrun.api.builder.graph_builder import Operand, Tensor

#: One number for all spatial axes, or one for each.
Spatial: TypeAlias = int | Sequence[int]
Padding: TypeAlias = Literal["same", "valid"] | Margins


class Windows(Core):
    """The input's rank decides whether a layer is 1-, 2- or 3-dimensional."""

    @layer
    def convolution(
        self,
        x: Tensor,
        weights: Operand,
        bias: Operand | None = None,
        *,
        stride: Spatial = 1,
        padding: Padding = 0,
        dilation: Spatial = 1,
        groups: int = 1,
        layout: Layout | None = None,
        name: str = "",
    ) -> Tensor:
        """The weights are OIHW for NCHW, and OHWI for NHWC."""
        g, geometry = self._g, self._geometry(x, stride, padding, dilation)
        x, w = self._channels_first(x, layout), self._channels_first(g.like(x, weights, "weights"), layout)
        return self._channels_back(g.Conv(x, w, g.like(x, bias, "bias"), group=int(groups), **geometry), layout)

    @layer
    def depthwise_convolution(
        self,
        x: Tensor,
        weights: Operand,
        bias: Operand | None = None,
        *,
        stride: Spatial = 1,
        padding: Padding = 0,
        dilation: Spatial = 1,
        layout: Layout | None = None,
        name: str = "",
    ) -> Tensor:
        """The weights are O1HW for NCHW, and 1HWO for NHWC. Each input channel's outputs are neighbours."""
        g, geometry = self._g, self._geometry(x, stride, padding, dilation)
        x, w = self._channels_first(x, layout), g.like(x, weights, "weights")
        if self._channel_axis(layout) == -1:
            w = g.Transpose(w, perm=(w.ndim - 1, *range(w.ndim - 1)))
        group = g.fixed(x.shape[1], "the number of channels")
        return self._channels_back(g.Conv(x, w, g.like(x, bias, "bias"), group=group, **geometry), layout)

    @layer
    def transposed_convolution(
        self,
        x: Tensor,
        weights: Operand,
        bias: Operand | None = None,
        *,
        stride: Spatial = 1,
        padding: Padding = 0,
        dilation: Spatial = 1,
        output_padding: Spatial = 0,
        layout: Layout | None = None,
        name: str = "",
    ) -> Tensor:
        """The weights are laid out as for `convolution`. `padding` is cut off the output."""
        g, geometry = self._g, self._geometry(x, stride, padding, dilation)
        geometry["output_padding"] = self._per_axis(output_padding, x.ndim - 2, "the output padding")
        x, w = self._channels_first(x, layout), self._channels_first(g.like(x, weights, "weights"), layout)
        w = g.Transpose(w, perm=(1, 0, *range(2, w.ndim)))
        return self._channels_back(g.ConvTranspose(x, w, g.like(x, bias, "bias"), **geometry), layout)

    @layer
    def fully_connected(self, x: Tensor, weights: Operand, bias: Operand | None = None, *, name: str = "") -> Tensor:
        """The weights have a row for each output. All axes after the first are flattened into one."""
        g = self._g
        g.require_real(x)
        rows = x if x.ndim == 2 else g.Flatten(x)
        return g.Gemm(rows, g.like(x, weights, "weights"), g.like(x, bias, "bias"), transB=1)

    @layer
    def matmul(
        self, a: Operand, b: Operand, *, transpose_a: bool = False, transpose_b: bool = False, name: str = ""
    ) -> Tensor:
        """Multiplies the matrices in the last two axes. The other axes broadcast."""
        g = self._g

        def swapped(x: Tensor) -> Tensor:
            g.require(x.ndim >= 2, "only a matrix can be transposed")
            return g.Transpose(x, perm=(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))

        a, b = g.alike(a, b)
        return g.MatMul(swapped(a) if transpose_a else a, swapped(b) if transpose_b else b)

    @layer
    def pooling(
        self,
        x: Tensor,
        kind: Literal["max", "average", "l2"],
        window: Spatial,
        *,
        stride: Spatial | None = None,
        padding: Padding = 0,
        round_up: bool = False,
        count_padding: bool = False,
        layout: Layout | None = None,
        name: str = "",
    ) -> Tensor:
        """The stride is the window's size unless it is given. "l2" is the root of the mean square."""
        g, geometry = self._g, self._geometry(x, window if stride is None else stride, padding)
        geometry |= {"kernel_shape": self._per_axis(window, x.ndim - 2, "the window"), "ceil_mode": int(round_up)}

        def average(x: Tensor) -> Tensor:
            return g.AveragePool(x, count_include_pad=int(count_padding), **geometry)

        kinds = {
            "max": lambda x: g.MaxPool(x, **geometry),
            "average": average,
            "l2": lambda x: g.Sqrt(average(g.Mul(x, x))),
        }
        return self._channels_back(g.choose(kinds, kind, "the kind")(self._channels_first(x, layout)), layout)

    @layer
    def resize(
        self,
        x: Tensor,
        size: Spatial,
        method: Literal["bilinear", "nearest"] = "bilinear",
        *,
        coordinates: Literal["half_pixel", "align_corners", "asymmetric"] = "half_pixel",
        layout: Layout | None = None,
        name: str = "",
    ) -> Tensor:
        """`coordinates` lines up the pictures' outer edges, their corner pixels, or only their first pixels."""
        g, x = self._g, self._channels_first(x, layout)
        roundings = {"half_pixel": "round_prefer_ceil", "align_corners": "round_prefer_ceil", "asymmetric": "floor"}
        y = g.Resize(
            x,
            None,
            None,
            self._per_axis(size, x.ndim - 2, "the size"),
            axes=tuple(range(2, x.ndim)),
            mode=g.choose({"bilinear": "linear", "nearest": "nearest"}, method, "the method"),
            nearest_mode=g.choose(roundings, coordinates, "coordinates"),
            coordinate_transformation_mode=coordinates,
        )
        return self._channels_back(y, layout)

    def _geometry(self, x: Tensor, stride: Spatial, padding: Padding, dilation: Spatial = 1) -> dict[str, Any]:
        rank = x.ndim - 2
        self._g.require_real(x)
        self._g.require(rank > 0, "the input needs a batch, channels and at least one spatial axis")
        steps = {
            "strides": self._per_axis(stride, rank, "the stride"),
            "dilations": self._per_axis(dilation, rank, "the dilation"),
        }
        if isinstance(padding, str):
            return steps | {"auto_pad": self._g.choose({"same": "SAME_UPPER", "valid": "NOTSET"}, padding, "padding")}
        return steps | {"pads": self._margins(padding, rank, "the padding")}
