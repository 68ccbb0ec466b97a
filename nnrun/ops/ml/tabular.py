"""Operators of classical machine learning, from the domain ai.onnx.ml."""

from typing import Any

import numpy as np

from nnrun.graph import STRING, Array, Ints, Shape, TensorType
from nnrun.graph.errors import RunError, ShapeError
from nnrun.ops.core.registry import free, operator
from nnrun.ops.core.rules import in_float32, require, same_shape

COMPARISONS = (np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal)
MEMBERSHIP = len(COMPARISONS)
AVERAGE, SUM, MIN, MAX = range(4)


@operator(shape=lambda x, indices: (*(x.shape[:-1] or [1]), indices.size), cost=free)
def ArrayFeatureExtractor(x: Array, indices: Array) -> Array:
    return np.atleast_2d(x)[..., indices.ravel()]


@operator(shape=same_shape)
def Binarizer(x: Array, *, threshold: float = 0.0) -> Array:
    return (x > threshold).astype(x.dtype)


def _column(tensor: Array | None, floats: Any, int64s: Any, strings: Any) -> Array:
    """Whichever of an attribute's four spellings is there."""
    for listed, dtype in ((tensor, None), (floats, np.float32), (int64s, np.int64), (strings, STRING)):
        if listed is not None:
            return np.asarray(listed, dtype)
    raise ShapeError("it needs keys and values")


def _label_type(x: TensorType, **attributes: Any) -> np.dtype:
    return _column(*(attributes[f"values_{kind}"] for kind in ("tensor", "floats", "int64s", "strings"))).dtype


@operator(shape=same_shape, dtype=_label_type)
def LabelEncoder(
    x: Array,
    *,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_string: str = "_Unused",
    default_tensor: Array | None = None,
    keys_floats: tuple[float, ...] | None = None,
    keys_int64s: Ints | None = None,
    keys_strings: tuple[str, ...] | None = None,
    keys_tensor: Array | None = None,
    values_floats: tuple[float, ...] | None = None,
    values_int64s: Ints | None = None,
    values_strings: tuple[str, ...] | None = None,
    values_tensor: Array | None = None,
) -> Array:
    def comparable(keys: Array) -> list[Any]:
        return [key if key == key else None for key in keys.ravel().tolist()]  # so that NaN finds NaN

    keys = _column(keys_tensor, keys_floats, keys_int64s, keys_strings)
    values = _column(values_tensor, values_floats, values_int64s, values_strings)
    table = dict(zip(comparable(keys), values.tolist(), strict=True))
    by_kind = {"f": default_float, "O": default_string}.get(values.dtype.kind, default_int64)
    default = by_kind if default_tensor is None else default_tensor.item()
    return np.array([table.get(key, default) for key in comparable(x)], values.dtype).reshape(x.shape)


@operator()
@in_float32
def TreeEnsemble(
    x: Array,
    *,
    leaf_targetids: Ints,
    leaf_weights: Array,
    nodes_falseleafs: Ints,
    nodes_falsenodeids: Ints,
    nodes_featureids: Ints,
    nodes_modes: Array,
    nodes_splits: Array,
    nodes_trueleafs: Ints,
    nodes_truenodeids: Ints,
    tree_roots: Ints,
    aggregate_function: int = SUM,
    membership_values: Array | None = None,
    n_targets: int | None = None,
    nodes_hitrates: Array | None = None,
    nodes_missing_value_tracks_true: Ints | None = None,
    post_transform: int = 0,
) -> Array:
    # Every sample walks every tree at once. A negative position is the complement of a leaf's index.
    ids = np.array([nodes_falsenodeids, nodes_truenodeids])
    children = np.where([nodes_falseleafs, nodes_trueleafs], ~ids, ids)
    features, if_missing = np.array(nodes_featureids), np.array(nodes_missing_value_tracks_true or [0] * ids.shape[1])
    members = np.zeros(0) if membership_values is None else membership_values
    sets = dict(zip(np.flatnonzero(nodes_modes == MEMBERSHIP), np.split(members, np.flatnonzero(np.isnan(members)))))
    at = np.tile(tree_roots, (len(x), 1))
    for _ in range(len(features) + 1):
        samples, trees = np.nonzero(at >= 0)
        if samples.size == 0:
            break
        nodes = at[samples, trees]
        values = x[samples, features[nodes]]
        holds = np.choose(nodes_modes[nodes], [*(test(values, nodes_splits[nodes]) for test in COMPARISONS), False])
        for node in sets.keys() & set(nodes) if sets else ():
            holds[nodes == node] = np.isin(values[nodes == node], sets[node])
        at[samples, trees] = children[np.where(np.isnan(values), if_missing[nodes], holds), nodes]
    else:
        raise RunError("one of its trees has a cycle")

    cells = np.arange(len(x))[:, None], np.array(leaf_targetids)[~at]
    combine, start = {MIN: (np.fmin, np.nan), MAX: (np.fmax, np.nan)}.get(aggregate_function, (np.add, 0))
    y = np.full((len(x), n_targets or max(leaf_targetids) + 1), start, x.dtype)
    combine.at(y, cells, leaf_weights[~at])
    y = np.where(np.isnan(y), 0, y) / (len(tree_roots) if aggregate_function == AVERAGE else 1)
    return POST_TRANSFORMS[post_transform](y).astype(x.dtype, copy=False)


@TreeEnsemble.shape
def tree_ensemble_shape(x: TensorType, *, n_targets: int | None, leaf_targetids: Ints, **_: Any) -> Shape:
    require(x.ndim == 2, "it takes a row of features for each sample")
    return x.shape[0], n_targets or max(leaf_targetids) + 1


def _softmax(y: Array, counted: Any = True) -> Array:
    weights = np.exp(y - y.max(1, keepdims=True)) * counted
    return weights / weights.sum(1, keepdims=True)


def _probit(p: float) -> float:
    from statistics import NormalDist  # slow to import

    return NormalDist().inv_cdf(p) if 0 < p < 1 else (p - 0.5) * np.inf


POST_TRANSFORMS: tuple[Any, ...] = (
    np.asarray,
    _softmax,
    lambda y: 1 / (1 + np.exp(-y)),
    lambda y: _softmax(y, y != 0),
    np.vectorize(_probit, otypes=[float]),
)
