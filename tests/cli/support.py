"""Running the command, in this process or in a real one."""

import json
import sys

from click.testing import CliRunner

from nnrun.cli.main import main
from tests.support import SAMPLES

DIGITS, SEVEN = SAMPLES / "digits.xml", SAMPLES / "seven.png"
NNRUN = [sys.executable, "-m", "nnrun"]


def run(*arguments, status=0, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def records(*arguments, **options):
    """What `infer --json` prints, read as strictly as jq reads it."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    lines = run("infer", *arguments, "--json", **options).stdout.splitlines()
    return [json.loads(line, parse_constant=refuse) for line in lines]
