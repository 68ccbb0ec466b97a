"""The token mixers of state-space language models, which carry a state of fixed size from call to call."""

from typing import Any

import numpy as np

from nnrun.graph import Array, Cost, Shape, TensorType
from nnrun.ops.core.operands import equal_shapes, require_choice
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import agree, in_float32, require
from nnrun.ops.nn.attention import merge_heads, split_heads, split_shape

UPDATE_RULES = {"linear": (False, False), "gated": (True, False), "delta": (False, True), "gated_delta": (True, True)}


def _state_types(q: TensorType, k: Any, v: Any, past: TensorType | None = None, *_: Any, **__: Any) -> list[Any]:
    return [q.dtype, (past or q).dtype, (past or q).dtype]


@operator(dtype=_state_types)
def LinearAttention(
    q: Array,
    k: Array,
    v: Array,
    past_state: Array | None = None,
    decay: Array | None = None,
    beta: Array | None = None,
    *,
    kv_num_heads: int,
    q_num_heads: int,
    chunk_size: int = 64,
    scale: float = 0.0,
    update_rule: str = "gated_delta",
    v_num_heads: int = 0,
    outputs: int = 2,
) -> tuple[Array, Array, Array]:
    heads = v_num_heads or kv_num_heads
    output_type, state_type = q.dtype, q.dtype if past_state is None else past_state.dtype
    q, k, v = (split_heads(x.astype(np.float32), n) for x, n in ((q, q_num_heads), (k, kv_num_heads), (v, heads)))
    q, k = (x.repeat(heads // kv_num_heads, axis=1) for x in (q, k))
    batch, _, tokens, width = q.shape
    state = np.zeros((batch, heads, width, v.shape[3]), np.float32)
    if past_state is not None:
        state += past_state.astype(np.float32)
    kept = None if decay is None else np.exp(split_heads(decay.astype(np.float32), heads))
    readers = q.reshape(batch, heads, q.shape[1] // heads, tokens, width) * (scale or width**-0.5)
    y = np.empty((*readers.shape[:4], v.shape[3]), output_type)
    history = np.empty((batch, tokens if outputs > 2 else 0, *state.shape[1:]), state_type)
    for t in range(tokens):
        key, update = k[:, :, t, None], v[:, :, t, None]
        if kept is not None:
            state *= kept[:, :, t, :, None]
        if beta is not None:
            update = beta[:, t, :, None, None].astype(np.float32) * (update - key @ state)
        state += key.swapaxes(2, 3) * update
        y[:, :, :, t] = readers[:, :, :, t] @ state
        if outputs > 2:
            history[:, t] = state
    return merge_heads(y.reshape(*q.shape[:3], v.shape[3])), state.astype(state_type), history


@LinearAttention.shape
def linear_attention_shapes(
    q: TensorType,
    k: TensorType,
    v: TensorType,
    past_state: TensorType | None = None,
    decay: TensorType | None = None,
    beta: TensorType | None = None,
    *,
    kv_num_heads: int,
    q_num_heads: int,
    update_rule: str,
    v_num_heads: int,
    **_: Any,
) -> list[Shape]:
    given = (decay is not None, beta is not None)
    require(UPDATE_RULES.get(update_rule) == given, f"the decay and beta inputs do not suit the rule {update_rule!r}")
    heads, readers = v_num_heads or kv_num_heads, v_num_heads or q_num_heads
    require(readers % kv_num_heads == 0, f"{readers} heads cannot share {kv_num_heads} key heads")
    require(not v_num_heads or q_num_heads == kv_num_heads, "v_num_heads needs as many query heads as key heads")
    batch, _, tokens, width = split_shape(q, q_num_heads)
    agree(width, split_shape(k, kv_num_heads)[3], "the widths of the queries and the keys")
    state = (batch, heads, width, split_shape(v, heads)[3])
    _require_state(past_state, state)
    return [(batch, tokens, readers * state[3]), state, (batch, tokens, *state[1:])]


@LinearAttention.cost
def linear_attention_cost(
    y: TensorType, q: TensorType, k: TensorType, v: TensorType, *_: Any, q_num_heads: int, update_rule: str, **__: Any
) -> Cost:
    gated, delta = UPDATE_RULES[update_rule]
    width = q.shape[2] // q_num_heads
    return Cost(width * (y.size + (1 + delta) * v.size), gated * width * v.size)


def _require_state(past: TensorType | None, shape: Shape) -> None:
    if past is not None and past.dims is not None:
        equal_shapes(past.dims, shape, "the shapes of the past state and the present one")


@operator(cost=lambda y, x, w, *_, **__: Cost(y.size * w.shape[2], y.size))
@in_float32
def CausalConvWithState(
    x: Array,
    w: Array,
    bias: Array | None = None,
    past_state: Array | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
) -> tuple[Array, Array]:
    length, kernel = x.shape[2], w.shape[2]
    if past_state is None:
        past_state = np.zeros((*x.shape[:2], (kernel - 1) * dilation), x.dtype)
    samples = np.concatenate([past_state, x], 2)
    y: Any = sum(w[:, :, k] * samples[:, :, k * dilation : k * dilation + length] for k in range(kernel))
    if bias is not None:
        y += bias[:, None]
    return y if activation == "none" else y / (1 + np.exp(-y)), samples[:, :, length:]


@CausalConvWithState.shape
def causal_conv_shapes(
    x: TensorType,
    w: TensorType,
    bias: TensorType | None = None,
    past_state: TensorType | None = None,
    *,
    activation: str,
    dilation: int,
) -> list[Shape]:
    require_choice(activation, ("none", "silu", "swish"), "activation")
    require(x.ndim == w.ndim == 3 and dilation > 0, "it takes operands of rank 3 and a positive dilation")
    agree(x.shape[1], w.shape[0] * w.shape[1], "the numbers of channels and filters")
    state = (*x.shape[:2], (w.shape[2] - 1) * dilation)
    _require_state(past_state, state)
    return [x.shape, state]
