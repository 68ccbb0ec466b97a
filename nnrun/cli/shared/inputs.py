"""INPUT arguments, and the options that say how pictures become tensors."""

from typing import Any

import click

import nnrun
from nnrun.cli.shared.options import group, numbers

inputs_argument = click.argument("inputs", nargs=-1, metavar="[INPUT]...", type=click.Path(readable=False))


def _recipe(preset: str | None, **choices: Any) -> "nnrun.Recipe":
    from nnrun.media.recipes import PRESETS

    return nnrun.Recipe(**choices).over(PRESETS[preset] if preset else nnrun.Recipe())


#: The command receives `recipe`, which holds only the choices that were made.
picture_options = group(
    "recipe",
    _recipe,
    click.Option(
        ["--rgb/--bgr", "channels"],
        default=None,
        callback=lambda _, __, rgb: {True: "rgb", False: "bgr"}.get(rgb),
        help="The order of channels that the model takes.",
    ),
    click.Option(["--mean"], type=numbers, metavar="N[,N,N]", help="Subtracted from pixels of 0 to 255."),
    click.Option(["--std"], type=numbers, metavar="N[,N,N]", help="Then divides them: 255 gives 0 to 1."),
    click.Option(["--preset"], type=click.Choice(["imagenet"]), help="RGB, with ImageNet's mean, std and crop."),
    click.Option(["--layout"], type=click.Choice(["nchw", "nhwc"]), help="Default: told from the input's shape."),
    click.Option(["--resize"], type=click.Choice(["bilinear", "nearest", "bicubic"]), help="Default: bilinear."),
    click.Option(["--fit"], type=click.Choice(["stretch", "letterbox", "crop"]), help="Default: stretch."),
    click.Option(["--pad-color"], type=numbers, metavar="N[,N,N]", help="Of a letterbox's bars, as R,G,B."),
)
