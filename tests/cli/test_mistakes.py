"""Slips that new users make. Each either does what was meant, or says what to write."""

from pathlib import Path

import numpy as np
import pytest

from tests.cli.support import DIGITS, SEVEN, run
from tests.support import model_of, noise


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("first", ["run", DIGITS])
def test_the_command_is_left_out_or_guessed(first):
    assert "nnrun infer MODEL INPUT" in run(first, SEVEN, status=2).stderr


def test_a_password_without_encrypt_writes_no_plain_file():
    Path("password").write_text("correct horse")
    assert "add --encrypt" in run("convert", DIGITS, "a.nnr", "--password-file", "password", status=2).stderr
    assert not Path("a.nnr").exists()


def test_a_mean_and_std_in_torchvisions_units():
    assert "--mean 127.5 --std 63.75" in run("infer", DIGITS, SEVEN, "--mean", 0.5, "--std", 0.25).stderr
    assert "torchvision" not in run("infer", DIGITS, SEVEN, "--mean", 0, "--std", 1).stderr


@pytest.mark.parametrize("given", [SEVEN, f"image={SEVEN}", "image=x.npy"])
def test_compare_takes_an_input_where_b_is_left_out(given):
    np.save("x.npy", noise(1, 3, 32, 32))
    result = run("compare", DIGITS, given, "--reference")
    assert "No difference" in result.stdout and "seeded" not in result.stderr


def test_compare_says_which_side_does_not_fit():
    model_of(lambda g, x: g.Relu(x), x=noise(1, 5)).save("other.nnr")
    assert "B cannot take A's inputs" in run("compare", DIGITS, "other.nnr", status=1).stderr


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "npz", "png"])
def test_results_go_to_a_folder_that_is_not_there_yet(suffix):
    run("infer", DIGITS, SEVEN, "-o", f"new/out.{suffix}")
    assert Path(f"new/out.{suffix}").stat().st_size


@pytest.mark.parametrize(
    ("target", "advice"), [("{name}.csv", "one .csv file"), ("out.txt", ".jsonl"), ("boxed/", "FOLDER/{name}.png")]
)
def test_a_target_that_cannot_be_written(target, advice):
    assert advice in run("infer", DIGITS, SEVEN, "-o", target, status=2).stderr


def test_a_search_that_found_nothing():
    result = run("infer", DIGITS, "--files-from", "-", input="")
    assert (result.stdout, result.stderr) == ("", "The list of paths is empty.\n")
