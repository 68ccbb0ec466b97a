"""Every function takes a path, a Model or a Session, and inputs as files or as arrays."""

import io

import pytest

import nnrun
from tests.support import SAMPLES

ONNX, SEVEN = SAMPLES / "digits.onnx", str(SAMPLES / "seven.png")
CALLS = {
    "infer": lambda model: next(nnrun.infer(model, SEVEN)).top[0].label == "seven",
    "read_inputs": lambda model: nnrun.read_inputs(model, SEVEN)["image"].shape == (1, 3, 32, 32),
    "summarize": lambda model: nnrun.summarize(model).totals.parameters == 19_466,
    "draw": lambda model: "node_softmax" in nnrun.draw(model),
    "profile": lambda model: nnrun.profile(model, SEVEN, iterations=1).steps[-1].step.op == "Softmax",
    "bench": lambda model: nnrun.bench(model, SEVEN, iterations=2).iterations == 2,
    "compare": lambda model: len(nnrun.compare(model, SAMPLES / "digits.xml", SEVEN).tensors) == 12,
    "convert": lambda model: nnrun.convert(model, io.BytesIO(), format="nnr", check=SEVEN) == {"scores": 0},
}


@pytest.mark.parametrize("call", CALLS)
def test_a_model_in_any_form(call):
    model = nnrun.load(ONNX)
    with nnrun.Session(model, threads=1) as session:
        assert all(CALLS[call](given) for given in (ONNX, str(ONNX), model, session))
        assert session.run(nnrun.read_inputs(model, SEVEN))["scores"].argmax() == 7  # it is still open


def test_a_session_lends_its_settings():
    session = nnrun.Session(nnrun.load(ONNX), fusion=False, threads=1)
    assert len(nnrun.summarize(session).plan.steps) > len(nnrun.summarize(session, fusion=True).plan.steps)
    assert nnrun.bench(session, iterations=1).settings == session.settings


def test_a_lone_name_is_not_read_letter_by_letter():
    assert list(next(nnrun.infer(ONNX, SEVEN, outputs="view")).outputs) == ["view"]
    with pytest.raises(nnrun.Error, match="read_labels"):
        nnrun.infer(ONNX, SEVEN, labels="labels.txt")


@pytest.mark.parametrize("recipe", ["imagenet", {"mean": 1}])
def test_a_recipe_of_another_type(recipe):
    with pytest.raises(nnrun.Error, match="read_recipe"):
        nnrun.infer(ONNX, SEVEN, recipe=recipe)
