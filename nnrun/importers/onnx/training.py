"""One step of an optimiser. Each takes a rate, a step count, and then the tensors of each role in turn."""

from collections.abc import Iterable, Sequence

from nnrun.graph import Value
from nnrun.graph.errors import ModelError
from nnrun.importers.onnx.converters import converter
from nnrun.ops import Emitter

TRAINING = "ai.onnx.preview.training"


def _by_tensor(values: Sequence[Value], roles: int) -> Iterable[tuple[Value, ...]]:
    count, extra = divmod(len(values), roles)
    if extra:
        raise ModelError(f"it needs {roles} inputs for each tensor that it updates")
    return [tuple(values[index::count]) for index in range(count)]


def _by_role(updates: Iterable[tuple[Value, ...]]) -> list[Value]:
    return [value for role in zip(*updates) for value in role]


def _blend(g: Emitter, old: Value, kept: float, new: Value, added: float | Value) -> Value:
    return g.Add(g.Mul(old, kept), g.Mul(new, added))


@converter("Adagrad", domain=TRAINING)
def adagrad(
    g: Emitter,
    rate: Value,
    step: Value,
    *values: Value,
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> list[Value]:
    rate = g.Div(rate, g.Add(g.Mul(g.CastLike(step, rate), decay_factor), 1.0))

    def update(x: Value, gradient: Value, squares: Value) -> tuple[Value, ...]:
        gradient = g.Add(g.Mul(x, norm_coefficient), gradient)
        squares = g.Add(squares, g.Mul(gradient, gradient))
        return g.Sub(x, g.Div(g.Mul(g.CastLike(rate, x), gradient), g.Add(g.Sqrt(squares), epsilon))), squares

    return _by_role(update(*tensors) for tensors in _by_tensor(values, 3))


@converter("Momentum", domain=TRAINING)
def momentum(
    g: Emitter, rate: Value, step: Value, *values: Value, alpha: float, beta: float, mode: str, norm_coefficient: float
) -> list[Value]:
    if mode not in ("standard", "nesterov"):
        raise ModelError(f"its mode cannot be {mode!r}")

    def update(x: Value, gradient: Value, velocity: Value) -> tuple[Value, ...]:
        gradient = g.Add(g.Mul(x, norm_coefficient), gradient)
        velocity = _blend(g, velocity, alpha, gradient, g.Where(g.Greater(step, 0), g.like(x, beta), g.like(x, 1)))
        direction = velocity if mode == "standard" else g.Add(gradient, g.Mul(velocity, alpha))
        return g.Sub(x, g.Mul(g.CastLike(rate, x), direction)), velocity

    return _by_role(update(*tensors) for tensors in _by_tensor(values, 3))


@converter("Adam", domain=TRAINING)
def adam(
    g: Emitter,
    rate: Value,
    step: Value,
    *values: Value,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> list[Value]:
    first, second = (g.Sub(1.0, g.Pow(decay, g.CastLike(step, rate))) for decay in (alpha, beta))
    rate = g.Where(g.Greater(step, 0), g.Div(g.Mul(rate, g.Sqrt(second)), first), rate)

    def update(x: Value, gradient: Value, mean: Value, squares: Value) -> tuple[Value, ...]:
        gradient = g.Add(g.Mul(x, norm_coefficient), gradient)
        mean = _blend(g, mean, alpha, gradient, 1 - alpha)
        squares = _blend(g, squares, beta, g.Mul(gradient, gradient), 1 - beta)
        x = g.Sub(x, g.Div(g.Mul(g.CastLike(rate, x), mean), g.Add(g.Sqrt(squares), epsilon)))
        return g.Mul(x, 1 - norm_coefficient_post), mean, squares

    return _by_role(update(*tensors) for tensors in _by_tensor(values, 4))
