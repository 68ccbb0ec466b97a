import json
import shutil

import pytest

import nnrun
from nnrun import Recipe
from nnrun.media.recipes import PRESETS, with_preset
from tests.media.support import echo
from tests.support import SAMPLES


@pytest.fixture
def bare(tmp_path):
    """A model with no recipe and no labels, in a repository's subfolder."""
    (tmp_path / "onnx").mkdir()
    echo(1, 3, 8, 8).save(tmp_path / "onnx/model.nnr")
    return tmp_path / "onnx/model.nnr"


def test_files_named_after_the_model_win_over_what_it_stores(tmp_path):
    model = shutil.copy(SAMPLES / "digits.onnx", tmp_path)
    (tmp_path / "digits.recipe.json").write_text('\ufeff{"fit": "crop",\r\n "mean": 3}', "utf-8")
    (tmp_path / "digits.labels.txt").write_text("a\nb\n")
    loaded = nnrun.load(model)
    assert (loaded.recipe.fit, loaded.recipe.mean, loaded.recipe.std, loaded.labels) == (
        "crop",
        (3,),
        (127.5,),
        ("a", "b"),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"chanels": "rgb"}', "Did you mean 'channels'"),
        ('{"fit": "squash"}', "one of stretch, letterbox, crop"),
        ('{"std": [1, 0, 1]}', "other than 0"),
        ('{"mean": "1,2,3"}', "made of numbers"),
        ('{"mean": NaN}', "made of numbers"),
        ('{"size": 224}', "a height and a width"),
        ("[]", "JSON object"),
        ("{", "not valid JSON"),
    ],
)
def test_a_bad_recipe_file_is_named(bare, text, message):
    bare.with_suffix(".recipe.json").write_text(text)
    with pytest.raises(nnrun.Error, match=rf"model\.recipe\.json.*{message}"):
        nnrun.load(bare)


def test_a_preset_keeps_each_mean_with_its_colour():
    assert with_preset(Recipe(channels="bgr"), "imagenet").mean == PRESETS["imagenet"].mean[::-1]


def test_a_recipe_survives_json():
    recipe = Recipe(size=(4, 5), threshold=0, iou=0.5).over(PRESETS["yolox"]).over(PRESETS["imagenet"])
    assert Recipe.from_json(json.loads(json.dumps(recipe.to_json()))) == recipe


HALVES = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (HALVES | {"size": 224}, Recipe(mean=[127.5] * 3, std=[63.75] * 3, size=(224, 224), fit="stretch")),
        ({"size": {"height": 8, "width": 16}, "resample": 3}, Recipe(size=(8, 16), resize="bicubic", mean=0, std=255)),
        ({"size": 224, "crop_pct": 0.875}, Recipe(size=(224, 224), fit="crop", crop_share=0.875)),
        ({"size": {"shortest_edge": 384}, "crop_pct": 0.875}, Recipe(size=(384, 384), fit="stretch")),
        ({"size": {"shortest_edge": 256}, "crop_size": 224}, Recipe(size=(224, 224), fit="crop", crop_share=0.875)),
        ({"size": 256, "crop_size": 224, "do_center_crop": False}, Recipe(size=(256, 256), fit="stretch")),
        (HALVES | {"do_normalize": False, "do_flip_channel_order": True}, Recipe(mean=0, std=255, channels="bgr")),
        (HALVES | {"do_rescale": False}, Recipe(mean=[0.5] * 3, std=[0.25] * 3, layout="nchw")),
    ],
)
def test_a_hugging_face_processor_becomes_a_recipe(bare, config, expected):
    (bare.parents[1] / "preprocessor_config.json").write_text(json.dumps(config))
    recipe = nnrun.load(bare).recipe
    assert expected.over(recipe) == recipe


def test_a_processor_for_sound_is_no_recipe(bare):
    bare.with_name("preprocessor_config.json").write_text('{"feature_size": 80, "sampling_rate": 16000}')
    assert nnrun.load(bare).recipe.layout is None


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ('{"id2label": {"1": "dog", "0": "cat", "3": "owl"}}', ("cat", "dog", "", "owl")),
        ('{"id2label": {"0": "LABEL_0", "1": "LABEL_1"}}', ()),
        ('{"port": 80}', ()),
        ("// another program's settings", ()),
    ],
)
def test_labels_come_from_a_hugging_face_config(bare, text, labels):
    bare.with_name("config.json").write_text(text)
    assert nnrun.load(bare).labels == labels


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "tabby cat\ncafé\n猫\n"),
        ("a.txt", "\ufefftabby cat\r\ncafé\r\n猫"),
        ("a.names", "tabby cat \rcafé\r猫\r\r\r"),
        ("a.JSON", '\ufeff["tabby cat", "café", "猫"]'),
        ("a.json", '{"2": "猫", "0": "tabby cat", "1": "café"}'),
    ],
)
def test_labels_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert nnrun.read_labels(tmp_path / name) == ("tabby cat", "café", "猫")


def test_a_blank_line_keeps_its_class(tmp_path):
    (tmp_path / "a.txt").write_text("\ncat\n\ndog\n")
    assert nnrun.read_labels(tmp_path / "a.txt") == ("", "cat", "", "dog")


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_labels_in_another_encoding_are_refused(tmp_path, encoding):
    (tmp_path / "a.txt").write_text("café\n", encoding)
    with pytest.raises(nnrun.Error, match="Save it as UTF-8"):
        nnrun.read_labels(tmp_path / "a.txt")
