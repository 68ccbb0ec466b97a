"""Layers that read or change a tensor's shape."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from nnrun.api.builder.core import Core, Layout, Margins, element_type, integers, layer
from nnrun.api.builder.graph_builder import Operand, Tensor
from nnrun.graph import differ, is_known


class Shapes(Core):
    """A shape argument is a list of sizes, or a tensor that holds them."""

    @layer
    def shape(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Shape(x)

    @layer
    def rank(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Size(self._g.Shape(x))

    @layer
    def fill(
        self, shape: Sequence[int] | Tensor, value: Operand, dtype: DTypeLike = "float32", *, name: str = ""
    ) -> Tensor:
        value = self._g.operand(value, element_type(dtype), "value")
        self._g.require_shape(value, (), "the value")
        return self._g.Expand(value, self._sizes(shape))

    @layer
    def reshape(self, x: Tensor, shape: Sequence[int] | Tensor, *, name: str = "") -> Tensor:
        """One size may be -1, which takes what is left."""
        sizes = self._sizes(shape)
        return self._g.Reshape(x, sizes, allowzero=int(isinstance(sizes, Tensor) or 0 in sizes))

    @layer
    def broadcast_to(self, x: Tensor, shape: Sequence[int] | Tensor, *, name: str = "") -> Tensor:
        y = self._g.Expand(x, self._sizes(shape))
        if not isinstance(shape, Tensor):
            self._g.require_shape(y, integers(shape), "the result")  # Expand would stretch the shape too
        return y

    @layer
    def tile(self, x: Tensor, repeats: Sequence[int] | Tensor, *, name: str = "") -> Tensor:
        return self._g.Tile(x, self._sizes(repeats))

    @layer
    def transpose(self, x: Tensor, sources: Sequence[int], *, name: str = "") -> Tensor:
        """Axis i of the result comes from axis `sources[i]`, as in NumPy."""
        return self._g.Transpose(x, perm=self._order(x, sources))

    @layer
    def permute(self, x: Tensor, destinations: Sequence[int], *, name: str = "") -> Tensor:
        """Axis i of the input goes to axis `destinations[i]`."""
        return self._g.Transpose(x, perm=integers(np.argsort(self._order(x, destinations))))

    @layer
    def channel_shuffle(self, x: Tensor, groups: int, *, axis: int | None = None, name: str = "") -> Tensor:
        """Deals out one channel of each group in turn. The axis is the layout's channel axis, unless it is given."""
        g = self._g
        axis = g.axis(self._channel_axis(None) if axis is None else axis, x.ndim)
        channels = g.fixed(x.shape[axis], "the number of channels")
        g.require(groups > 0 and channels % groups == 0, f"{channels} channels cannot form {groups} groups")
        return g.Gather(x, np.arange(channels).reshape(groups, -1).T.ravel(), axis=axis)

    @layer
    def depth_to_space(self, x: Tensor, block: int, *, layout: Layout | None = None, name: str = "") -> Tensor:
        """Along the channels, the position within a block varies slowest."""
        return self._channels_back(self._g.DepthToSpace(self._channels_first(x, layout), blocksize=int(block)), layout)

    @layer
    def space_to_depth(self, x: Tensor, block: int, *, layout: Layout | None = None, name: str = "") -> Tensor:
        return self._channels_back(self._g.SpaceToDepth(self._channels_first(x, layout), blocksize=int(block)), layout)

    @layer
    def space_to_batch(
        self,
        x: Tensor,
        block: int | Sequence[int],
        padding: Margins = 0,
        *,
        layout: Layout | None = None,
        name: str = "",
    ) -> Tensor:
        """Along the batch, the position within a block varies slowest."""
        g, x = self._g, self._channels_first(x, layout)
        blocks, rank, spatial = self._blocks(x, block), x.ndim - 2, range(2, x.ndim)
        x = g.Pad(x, self._margins(padding, rank, "the padding"), None, tuple(spatial))
        whole = not any(differ(size % step, 0) for size, step in zip(x.shape[2:], blocks))
        g.require(
            whole, f"with its padding the input is {list(x.shape[2:])}, which is not whole blocks of {list(blocks)}"
        )
        counts = [g.Div(g.sizes(x, axis, axis + 1), step) for axis, step in zip(spatial, blocks)]
        pairs = [size for count, step in zip(counts, blocks) for size in (count, [step])]
        cells = g.Reshape(x, g.Concat([0, 0], *pairs, axis=0))
        cells = g.Transpose(cells, perm=(*range(3, cells.ndim, 2), 0, 1, *range(2, cells.ndim, 2)))
        return self._channels_back(g.Reshape(cells, g.Concat([-1], g.sizes(x, 1, 2), *counts, axis=0)), layout)

    @layer
    def batch_to_space(
        self, x: Tensor, block: int | Sequence[int], crops: Margins = 0, *, layout: Layout | None = None, name: str = ""
    ) -> Tensor:
        """The inverse of `space_to_batch`."""
        g, x = self._g, self._channels_first(x, layout)
        blocks, rank = self._blocks(x, block), x.ndim - 2
        g.require(not differ(x.shape[0] % math.prod(blocks), 0), f"a batch of {x.shape[0]} is not whole blocks")
        cells = g.Reshape(x, g.Concat([*blocks, -1], g.sizes(x, 1), axis=0))
        pairs = [axis for index in range(rank) for axis in (rank + 2 + index, index)]
        cells = g.Transpose(cells, perm=(rank, rank + 1, *pairs))
        y = g.Reshape(cells, g.Concat([0, 0], g.Mul(g.sizes(x, 2), blocks), axis=0))
        y = g.Pad(y, [-crop for crop in self._margins(crops, rank, "the crops")], None, tuple(range(2, x.ndim)))
        return self._channels_back(y, layout)

    def _blocks(self, x: Tensor, block: int | Sequence[int]) -> tuple[int, ...]:
        blocks = self._per_axis(block, x.ndim - 2, "the block")
        self._g.require(min(blocks, default=0) > 0, "it needs spatial axes, and a positive block size for each")
        return blocks

    def _order(self, x: Tensor, axes: Sequence[int]) -> tuple[int, ...]:
        order = tuple(self._g.axis(axis, x.ndim) for axis in integers(axes))
        self._g.require(sorted(order) == list(range(x.ndim)), f"{list(axes)} must name each of {x.ndim} axes once")
        return order

    def _sizes(self, shape: Sequence[int] | Tensor) -> Tensor | tuple[int, ...]:
        if isinstance(shape, Tensor):
            return shape if shape.dtype == np.int64 else self._g.Cast(shape, to=np.dtype(np.int64))
        self._g.require(is_known(*np.ravel(shape)), "a list cannot hold a free size; use -1, or the `shape` layer")
        return integers(shape)
