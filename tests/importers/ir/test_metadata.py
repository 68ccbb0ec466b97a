"""Recipes, labels, notes and input means."""

import numpy as np
import pytest

from nnrun.graph import Recipe
from nnrun.graph.errors import ModelError
from tests.importers.ir.handmade import Net, affine


def described(**branches):
    net = affine()
    for name, leaves in branches.items():
        net.extra += f"<{name}>" + "".join(f"<{key} value='{value}'/>" for key, value in leaves.items()) + f"</{name}>"
    net.extra = f"<rt_info>{net.extra}</rt_info>"
    return net.load()


def test_model_info_is_the_recipe():
    info = {"reverse_input_channels": "YES", "mean_values": "1 2 3", "scale_values": "255", "layout": "images:NHWC"}
    info |= {"resize_type": "fit_to_window_letterbox", "pad_value": 114, "model_type": "YOLOv8", "iou_threshold": 0.7}
    model = described(model_info=info | {"labels": "cat traffic_light"})
    assert model.labels == ("cat", "traffic_light")
    assert model.recipe == Recipe(
        channels="rgb", mean=(1, 2, 3), std=255, layout="nhwc", fit="letterbox", pad_color=114, head="yolov8", iou=0.7
    )


def test_channels_are_bgr_unless_reversed():
    assert described(model_info={"reverse_input_channels": "False"}).recipe == Recipe(channels="bgr")


def test_what_the_graph_already_does_is_not_done_again():
    applied = {"mean_values": "1 2 3", "reverse_input_channels": "True"}
    assert described(conversion_parameters=applied).recipe == Recipe()
    assert described(model_info=applied | {"embedded_processing": "True"}).recipe == Recipe()


def test_nnruns_own_entries_win():
    own = {"recipe": '{"fit": "crop", "crop_share": 0.875}', "labels": '["tabby cat", "dog"]'}
    model = described(model_info={"labels": "tabby_cat dog", "scale_values": "2"}, nnrun=own)
    assert (model.recipe, model.labels) == (Recipe(fit="crop", crop_share=0.875), ("tabby cat", "dog"))


@pytest.mark.parametrize("entry", [{"recipe": "{"}, {"recipe": '{"fit": "fold"}'}, {"labels": "3"}])
def test_a_damaged_entry_is_named(entry):
    with pytest.raises(ModelError, match="rt_info"):
        described(nnrun=entry)


def test_framework_notes_become_properties():
    net = affine()
    net.extra = '<rt_info><framework><task value="detect"/><info name="a b" value="c"/></framework></rt_info>'
    assert net.load()._network.properties == {"task": "detect", "a b": "c"}


@pytest.mark.parametrize(
    ("means", "expected"),
    [
        (('value="1"', 'value="5"'), [[-1, -1], [-5, -5]]),
        (('offset="0" size="8"', 'offset="8" size="8"'), [[0, -1], [-2, -3]]),
    ],
)
def test_pre_process_means_are_subtracted(means, expected):
    net = Net(10)
    net.result(net.add("Identity", net.parameter("1,2,1,2"), name="y"))
    net.weights = np.arange(4, dtype=np.float32).tobytes()
    channels = "".join(f'<channel id="{id}"><mean {means[id]}/></channel>' for id in (1, 0))
    net.extra = f'<pre-process reference-layer-name="x" mean-precision="FP32">{channels}</pre-process>'
    assert net.run(x=np.zeros((1, 2, 1, 2), np.float32))["y"].reshape(2, 2).tolist() == expected
