"""Layers that cut, join, pad and index tensors."""

import operator
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from nnrun.api.builder.core import Core, Margins, integers, layer
from nnrun.api.builder.graph_builder import Operand, Tensor
from nnrun.graph import differ, is_known

END = 2**63 - 1


class Indexing(Core):
    @layer
    def concat(self, parts: Sequence[Operand], axis: int, *, name: str = "") -> Tensor:
        return self._g.Concat(*self._g.alike(*parts), axis=int(axis))

    @layer
    def stack(self, parts: Sequence[Operand], axis: int = 0, *, name: str = "") -> Tensor:
        """Joins them along a new axis."""
        g = self._g
        return g.Concat(*(g.Unsqueeze(part, integers(axis)) for part in g.alike(*parts)), axis=int(axis))

    @layer
    def split(self, x: Tensor, parts: int | Sequence[int], axis: int, *, name: str = "") -> list[Tensor]:
        """Into this many equal parts, or into parts of these sizes."""
        g, sizes = self._g, integers(parts)
        if np.iterable(parts):
            return g.Split(x, sizes, axis=int(axis), outputs=len(sizes))
        (count,), size = sizes, x.shape[g.axis(axis, x.ndim)]
        g.require(count > 0 and not differ(size % count, 0), f"an axis of {size} has no {count} equal parts")
        return g.Split(x, axis=int(axis), num_outputs=count, outputs=count)

    @layer
    def slice(self, x: Tensor, begin: Sequence[int], size: Sequence[int], *, name: str = "") -> Tensor:
        """A box that lies inside the tensor. A size of -1 reaches to the end of its axis."""
        starts, counts = self._per_axis(begin, x.ndim, "begin"), self._per_axis(size, x.ndim, "size")
        for start, count, room in zip(starts, counts, x.shape):
            inside = start >= 0 and count >= -1 and (not is_known(room) or start + max(count, 0) <= room)
            self._g.require(inside, f"{count} elements from position {start} do not lie inside an axis of {room}")
        return self._g.Slice(x, starts, [END if count == -1 else start + count for start, count in zip(starts, counts)])

    @layer
    def strided_slice(self, x: Tensor, index: Any, *, name: str = "") -> Tensor:
        """NumPy's `x[index]`, for slices, integers, None and an ellipsis: `np.s_[0, ..., ::-2, None]`."""
        g, items = self._g, list(index) if isinstance(index, tuple) else [index]
        spare = x.ndim - sum(item is not None and item is not ... for item in items)
        g.require(spare >= 0 and items.count(...) <= 1, f"the index does not suit {x.ndim} dimensions")
        gap = items.index(...) if ... in items else len(items)
        items[gap : gap + 1] = [slice(None)] * spare
        picks = [item for item in items if item is not None]
        backwards = [axis for axis, pick in enumerate(picks) if isinstance(pick, slice) and (pick.step or 1) < 0]
        starts, ends, steps = np.reshape([_forward_bounds(pick) for pick in picks], (-1, 3)).T.astype(np.int64)
        y = g.Slice(self._reversed(x, backwards) if backwards else x, starts, ends, tuple(range(x.ndim)), steps)
        if single := [axis for axis, pick in enumerate(picks) if not isinstance(pick, slice)]:
            g.require(all(y.shape[axis] != 0 for axis in single), "an integer index is out of range")
            y = g.Squeeze(y, single)
        kept = [item for item in items if item is None or isinstance(item, slice)]
        return g.Unsqueeze(y, [axis for axis, item in enumerate(kept) if item is None]) if None in kept else y

    @layer
    def reverse(self, x: Tensor, axes: int | Sequence[int], *, name: str = "") -> Tensor:
        return self._reversed(x, integers(axes))

    @layer
    def pad(
        self,
        x: Tensor,
        padding: Margins,
        mode: Literal["constant", "reflect", "symmetric"] = "constant",
        *,
        value: float = 0,
        name: str = "",
    ) -> Tensor:
        """`padding` covers every axis. "symmetric" mirrors the edge's own elements too, and "reflect" does not."""
        g, pads = self._g, self._margins(padding, x.ndim, "the padding")
        skipped = g.choose({"constant": 0, "reflect": 1, "symmetric": 0}, mode, "the mode")
        if mode == "constant":
            return g.Pad(x, pads, g.like(x, value, "value"))
        for amount, size in zip(pads, x.shape * 2):
            g.require(
                not is_known(size) or amount <= max(size - skipped, 0), f"an axis of {size} cannot mirror {amount}"
            )
        if mode == "reflect" or not any(pads):
            return g.Pad(x, pads, mode="reflect")
        for axis, (before, after) in enumerate(zip(pads, pads[x.ndim :])):
            if before or after:
                mirror = self._reversed(x, [axis])
                head = g.Slice(mirror, [-before or END], [END], [axis])
                x = g.Concat(head, x, g.Slice(mirror, [0], [after], [axis]), axis=axis)
        return x

    @layer
    def gather(self, x: Operand, indices: Operand, axis: int = 0, *, name: str = "") -> Tensor:
        g = self._g
        return g.Gather(g.operand(x, role="table"), g.operand(indices, np.dtype(np.int64), "indices"), axis=int(axis))

    @layer
    def gather_nd(self, x: Operand, indices: Operand, *, name: str = "") -> Tensor:
        """Each row of `indices` is a position in the leading axes of `x`."""
        g = self._g
        return g.GatherND(g.operand(x, role="table"), g.operand(indices, np.dtype(np.int64), "indices"))

    def _reversed(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return self._g.Slice(x, [-1] * len(axes), [-END] * len(axes), axes, [-1] * len(axes))


def _forward_bounds(pick: Any) -> tuple[int, ...]:
    """A backward slice becomes a forward one of the reversed axis, where ONNX clamps just as Python does."""
    if not isinstance(pick, slice):
        return (operator.index(pick), pick + 1 or END, 1)
    step = 1 if pick.step is None else pick.step
    start, stop = (end if end is None or step > 0 else -1 - end for end in (pick.start, pick.stop))
    return integers([start or 0, END if stop is None else stop, abs(step)])
