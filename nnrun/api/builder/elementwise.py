"""Elementwise layers, reductions and conversions of type."""

from collections.abc import Sequence
from typing import Literal

from numpy.typing import DTypeLike

from nnrun.api.builder.core import Core, element_type, integers, layer
from nnrun.api.builder.graph_builder import Operand, Tensor

REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "product": "ReduceProd", "min": "ReduceMin", "max": "ReduceMax"}


class Elementwise(Core):
    """Two operands broadcast as in NumPy, and either may be plain data."""

    @layer
    def add(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        return self._g.Add(*self._g.alike(a, b))

    @layer
    def subtract(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        return self._g.Sub(*self._g.alike(a, b))

    @layer
    def multiply(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        return self._g.Mul(*self._g.alike(a, b))

    @layer
    def divide(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        """Integer quotients are rounded towards zero."""
        return self._g.Div(*self._g.alike(a, b))

    @layer
    def minimum(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        return self._g.Min(*self._g.alike(a, b))

    @layer
    def maximum(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        return self._g.Max(*self._g.alike(a, b))

    @layer
    def power(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        return self._g.Pow(*self._g.alike(a, b))

    @layer
    def squared_difference(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        difference = self._g.Sub(*self._g.alike(a, b))
        return self._g.Mul(difference, difference)

    @layer
    def equal(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        return self._g.Equal(*self._g.alike(a, b))

    @layer
    def not_equal(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        return self._g.Not(self._g.Equal(*self._g.alike(a, b)))

    @layer
    def less(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        return self._g.Less(*self._g.alike(a, b))

    @layer
    def less_equal(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        return self._g.LessOrEqual(*self._g.alike(a, b))

    @layer
    def greater(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        return self._g.Greater(*self._g.alike(a, b))

    @layer
    def greater_equal(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        return self._g.GreaterOrEqual(*self._g.alike(a, b))

    @layer
    def logical_and(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        return self._g.And(*self._g.alike(a, b))

    @layer
    def logical_or(self, a: Operand, b: Operand, *, name: str = "") -> Tensor:
        return self._g.Or(*self._g.alike(a, b))

    @layer
    def logical_not(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Not(x)

    @layer
    def abs(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Abs(x)

    @layer
    def ceil(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Ceil(x)

    @layer
    def floor(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Floor(x)

    @layer
    def exp(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Exp(x)

    @layer
    def log(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Log(x)

    @layer
    def negate(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Neg(x)

    @layer
    def sin(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Sin(x)

    @layer
    def sqrt(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Sqrt(x)

    @layer
    def rsqrt(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Reciprocal(self._g.Sqrt(x))

    @layer
    def square(self, x: Tensor, *, name: str = "") -> Tensor:
        return self._g.Mul(x, x)

    @layer
    def reduce(
        self,
        x: Tensor,
        kind: Literal["sum", "mean", "product", "min", "max"],
        axes: int | Sequence[int] | None = None,
        *,
        keepdims: bool = False,
        name: str = "",
    ) -> Tensor:
        """Over all axes, unless some are given."""
        return self._reduced(self._g.choose(REDUCTIONS, kind, "the kind"), x, axes, keepdims)

    @layer
    def mean(
        self, x: Tensor, axes: int | Sequence[int] | None = None, *, keepdims: bool = False, name: str = ""
    ) -> Tensor:
        return self._reduced("ReduceMean", x, axes, keepdims)

    def _reduced(self, op: str, x: Tensor, axes: int | Sequence[int] | None, keepdims: bool) -> Tensor:
        if axes is None:
            return self._g.emit(op, x, keepdims=int(keepdims))
        return self._g.emit(op, x, integers(axes), keepdims=int(keepdims), noop_with_empty_axes=int(not integers(axes)))

    @layer
    def argmax(self, x: Tensor, axis: int = -1, *, name: str = "") -> Tensor:
        return self._g.ArgMax(x, axis=int(axis), keepdims=0)

    @layer
    def argmin(self, x: Tensor, axis: int = -1, *, name: str = "") -> Tensor:
        return self._g.ArgMin(x, axis=int(axis), keepdims=0)

    @layer
    def cast(self, x: Tensor, dtype: DTypeLike, *, name: str = "") -> Tensor:
        return self._g.Cast(x, to=element_type(dtype))

    @layer
    def quantize(
        self,
        x: Tensor,
        scale: Operand,
        zero_point: Operand = 0,
        dtype: DTypeLike = "uint8",
        *,
        axis: int = 0,
        name: str = "",
    ) -> Tensor:
        """x / scale + zero_point, rounded and clipped. Several scales lie along `axis`."""
        return self._g.QuantizeLinear(x, *self._steps(scale, zero_point, element_type(dtype)), axis=int(axis))

    @layer
    def dequantize(
        self, x: Operand, scale: Operand, zero_point: Operand = 0, *, axis: int = 0, name: str = ""
    ) -> Tensor:
        """(x - zero_point) * scale. Several scales lie along `axis`."""
        x = self._g.operand(x, role="weights")
        return self._g.DequantizeLinear(x, *self._steps(scale, zero_point, x.dtype), axis=int(axis))
