"""Train the sample model, and write it beside this script as ONNX and as IR, with a picture to try it on.

    uv run --no-project --with torch,onnxscript,openvino,pillow samples/make_digits.py [FONT.ttf]...

It learns digits drawn in any colours in Pillow's built-in font, and in the fonts that are named.
"""

import json
import random
import sys
from pathlib import Path

import numpy as np
import onnx
import openvino
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import nn

HERE = Path(__file__).parent
LABELS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
RECIPE = {"channels": "rgb", "mean": [127.5], "std": [127.5], "resize": "bilinear", "fit": "stretch"}
SIDE = 32
TRAINING, HELD_OUT, EPOCHS, BATCH = 12_000, 2_000, 4, 64


def glyph(digit, font, side=64):
    mask = Image.new("L", (side, side))
    ImageDraw.Draw(mask).text((side / 2, side / 2), str(digit), 255, font.font_variant(size=side * 0.8), anchor="mm")
    return mask


def example(mask):
    """The glyph turned, moved, zoomed and coloured at random, as the tensor that RECIPE makes."""
    shift, zoom = (random.uniform(-7, 7), random.uniform(-7, 7)), random.uniform(-6, 14)
    mask = mask.rotate(random.uniform(-15, 15), Image.Resampling.BILINEAR, translate=shift)
    mask = mask.crop((-zoom, -zoom, mask.width + zoom, mask.height + zoom))
    coverage = np.asarray(mask.resize((SIDE, SIDE), Image.Resampling.BILINEAR)) / 255
    ink, paper = np.random.permutation([np.random.uniform(0, 110, (3, 1, 1)), np.random.uniform(145, 255, (3, 1, 1))])
    pixels = coverage * ink + (1 - coverage) * paper + np.random.normal(0, random.uniform(0, 10), (3, SIDE, SIDE))
    return ((pixels - RECIPE["mean"]) / RECIPE["std"]).astype(np.float32)


def examples(count, glyphs):
    digits = [index % 10 for index in range(count)]
    return torch.tensor(np.stack([example(random.choice(glyphs[digit])) for digit in digits])), torch.tensor(digits)


def block(channels_in, channels_out):
    convolution = nn.Conv2d(channels_in, channels_out, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(channels_out), nn.ReLU(), nn.MaxPool2d(2))


def train(images, digits):
    network = nn.Sequential(block(3, 16), block(16, 32), block(32, 32), nn.Flatten(), nn.Linear(32 * 4 * 4, 10))
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=EPOCHS * (len(images) // BATCH + 1))
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), digits[batch]).backward()
            optimizer.step()
            schedule.step()
    return network.append(nn.Softmax(dim=1)).eval()


def save_onnx(network, path):
    blank = torch.zeros(1, 3, SIDE, SIDE)
    model = torch.onnx.export(network, (blank,), input_names=["image"], output_names=["scores"]).model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # the exporter's stack traces
    onnx.helper.set_model_props(model, {"nnrun.recipe": json.dumps(RECIPE), "nnrun.labels": json.dumps(LABELS)})
    onnx.save(model, path)


def save_ir(source, path):
    model = openvino.Core().read_model(source)
    del model.get_rt_info()["framework"]  # ONNX's metadata; an IR says the same in the keys of OpenVINO's Model API
    model_info = {
        "model_type": "Classification",
        "reverse_input_channels": "True",
        "mean_values": "127.5 127.5 127.5",
        "scale_values": "127.5 127.5 127.5",
        "resize_type": "standard",
        "labels": " ".join(LABELS),
    }
    for key, value in model_info.items():
        model.set_rt_info(value, ["model_info", key])
    openvino.save_model(model, path, compress_to_fp16=False)


def main():
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    fonts = [ImageFont.load_default(64), *map(ImageFont.truetype, sys.argv[1:])]
    glyphs = [[glyph(digit, font) for font in fonts] for digit in range(10)]

    network = train(*examples(TRAINING, glyphs))
    images, digits = examples(HELD_OUT, glyphs)
    print(f"{(network(images).argmax(1) == digits).sum()} of {HELD_OUT} held-out drawings are read correctly.")

    save_onnx(network, HERE / "digits.onnx")
    save_ir(HERE / "digits.onnx", HERE / "digits.xml")
    seven = Image.new("RGB", (128, 128), "ivory")
    seven.paste("navy", mask=glyph(7, fonts[0], 128).rotate(-8, Image.Resampling.BICUBIC))
    seven.save(HERE / "seven.png")


if __name__ == "__main__":
    main()
