"""If, Loop, TensorIterator and variables, against OpenVINO."""

import numpy as np
import pytest

import nnrun
from nnrun.graph.errors import ModelError
from tests.importers.ir.oracle import compiled, constant, imported, openvino_run, ov, parameter, run, written
from tests.support import assert_close, noise

op = ov.opset13
X, START = noise(2, 6, 3), noise(2, 2, 3)


def check(model, *inputs):
    for actual, expected in zip(run(imported(model), *inputs), openvino_run(model, *inputs), strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("taken", [True, False])
def test_each_branch_has_its_own_inputs_and_order_of_results(taken):
    flag, x, y = parameter(np.array([taken])), parameter(X), parameter(START)
    a, b, c, axis = parameter(X), parameter(START), parameter(START), parameter(np.array([1]))
    then = [op.result(op.relu(a)), op.result(op.reduce_sum(b, axis))]
    otherwise = [op.result(op.exp(c)), op.result(op.reduce_max(c, 0))]
    node = op.if_op(flag)
    node.set_then_body(ov.Model(then, [a, b, axis]))
    node.set_else_body(ov.Model(otherwise[::-1], [c]))
    node.set_input(x.output(0), a, None)
    node.set_input(y.output(0), b, c)
    node.set_input(constant([1]).output(0), axis, None)
    check(
        ov.Model([node.set_output(*pair) for pair in zip(then, otherwise)], [flag, x, y]), np.array([taken]), X, START
    )


def iterator(backwards, dynamic=False):
    """A running sum over parts of two rows, with every kind of input and output."""
    x, start, scale = parameter(X, dynamic), parameter(START), parameter(START)
    each, total, factor = parameter(START), parameter(START), parameter(START)
    summed, scaled = op.result(op.add(total, each)), op.result(op.multiply(total, factor))
    walk = (-1, -2, 2, 0, 1) if backwards else (0, 2, 2, -1, 1)
    node = op.tensor_iterator()
    node.set_body(ov.Model([summed, scaled], [each, total, factor]))
    node.set_sliced_input(each, x.output(0), *walk)
    node.set_merged_input(total, start.output(0), summed.output(0))
    node.set_invariant_input(factor, scale.output(0))
    outputs = [node.get_iter_value(y.output(0), -1) for y in (scaled, summed)]
    return ov.Model([*outputs, node.get_concatenated_slices(summed.output(0), *walk)], [x, start, scale])


@pytest.mark.parametrize("backwards", [False, True])
def test_tensor_iterator(backwards):
    check(iterator(backwards), X, START, START * 2)


def test_tensor_iterator_takes_its_count_from_the_input_of_each_run():
    model = imported(iterator(backwards=True, dynamic=True))
    for x in (X, noise(2, 10, 3)):
        _, total, steps = run(model, x, START, START)
        assert steps.shape == x.shape
        assert_close(total, START + x.reshape(2, -1, 2, 3).sum(axis=1))


def growing_loop():
    """Appends the iteration's number while the list is shorter than 5."""
    count, going, items = parameter(np.int32([0])), parameter(np.array(True)), parameter(np.int64([0]), dynamic=True)
    i, so_far = parameter(np.int64([0])), parameter(np.int64([0]), dynamic=True)
    longer = op.concat([so_far, i], 0)
    results = [op.result(y) for y in (longer, op.less(op.shape_of(longer), constant([5])), op.multiply(i, i))]
    node = op.loop(count, going)
    node.set_function(ov.Model(results, [i, so_far]))
    node.set_special_body_ports([0, 1])
    node.set_merged_input(so_far, items.output(0), results[0].output(0))
    squares = node.get_concatenated_slices(results[2].output(0), 0, 1, 1, -1, 0)
    return ov.Model([node.get_iter_value(results[0].output(0), -1), squares], [count, going, items])


@pytest.mark.parametrize(
    ("count", "going", "runs"), [(2, True, 2), (9, True, 4), (-1, True, 4), (3, False, 0), (0, True, 0)]
)
def test_a_loop_stops_at_its_count_or_its_condition(count, going, runs):
    items, squares = run(imported(growing_loop()), np.int32([count]), np.array(going), np.int64([7]))
    assert (items.tolist(), squares.tolist()) == ([7, *range(runs)], [i * i for i in range(runs)])


def test_a_port_map_that_leads_nowhere_is_refused():
    xml, weights = written(iterator(backwards=False))
    with pytest.raises(ModelError, match="port map names the absent id 9"):
        nnrun.load(xml.replace(b'internal_layer_id="', b'internal_layer_id="9'), weights=weights)


def remembering(initial, shape, update):
    x = parameter(noise(1, 2))
    earlier = op.read_value(*([] if initial is None else [constant(initial)]), "memory", np.float32, shape)
    now = update(earlier, x)
    return ov.Model([op.result(op.negative(now))], [op.assign(now, "memory")], [x])


@pytest.mark.parametrize("reference", [True, False])
@pytest.mark.parametrize(
    ("initial", "shape", "update"),
    [
        ([[1.0, 2.0]], [1, 2], op.add),
        (None, [1, 2], op.add),
        (np.zeros((1, 2), np.float32), [-1, 2], lambda earlier, x: op.concat([earlier, x], 0)),
    ],
    ids=["initial", "zeros", "growing"],
)
def test_a_variable_lasts_until_a_reset(initial, shape, update, reference):
    model = remembering(initial, shape, update)
    session, request = nnrun.Session(imported(model), reference=reference), compiled(model).create_infer_request()
    for step in range(5):
        if step == 3:
            session.reset()
            request.reset_state()
        x = noise(1, 2, seed=step)
        assert_close(*session.run(dict.fromkeys(session.model.inputs, x)).values(), request.infer([x])[0])
