"""Where the choices of a picture recipe come from."""

from nnrun.graph import Recipe

PRESETS = {
    "imagenet": Recipe(channels="rgb", mean=(123.675, 116.28, 103.53), std=(58.395, 57.12, 57.375), fit="crop"),
}
