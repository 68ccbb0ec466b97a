import subprocess
import sys
import typing

import click
import pytest

import nnrun
from nnrun.cli.main import main
from nnrun.cli.shared import inputs, options
from nnrun.graph.recipe import Head
from nnrun.media.recipes import PRESETS
from tests.cli.support import DIGITS, SEVEN, records, run
from tests.support import ROOT

COMMANDS = main.list_commands(click.Context(main))


def test_help_imports_nothing_heavy():
    script = """if True:
        import sys
        from nnrun.cli.main import main
        for command in [[], *([name] for name in main.list_commands(None))]:
            main([*command, "--help"], standalone_mode=False)
        sys.exit(", ".join({"numpy", "rich", "PIL"} & sys.modules.keys()) or None)
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_an_example(command):
    assert f"nnrun {command}" in run(command, "--help").stdout.partition("Example")[2]


def test_the_version():
    assert run("--version").stdout == f"nnrun {nnrun.__version__}\n"


def test_the_choices_that_help_spells_out_are_the_librarys():
    assert list(PRESETS) == inputs.PRESETS
    assert list(typing.get_args(Head)) == inputs.HEADS


@pytest.mark.parametrize(("words", "offer"), [("nnrun inf", "infer"), ("nnrun infer m.xml --fit l", "letterbox")])
def test_shell_completion(words, offer):
    environment = {"_NNRUN_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    assert run(env=environment).stdout == f"plain,{offer}\n"


def test_a_failure_is_one_line_unless_debugging():
    failed = run("infer", "absent.onnx", SEVEN, status=1)
    assert (failed.stdout, failed.stderr.count("\n")) == ("", 1)
    assert "absent.onnx" in failed.stderr
    for arguments in (["--debug", "infer", "absent.onnx", SEVEN], ["infer", DIGITS, "absent.png", "--debug"]):
        with pytest.raises(nnrun.Error, match="absent"):
            run(*arguments)


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(KeyboardInterrupt(), 130, ""), (MemoryError(), 1, "not enough memory"), (KeyError("k"), 1, "a fault in nnrun")],
)
def test_other_endings_have_no_traceback(monkeypatch, error, status, message):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("nnrun.api.model.model.load", fail)
    stderr = run("infer", DIGITS, SEVEN, status=status).stderr
    assert message in stderr
    assert bool(stderr) == bool(message)


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        [SEVEN, "--shape", "1,a"],
        [SEVEN, "--std", "0"],
        [SEVEN, "--mean", "1;2"],
        [SEVEN, "--threshold", "50"],
        [SEVEN, "--affinity", "3-1"],
        [SEVEN, "--json", "--csv"],
        [SEVEN, "-o", "out.doc"],
        ["-", "--files-from", "-"],
    ],
)
def test_wrong_usage_is_status_2(arguments):
    assert "Error: " in run("infer", DIGITS, *arguments, status=2).stderr


def test_shapes_and_cores_in_each_spelling():
    assert options.named_shape("1x3x8") == options.named_shape("[1, 3, 8]") == ("", (1, 3, 8))
    assert options.named_shape("a=b:0=2,4") == ("a=b:0", (2, 4))
    assert options.cores("0,2,4-6") == (0, 2, 4, 5, 6)


@pytest.fixture(scope="module")
def protected(tmp_path_factory):
    path = tmp_path_factory.mktemp("protected") / "digits.nnr"
    nnrun.load(DIGITS).save(path, password=" sésame ")
    return path


@pytest.mark.parametrize("text", [" sésame ", "\ufeff sésame \r\n"])
def test_a_password_file_as_people_save_it(protected, tmp_path, text):
    (tmp_path / "key").write_bytes(text.encode())
    [record] = records(protected, SEVEN, "--password-file", tmp_path / "key", env={"NNRUN_PASSWORD": "wrong"})
    assert record["top"][0]["label"] == "seven"


def test_a_password_from_the_environment(protected):
    assert records(protected, SEVEN, env={"NNRUN_PASSWORD": " sésame "})[0]["top"][0]["index"] == 7
    assert "password" in run("infer", protected, SEVEN, status=1, env={"NNRUN_PASSWORD": None}).stderr
