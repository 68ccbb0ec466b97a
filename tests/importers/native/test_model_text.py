import copy
import json
import math
import random

import jsonschema
import numpy as np
import pytest

import nnrun
from nnrun.graph import Dim, OptionalType, SequenceType, TensorType, dtype_named
from nnrun.graph.errors import MissingWeightsError, ModelError, UnsupportedError
from nnrun.importers.native.schema import DTYPES, SCHEMA, check
from tests.stored.specimen import PIXELS, SCORES, assert_runs, specimen
from tests.support import graph_of, model_of, noise

FLOAT32 = np.dtype(np.float32)
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)

BY_HAND = """{"nnrun": 1, "opset": 29, "stages": [{
    "inputs": [{"name": "x", "dtype": "float32", "shape": [2]}],
    "constants": [{"name": "w", "dtype": "float32", "shape": [2], "values": [10, 0.5]}],
    "nodes": [{"op": "Mul", "inputs": ["x", "w"], "outputs": ["h"]},
              {"name": "act", "op": "LeakyRelu", "inputs": ["h"], "outputs": ["y"], "attributes": {"alpha": 0.25}}],
    "outputs": ["y"]}]}"""


def reloaded(model):
    VALIDATOR.validate(json.loads(model.text))
    files = model.export("json")
    again = nnrun.load(files["model.json"], weights=files.get("model.weights"))
    assert again.text == model.text
    return again


def run(model, **inputs):
    return nnrun.Session(model, reference=True).run(inputs)


def test_the_schema_is_a_schema_and_describes_the_text():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    VALIDATOR.validate(json.loads(BY_HAND))
    assert_runs(reloaded(specimen()))


def test_a_model_can_be_written_by_hand():
    assert run(nnrun.load(BY_HAND), x=[1, -8])["y"].tolist() == [10, -1]


def test_each_node_has_a_line_of_its_own():
    before = nnrun.load(BY_HAND).text.splitlines()
    after = nnrun.load(BY_HAND.replace("0.25", "0.5")).text.splitlines()
    [(changed, _)] = [pair for pair in zip(before, after, strict=True) if pair[0] != pair[1]]
    assert json.loads(changed)["name"] == "act"


def test_an_edit_takes_effect_and_types_follow():
    text = specimen().text.replace('"Tanh"', '"Identity"').replace('["batch", 8]', "[2, 8]")
    edited = specimen().with_text(text)
    assert edited.outputs["scores"].dims == (2, 12)
    expected = np.maximum(PIXELS / 8 @ edited.weights["hidden_matrix"], 0)
    assert not np.allclose(expected, SCORES)
    np.testing.assert_allclose(run(edited, pixels=PIXELS)["scores"], expected)


@pytest.mark.parametrize("name", sorted(set(DTYPES) - {"string"}))
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 32), (5, 13)])
def test_every_element_type_keeps_its_bits(name, shape):
    dtype = dtype_named(name)
    bits = np.random.default_rng(0).integers(0, 2 if name == "bool" else 256, math.prod(shape) * dtype.itemsize)
    array = bits.astype(np.uint8).view(dtype).reshape(shape)
    [stored] = reloaded(model_of(lambda g: g.Identity(array))).weights.values()
    assert (stored.dtype, stored.shape, stored.tobytes()) == (dtype, shape, array.tobytes())


def test_small_tensors_are_readable():
    model = model_of(lambda g: g.Identity(np.array([0.1, -0.0, np.nan, np.inf, -np.inf], np.float32)))
    assert '"values": [0.1, -0.0, "NaN", "Infinity", "-Infinity"]' in model.text
    assert list(model.export("json")) == ["model.json"]


def test_odd_layouts_and_strings_survive():
    words = np.array(["", "NaN", '猫 "\n\0', "\udc80"] * 20, object)
    for array in (words, noise(9, 11).T, noise(70).astype(">f4"), np.broadcast_to(noise(1), (70,))):
        files = model_of(lambda g, array=array: g.Identity(array)).export("nnr")
        assert np.array_equal(*nnrun.load(files["model.nnr"]).weights.values(), array)


def test_every_kind_of_attribute_and_type_survives():
    tensor = TensorType(FLOAT32, (1, Dim("n, m"), Dim()))
    types = [tensor, SequenceType(tensor), OptionalType(SequenceType(TensorType())), TensorType(FLOAT32)]
    plain = {"int": 2**62, "float": 1.0, "inf": -math.inf, "str": "NaN", "none": None, "dtype": dtype_named("int4")}
    plain |= {"empty": (), "ints": (1, 2), "floats": (0.5, math.inf), "strings": ("a", "<b>"), "nodes": "x"}
    rich = {"small": noise(2), "large": noise(99), "type": types[2], "body": graph_of(lambda g, x: x, x=tensor)}
    obstacle = UnsupportedError("too odd")
    model = model_of(lambda g, x: g.placeholder("acme.Odd", [None, x], plain | rich, types, obstacle), x=types[1])

    again = reloaded(model)
    found = again.layers[0].attributes
    assert [(found[name], type(found[name])) for name in plain] == [(x, type(x)) for x in plain.values()]
    assert np.array_equal(found["large"], noise(99)) and found["type"] == types[2]
    assert again.layers[0].inputs == (None, "x")
    assert str(again.outputs) == str(model.outputs)
    with pytest.raises(UnsupportedError, match=r"acme\.Odd \(too odd\)"):
        nnrun.Session(again)


def test_a_rank_that_cannot_be_inferred_is_kept_but_not_trusted():
    model = model_of(lambda g, sizes: g.Reshape(noise(4), sizes), sizes=TensorType(np.dtype(np.int64), (Dim(),)))
    declared = nnrun.load(model.text.replace('"y", "dtype": "float32"', '"y", "dtype": "float32", "shape": [2, 2]'))
    assert str(reloaded(declared).outputs["y"]) == "float32 ?x?"
    assert run(declared, sizes=[1, 1, 4])["y"].shape == (1, 1, 4)


def test_a_whole_number_may_have_a_point():
    assert nnrun.load(BY_HAND.replace("[2]", "[2.0]")).digest == nnrun.load(BY_HAND).digest


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_text_as_windows_saves_it(encoding):
    assert nnrun.load(BY_HAND.replace("\n", "\r\n").encode(encoding)).digest == nnrun.load(BY_HAND).digest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"alpha"', '"alfa"', "no attribute 'alfa'. Did you mean 'alpha'"),
        ("0.25", '"0.25"', "attribute 'alpha' cannot be '0.25'"),
        ("0.25", "NaN", 'write NaN as "NaN"'),
        ("0.25", "1e999", r"nodes\[1\].attributes.alpha is too large"),
        ("0.25", '0.25, "alpha": 1', "'alpha' twice"),
        ('"attributes"', '"atributes"', r"stages\[0\].nodes\[1\] has the unknown member 'atributes'. Did you mean"),
        ('["h"], "out', '["hh"], "out', "in the node 'act', no input, constant or earlier node gives 'hh'"),
        ('"outputs": ["h"]', '"outputs": ["x"]', "two values are named 'x'"),
        ('["x", "w"]', '["x"]', "missing a required argument"),
        ("[10, 0.5]", "[10]", "has 1 values, and its shape needs 2"),
        ('"float32", "shape": [2], "v', '"int8", "shape": [2], "v', "does not fit int8"),
        ('"values": [10, 0.5]', '"values": [1, 2], "stored_dtype": "float64"', "float32 cannot hold"),
        ('"inputs": [{', '"name": "first", "inputs": [{', "none of its stages is named 'main'"),
        ('"nnrun": 1', '"nnrun": 2', "newer nnrun"),
        ('"opset": 29', '"opset": 99', "newer nnrun"),
        ('"opset": 29', '"opset": 29, "recipe": {"fit": "zoom"}', "recipe's fit"),
        ("0.25", "[" * 500 + "]" * 500, "nested too deeply"),
        ("0.25", "[" * 100_000, "not valid JSON"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_is_explained(old, new, message):
    assert old in BY_HAND
    with pytest.raises(nnrun.Error, match=message):
        nnrun.load(BY_HAND.replace(old, new))


def test_absent_or_foreign_weights_are_reported_and_the_graph_still_shows(tmp_path):
    specimen().save(tmp_path / "m.json")
    specimen().with_weights({"hidden_matrix": noise(8, 12)}).save(tmp_path / "other.json")
    for message, damage in [
        ("not written together", lambda: (tmp_path / "other.weights").replace(tmp_path / "m.weights")),
        ("cut off", lambda: (tmp_path / "m.weights").write_bytes(b"")),
        (r"m\.weights: No such file", (tmp_path / "m.weights").unlink),
    ]:
        damage()
        model = nnrun.load(tmp_path / "m.json")
        assert model.text == specimen().text
        with pytest.raises(MissingWeightsError, match=message):
            assert_runs(model)
        with pytest.raises(MissingWeightsError, match=message):
            model.save(tmp_path / "m.nnr")


@pytest.mark.parametrize("name", ["../m.weights", "/m.weights", "link.weights"])
def test_weights_outside_the_folder_are_not_read(name, tmp_path):
    specimen().save(tmp_path / "m.json")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "link.weights").symlink_to("../m.weights")
    (tmp_path / "inner" / "m.json").write_bytes((tmp_path / "m.json").read_bytes().replace(b"m.weights", name.encode()))
    with pytest.raises(ModelError, match="outside the model's folder"):
        assert_runs(nnrun.load(tmp_path / "inner" / "m.json"))


def test_weights_are_found_through_the_links_of_a_download_cache(tmp_path):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    for number, (name, data) in enumerate(specimen().export("json").items()):
        (tmp_path / "blobs" / str(number)).write_bytes(data)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{number}")
    assert_runs(nnrun.load(tmp_path / "snapshot" / "model.json"))


def test_a_container_lends_its_weights_unless_it_is_protected():
    model = specimen()
    assert_runs(nnrun.load(model.text, weights=model.export("nnr")["model.nnr"]))
    with pytest.raises(ModelError, match="cannot lend"):
        assert_runs(nnrun.load(model.text, weights=model.export("nnr", secret=True)["model.nnr"]))


def mutants(document, count, seed=0):
    """Copies in which one member or item is removed, or replaced by another or by something odd."""
    rng = random.Random(seed)
    odd = [
        None,
        True,
        -1,
        0,
        3,
        2**64,
        0.5,
        2.0,
        -1.0,
        "",
        "x",
        "string",
        "NaN",
        [],
        [[]],
        [None],
        {},
        {"dtype": "int4"},
    ]
    for _ in range(count):
        pending, places = [mutant := copy.deepcopy(document)], []
        for holder in pending:
            for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
                places.append((holder, key))
                pending += [holder[key]] if isinstance(holder[key], dict | list) else []
        (holder, key), (donor, donated) = rng.sample(places, 2)
        holder[key] = copy.deepcopy(rng.choice([rng.choice(odd), donor[donated]]))
        if rng.random() < 0.2:
            del holder[key]
        yield mutant


def test_the_built_in_check_agrees_with_the_jsonschema_package():
    for mutant in mutants(json.loads(specimen().text), 150):
        try:
            check(mutant)
        except ModelError:
            assert not VALIDATOR.is_valid(mutant)
        else:
            assert VALIDATOR.is_valid(mutant)


def test_whatever_the_text_says_only_our_errors_come_out():
    model, ran = specimen(), 0
    for mutant in mutants(json.loads(model.text), 600, seed=1):
        try:
            run(model.with_text(json.dumps(mutant)), pixels=PIXELS)
            ran += 1
        except nnrun.Error:
            pass
    assert 50 < ran < 550
