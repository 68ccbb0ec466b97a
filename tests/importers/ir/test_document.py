"""Layers, edges and names, and what is said about files that break the rules."""

import random
import re

import numpy as np
import pytest

import nnrun
from nnrun.graph import Dim
from nnrun.graph.errors import ModelError, UnsupportedError
from nnrun.ops import OPERATORS, operator
from tests.importers.ir.handmade import Net, affine
from tests.support import SAMPLES

ZEROS = np.zeros((1, 3), np.float32)


def answer(xml, weights):
    return nnrun.Session(nnrun.load(xml, weights=weights), reference=True).run({"x": ZEROS})


@pytest.mark.parametrize(
    ("declared", "codec"),
    [("UTF-8", "utf-8"), ("UTF-8", "utf-8-sig"), ("UTF-16", "utf-16"), ("ISO-8859-1", "latin-1")],
)
def test_any_encoding_and_windows_line_ends(declared, codec):
    net = affine()
    text = f'<?xml version="1.0" encoding="{declared}"?><!-- note -->{net.text()}'.replace('"y"', '"réponse"')
    assert answer(text.replace("><", ">\r\n<").encode(codec), net.weights)["réponse"].tolist() == [[1, 2, 3]]


def test_layer_order_type_case_and_unknown_attributes_do_not_matter():
    net = affine()
    net.layers.reverse()
    text = net.text().replace('"Add"', '"ADD"').replace("<data ", '<data cacheable="false" ')
    assert answer(text.encode(), net.weights)["y"].tolist() == [[1, 2, 3]]


def test_an_operand_goes_by_its_position_and_not_by_its_id():
    net = affine()
    text = net.text().replace("Add", "Subtract").replace('<port id="0"/><port id="1"/>', '<port id="1"/><port id="0"/>')
    assert answer(text.encode(), net.weights)["y"].tolist() == [[1, 2, 3]]


def test_layers_that_feed_no_result_are_dropped_but_inputs_stay():
    net = affine()
    net.add("NoSuchLayer", net.parameter("2", name="unused"))
    assert net.run(x=ZEROS, unused=np.zeros(2, np.float32))["y"].shape == (1, 3)


def test_a_long_chain_needs_no_recursion():
    net = Net()
    x = net.parameter("1")
    for _ in range(2001):
        x = net.add("Negative", x)
    net.result(x).layers.reverse()
    assert [y.item() for y in net.run(x=np.ones(1, np.float32)).values()] == [-1]


@pytest.mark.parametrize(
    ("text", "dims"),
    [("", ()), ("...", None), ("2, 3", (2, 3)), ("?,-1,1..8,..8,2..,4..4", (None,) * 5 + (4,)), ("[1,?]", (1, None))],
)
def test_spellings_of_a_shape(text, dims):
    net = Net()
    found = net.result(net.parameter(text)).load().inputs["x"].dims
    assert (found and tuple(None if isinstance(size, Dim) else size for size in found)) == dims


def test_stale_port_sizes_are_ignored():
    net = Net()
    model = net.result(net.add("ReLU", net.parameter("1,3"), name="y", dims=(7, 7))).load()
    assert model.outputs["y"].shape == (1, 3)


def test_names_and_aliases():
    net = Net()
    x = net.parameter("1,3", name="pixels", names="17,pixels")
    hidden = net.add("Negative", x, name="minus", names=r"b c,a\,1")
    net.result(hidden).result(hidden).result(net.add("Abs", hidden, names="p,q"), tag='output_names="q"')
    model = net.load()
    assert (list(model.inputs), list(model.outputs)) == (["pixels"], ["a,1", "a,1_1", "q"])
    found = nnrun.Session(model, reference=True).run({"pixels": ZEROS + 1}, outputs=["b c", "minus", "p"])
    assert [y[0, 0] for y in found.values()] == [-1, -1, 1]


def test_version_10_names_an_output_after_its_producer():
    net = Net(10)
    halves = net.add("Split", net.parameter("4"), net.const(np.array(0), "i64"), name="halves", num_splits=2)
    net.layers[halves] = net.layers[halves].replace("</output>", '<port id="3" precision="FP32"/></output>')
    assert list(net.result(halves, name="sink").load().outputs) == ["halves.0"]


def test_unknown_layers_keep_their_declared_types_and_are_listed_together():
    net = Net()
    custom = net.add("Tokenize", net.parameter("1,3"), version="extension", dims=(5, -1), precision="I32")
    soon = net.add("ReLU", custom, version="opset99", dims=(5, 2))
    model = net.result(custom).result(soon).load()
    assert [str(y) for y in model.outputs.values()] == ["int32 5x?", "float32 5x2"]
    with pytest.raises(UnsupportedError, match=r"(?s)openvino\.Tokenize.*openvino\.ReLU"):
        nnrun.Session(model)


def test_an_unsupported_option_is_named():
    net = Net()
    x, order = net.parameter("2,3"), net.parameter("2", "i64", name="order")
    model = net.result(net.add("Transpose", x, order, dims=(-1, -1))).load()
    with pytest.raises(UnsupportedError, match=r"Transpose \(its order must be constant"):
        nnrun.Session(model)


def test_a_registered_operator_runs_a_custom_layer():
    @operator("openvino.Shift")
    def shift(x, *, amount: float, twice=False):
        return x + amount * (1 + twice)

    net = Net()
    net.result(net.add("Shift", net.parameter("1,3"), name="y", version="extension", amount="1.5", twice="true", old=1))
    try:
        assert net.run(x=ZEROS)["y"].tolist() == [[3, 3, 3]]
    finally:
        del OPERATORS["openvino.Shift"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</edges></net>", "</edg", "not well-formed XML.*cut off"),
        ('<net name="net"', '<!DOCTYPE net [<!ENTITY e SYSTEM "secret.txt">]><net name="net"', "DOCTYPE"),
        (' version="11"', "", "no IR version"),
        ("layers>", "parts>", "has no <layers>"),
        ('<layer id="1"', '<layer id="0"', "id 0 belongs to both"),
        ('<layer id="1"', '<layer id="one"', "'id'.*'one'.*whole number"),
        ('from-layer="1"', 'from-layer="9"', "port 0 of layer 9, which is absent"),
        ('to-port="1"', 'to-port="0"', "Two edges"),
        ('from-layer="1" from-port="0"', 'from-layer="2" from-port="2"', "cycle through layer 'y'"),
        ('<port id="1"/>', '<port id="1"/><port id="7"/>', "No edge leads to port 7 of layer 'y'"),
        ('"Add"', '"ReLU"', "2 inputs of layer 'y'"),
        ('"Add"', '"Concat"', "'axis' of layer 'y'.*missing"),
        ('"Result"', '"Identity"', "no Result"),
        ("<dim>3<", "<dim>three<", "<dim> of layer 'y'"),
        ('shape="1,3"', 'shape="1,-3"', "'shape'.*should be a shape"),
        ('shape="3"', 'shape="?"', "no fixed shape"),
        ('size="12"', 'size="8"', "8 bytes.*cannot hold 3 elements"),
        ('offset="0"', 'offset="-4"', "offset -4"),
        ('version="opset1" ><data />', 'version="opset1" ><data auto_broadcast="odd"/>', "'odd'.*one of numpy"),
    ],
)
def test_a_malformed_file_is_told_its_fault(old, new, message):
    net = affine()
    assert old in net.text()
    with pytest.raises(ModelError, match=message):
        nnrun.load(net.text().replace(old, new).encode(), weights=net.weights)


def test_other_xml_and_later_versions_are_named():
    with pytest.raises(ModelError, match="starts with <svg>"):
        nnrun.load(b'<?xml version="1.0"?><svg/>')
    with pytest.raises(UnsupportedError, match="IR version 12"):
        affine(12).load()


def test_damaged_attributes_give_only_nnrun_errors():
    text, weights = (SAMPLES / "digits.xml").read_text(), (SAMPLES / "digits.bin").read_bytes()
    chance, fields = random.Random(0), list(re.finditer(r'(?<==")[^"]*|(?<=<dim>)[^<]*', text))
    refused = 0
    for field in chance.choices(fields, k=100):
        new = chance.choice(["", "0", "-1", "7", "1,1,1", "99999999999999999999", "x", chance.choice(fields)[0]])
        try:
            nnrun.load((text[: field.start()] + new + text[field.end() :]).encode(), weights=weights)
        except nnrun.Error:
            refused += 1
    assert 20 < refused < 100
