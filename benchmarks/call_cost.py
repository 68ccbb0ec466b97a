"""What a call costs when there is next to nothing to compute: a Relu of 16 elements, in each engine.

    python benchmarks/call_cost.py [--threads 2] [--rounds 15]

The engines take turns in one process. A round is the mean of many calls, and a figure is the median of the rounds.
"""

import argparse
import statistics
import tempfile
import timeit
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import openvino

import nnrun

X, CALLS = np.linspace(-1, 1, 16, dtype=np.float32)[None], 5000


def calls(path, threads):
    """Each engine's shortest way from an array to a new one."""
    ours = nnrun.Session(nnrun.load(path), threads=threads)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    request = openvino.compile_model(path, "CPU", {"INFERENCE_NUM_THREADS": threads}).create_infer_request()
    cv2.setNumThreads(threads)
    net = cv2.dnn.readNetFromONNX(str(path))
    return {
        "nnrun": lambda: ours.run({"x": X})["y"],
        "ONNX Runtime": lambda: session.run(None, {"x": X})[0],
        "OpenVINO": lambda: request.infer({"x": X})[0],
        "OpenCV": lambda: net.setInput(X) or net.forward(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    builder = nnrun.Builder()
    builder.output("y", builder.relu(builder.input("x", X.shape)))
    with tempfile.TemporaryDirectory() as folder:
        builder.build().save(path := Path(folder, "relu.onnx"))
        engines = calls(path, options.threads)
    for call in engines.values():
        np.testing.assert_array_equal(call(), np.maximum(X, 0))
    rounds = [[timeit.timeit(call, number=CALLS) / CALLS for call in engines.values()] for _ in range(options.rounds)]
    ours, *peers = microseconds = [1e6 * statistics.median(times) for times in zip(*rounds)]
    print("|", " | ".join(engines), "| nnrun / fastest peer |")
    print("| --- " * (len(engines) + 1) + "|")
    print("|", " | ".join(f"{each:.1f}" for each in microseconds), f"| {ours / min(peers):.2f} |\n\nIn microseconds.")


if __name__ == "__main__":
    main()
