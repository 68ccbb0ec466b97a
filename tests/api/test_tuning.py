"""Tuning, with made-up times in place of the clock's."""

import json
import logging

import numpy as np
import pytest

import nnrun
from nnrun.engine.backends.cpu.backend import host_cpu
from nnrun.engine.tuning import search
from tests.cli.support import DIGITS, SEVEN, records, run
from tests.support import assert_close, model_of, noise

FEED = {"x": noise(1, 32, 24, 24)}
MODEL = model_of(lambda g, x: g.Relu(g.Conv(x, noise(32, 32, 3, 3), pads=(1, 1, 1, 1))), **FEED)
WINOGRAD = "winograd for 1x32x24x24 to 32"


@pytest.fixture(autouse=True)
def notes(caplog):
    caplog.set_level(logging.INFO, "nnrun")


def recipe(**changes):
    return {"version": 1, "cpu": host_cpu(), "threads": 1, "choices": {WINOGRAD: "no"}} | changes


def routine(model=MODEL, **settings):
    [name] = (step.routine for step in nnrun.Session(model, **{"threads": 1} | settings).plan().steps)
    return name.split()[0]


def with_times(monkeypatch, seconds):
    """`seconds` gives a step's time from the name of its routine."""

    def time(program, feed):
        groups = (group for plan in program.plans for group in plan.groups)
        return {group.nodes[-1].outputs[0].name: seconds(group.routine.split()[0]) for group in groups}

    monkeypatch.setattr(search, "_time", time)


def test_a_clear_winner_is_stored_and_then_runs(monkeypatch, tmp_path):
    with_times(monkeypatch, {"winograd": 1.0, "direct": 0.9}.get)
    nnrun.tune(MODEL, threads=1).save(tmp_path / "tuned.nnr")
    tuned = nnrun.load(tmp_path / "tuned.nnr")
    assert (tuned.is_tuned, tuned.tuning, tuned.digest) == (True, recipe(), MODEL.digest)
    assert (routine(), routine(tuned), routine(tuned, tuning={})) == ("winograd", "direct", "winograd")
    assert_close(nnrun.Session(tuned, threads=1).run(FEED)["y"], nnrun.Session(MODEL, reference=True).run(FEED)["y"])


def test_a_slight_gain_is_not_kept(monkeypatch):
    with_times(monkeypatch, {"winograd": 1.0, "direct": 0.99}.get)
    assert nnrun.tune(MODEL, threads=1).tuning["choices"] == {}


@pytest.mark.parametrize(
    ("rows", "winner"),
    [
        ([[10, 10, 10, 10, 10], [9, 9, 9, 9, 30], [8, 8, 8, 8, 8]], 2),
        ([[10, 20, 30, 40, 50], [9, 19, 28, 39, 49]], 1),
        ([[10, 10, 10, 10, 10], [5, 5, 5, 11, 11]], 0),
        ([[0, 0, 0, 0, 0], [0, 0, 0, 0, 0]], 0),
    ],
)
def test_a_winner_needs_both_the_median_and_most_rounds(rows, winner):
    assert search._clear_winner(np.array(rows, float)) == winner


def test_choices_that_slow_the_whole_run_are_dropped(monkeypatch):
    with_times(monkeypatch, {"winograd": 1.0, "direct": 0.5}.get)
    monkeypatch.setattr(search.Search, "whole_runs", lambda _: (1.0, 1.1))
    assert nnrun.tune(MODEL, threads=1).tuning["choices"] == {}


def test_tuning_again_keeps_only_this_machines_choices_for_other_shapes(monkeypatch):
    with_times(monkeypatch, lambda _: 1.0)
    earlier = {WINOGRAD: "no", "for another shape": "yes"}
    for cpu, kept in (host_cpu(), {"for another shape": "yes"}), ("z80", {}):
        model = MODEL.with_metadata(tuning=recipe(cpu=cpu, choices=earlier))
        assert nnrun.tune(model, threads=1).tuning["choices"] == kept


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"cpu": "z80"}, "is for 'z80' with --threads 1"),
        ({"threads": 64}, "with --threads 64"),
        ({"version": 2}, "comes from a newer nnrun"),
        ({"choices": None}, "no valid 'choices'"),
        ({"kernels": {"gemm.gemm": "?"}}, "kernels are damaged"),
    ],
)
def test_a_stored_recipe_that_does_not_suit_falls_back_with_a_note(changes, note, caplog):
    assert routine(MODEL.with_metadata(tuning=recipe(**changes))) == "winograd"
    assert note in caplog.text


def test_an_answer_that_no_routine_offers_is_passed_over():
    assert routine(tuning=recipe(choices={WINOGRAD: ["imagined"]})) == "winograd"


def test_a_recipe_file_is_used_or_else_refused(tmp_path):
    file = tmp_path / "recipe.json"
    file.write_text(json.dumps(recipe(), indent=2), "utf-8-sig", newline="\r\n")
    assert routine(**nnrun.Session(MODEL, threads=1, tuning=file).settings) == "direct"
    for text in ("{}", "[]", '{"fit": "crop"}'):
        file.write_text(text)
        with pytest.raises(nnrun.Error, match="tuning recipe cannot be used: it has no valid 'version'"):
            nnrun.Session(MODEL, tuning=file)


def test_kernels_for_another_cpu_are_not_loaded(caplog):
    session = nnrun.Session(MODEL, threads=1, tuning=recipe(kernels={"gemm.gemm": "AAAA" * 20}), trust_kernels=True)
    assert "so they are not used" in caplog.text
    assert_close(session.run(FEED)["y"], nnrun.Session(MODEL, reference=True).run(FEED)["y"])


def test_the_command_writes_a_model_or_a_recipe(tmp_path):
    for name in ("t.nnr", "t.json"):
        run("tune", DIGITS, SEVEN, "-o", tmp_path / name, "--rounds", 5, "--threads", 1, "--batch", 2)
    tuned = nnrun.load(tmp_path / "t.nnr")
    assert tuned.tuning.keys() == json.loads((tmp_path / "t.json").read_text()).keys() == recipe().keys()
    assert tuned.inputs == nnrun.load(DIGITS).inputs
    for arguments in ([tmp_path / "t.nnr"], [DIGITS, "--tuning", tmp_path / "t.json"]):
        assert records(*arguments, SEVEN, "--threads", 1)[0]["top"][0]["label"] == "seven"
    assert "with --tuning" in run("infer", tmp_path / "t.json", SEVEN, status=1).stderr
    assert "usual routines run" in run("infer", tmp_path / "t.nnr", SEVEN, "--threads", 2).stderr


def test_a_protected_model_stays_protected(tmp_path, monkeypatch):
    monkeypatch.setenv("NNRUN_PASSWORD", "open sesame")
    MODEL.save(tmp_path / "m.nnr", password="open sesame")
    run("tune", tmp_path / "m.nnr", "-o", tmp_path / "m.nnr", "--rounds", 5)
    tuned = nnrun.load(tmp_path / "m.nnr", password="open sesame")
    assert tuned.is_protected and tuned.is_tuned


def test_what_cannot_be_tuned_is_refused(tmp_path):
    MODEL.save(tmp_path / "m.json")
    assert "would replace the model" in run("tune", tmp_path / "m.json", "-o", tmp_path / "m.json", status=2).stderr
    assert ".nnr" in run("tune", DIGITS, "-o", tmp_path / "t.onnx", status=2).stderr
    assert "compiled kernels" in run("tune", DIGITS, "-o", tmp_path / "t.nnr", "--reference", status=1).stderr


def test_routines_are_listed():
    assert json.loads(run("ops", "--routines", "--json").stdout) == nnrun.routines()
    assert "winograd.winograd" in nnrun.routines()["Conv"] and "fused Attention" in nnrun.routines()
    assert run("ops", "matmul", "--routines").stdout.startswith("MatMul ")
    assert "NumPy" in run("ops", "imagined", "--routines", status=1).stderr
