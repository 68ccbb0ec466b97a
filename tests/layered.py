"""Small models whose layers have names, for the tests of dumps, profiles and comparisons."""

from click.testing import CliRunner

from nnrun.cli.main import main
from nnrun.graph import Layer
from tests.support import model_of, noise

AWKWARD = [
    'say "hi"',
    "a:b:c",
    "<script>alert(1)</script>",
    "=1+1",
    "back\\slash \\N\\",
    "[bold]x, y & z",
    "卷积 é",
    "$x",
]


def layer(g, name, op, *inputs, tensor="", **attributes):
    with g.standing_for(Layer(name, op)):
        y = getattr(g, op)(*inputs, **attributes)
    y.name = tensor
    return y


def awkward_model():
    def build(g, x):
        for index, name in enumerate(AWKWARD):
            x = layer(g, name, "MatMul", x, noise(8, 8, seed=index))
        return {"<y>": x}

    return model_of(build, x=noise(2, 8))


def nnrun_(*arguments, status=0, columns=None):
    """Run a command, which must end with this status."""
    result = CliRunner().invoke(main, list(map(str, arguments)), env={"COLUMNS": columns and str(columns)})
    assert result.exit_code == status, result.output
    return result
