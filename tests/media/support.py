"""Small pictures and models whose right answers can be worked out by eye."""

import io

import numpy as np
from PIL import Image

import nnrun
from nnrun.graph import TensorType
from tests.support import model_of


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def speckles(width, height, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8))


def echo(*dims, dtype=np.float32):
    """A model that gives back its input."""
    return model_of(lambda g, x: g.Identity(x), x=TensorType(np.dtype(dtype), dims))


def answering(output, *dims):
    """A model that gives `output` whatever it sees."""
    return model_of(lambda g, x: g.Identity(np.asarray(output)), x=TensorType(np.dtype(np.float32), dims))


def tensor(picture, *dims, dtype=np.float32, **choices):
    """In 0 to 255 units, unless the choices say otherwise."""
    return nnrun.read_inputs(echo(*dims, dtype=dtype), [picture], recipe=nnrun.Recipe(**{"std": 1} | choices))["x"]


def result_of(model, input, labels=None, top=None, **choices):
    [result] = nnrun.infer(nnrun.Session(model), [input], recipe=nnrun.Recipe(**choices), labels=labels, top=top)
    return result
