"""Make a second folder for compare_engines.py: other architectures and odd sizes, to show that speed carries over.

    python benchmarks/make_other_models.py FOLDER [MODEL.onnx...]

Needs torch, transformers, onnx and onnxruntime. Weights are seeded, since only the time matters. Any ONNX files that
are named, such as published detectors, are added with seeded inputs.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers as hf


def picture(height, width):
    return torch.randn(1, 3, height, width)


def tokens(length):
    return torch.randint(100, 20_000, (1, length))


def resnet18():
    return hf.ResNetModel(hf.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512]))


EAGER = {"attn_implementation": "eager"}
MODELS = {
    "resnet18_301x187": lambda: (resnet18(), picture(301, 187)),
    "resnet101_160": lambda: (hf.ResNetModel(hf.ResNetConfig(depths=[3, 4, 23, 3])), picture(160, 160)),
    "convnext_tiny": lambda: (hf.ConvNextModel(hf.ConvNextConfig(layer_scale_init_value=0.5)), picture(224, 224)),
    "regnet_y_040": lambda: (hf.RegNetModel(hf.RegNetConfig()), picture(224, 224)),
    "distilbert_77": lambda: (hf.DistilBertModel(hf.DistilBertConfig(**EAGER)), tokens(77)),
    "t5_encoder_201": lambda: (hf.T5EncoderModel(hf.T5Config(**EAGER)), tokens(201)),
    "wav2vec2_2s": lambda: (hf.Wav2Vec2Model(hf.Wav2Vec2Config(**EAGER)), torch.randn(1, 32_000)),
}


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x)[0]


def add_expected(folder, array=None):
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    (wanted,) = session.get_inputs()
    pixels = np.random.default_rng(0).random(wanted.shape, np.float32) * 255
    inputs = {wanted.name: pixels if array is None else array}
    np.savez(folder / "inputs.npz", **inputs)
    np.savez(folder / "expected.npz", *session.run(None, inputs))


def main(root, *files):
    for name, make in MODELS.items():
        (folder := Path(root, name)).mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        model, x = make()
        torch.onnx.export(FirstOutput(model).eval(), (x,), folder / "model.onnx", opset_version=17, dynamo=False)
        add_expected(folder, x.numpy())
    for file in map(Path, files):
        (folder := Path(root, file.stem)).mkdir(exist_ok=True)
        shutil.copyfile(file, folder / "model.onnx")
        add_expected(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
