"""Classify a photograph with a trained ResNet-50: `python examples/classify.py [IMAGE]`.

The ONNX graph is built here from the published weights, so PyTorch is not needed.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilewright as tw

REPOSITORY = "microsoft/resnet-50"
Array = NDArray[np.float32]

MATMUL = """
@T.prim_func
def matmul(a: T.Buffer((512, 512)), b: T.Buffer((512, 512)), c: T.Buffer((512, 512))):
    for i0, i1, i2 in T.grid(512, 512, 512):
        with T.block("c"):
            i, j, k = T.axis.remap("SSR", [i0, i1, i2])
            with T.init():
                c[i, j] = 0.0
            c[i, j] += a[i, k] * b[k, j]
"""


def build_resnet(weights: Mapping[str, Array], depths: list[int]) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []

    def node(op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op.lower()}{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def conv(x: str, layer: str, stride: int = 1) -> str:
        kernel = f"{layer}.convolution.weight"
        y = node("Conv", x, kernel, strides=[stride] * 2, pads=[weights[kernel].shape[-1] // 2] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return node("BatchNormalization", y, *(f"{layer}.normalization.{part}" for part in parts))

    x = node("Relu", conv("image", "resnet.embedder.embedder", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(depths):
        for index in range(depth):
            block = f"resnet.encoder.stages.{stage}.layers.{index}"
            stride = 2 if stage > 0 and index == 0 else 1
            y = node("Relu", conv(x, f"{block}.layer.0"))
            y = conv(node("Relu", conv(y, f"{block}.layer.1", stride)), f"{block}.layer.2")
            x = node(
                "Relu", node("Add", y, conv(x, f"{block}.shortcut", stride) if index == 0 else x)
            )
    x = node("Flatten", node("GlobalAveragePool", x))
    scores = node("Softmax", node("Gemm", x, "classifier.1.weight", "classifier.1.bias", transB=1))
    graph = helper.make_graph(
        nodes,
        "resnet",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info(scores, TensorProto.FLOAT, ["batch", "classes"])],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


def load_photograph(path: str | None) -> Array:
    """The centre of the image at 224x224, scaled as the model was trained. The default is a cat."""
    from PIL import Image, ImageOps

    if path:
        image: Image.Image = Image.open(path)
    else:
        from skimage import data

        image = Image.fromarray(data.chelsea())
    square = ImageOps.fit(image.convert("RGB"), (256, 256), Image.Resampling.BICUBIC)
    pixels = np.asarray(square)[16:240, 16:240] / 255
    pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.asarray(pixels.transpose(2, 0, 1)[None], np.float32)


def download() -> tuple[bytes, dict[str, str]]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    return build_resnet(weights, config["depths"]), config["id2label"]


def median_milliseconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(20):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def multiply_matrices() -> None:
    """The example that needs no download: plain loops, compiled and checked against NumPy."""
    func = tw.parse(MATMUL)
    a, b = np.random.default_rng(0).standard_normal((2, 512, 512), np.float32)
    c = np.empty_like(a)
    start = time.perf_counter()
    kernel = tw.compile(func)
    print(f"Compiled a 512x512 matrix product in {time.perf_counter() - start:.2f} s.")
    print(f"It runs in {median_milliseconds(lambda: kernel(a, b, c)):.2f} ms.")
    print(f"Its largest difference from NumPy is {np.abs(c - a @ b).max():.1e}.")


def main() -> None:
    try:
        source, labels = download()
    except Exception as error:  # The hub's client raises many kinds, and may not be installed.
        print(f"Cannot download {REPOSITORY} ({type(error).__name__}); is there a network?")
        print("Running a small built-in example instead.")
        multiply_matrices()
        return
    inputs = {"image": load_photograph(sys.argv[1] if len(sys.argv) > 1 else None)}
    start = time.perf_counter()
    model = tw.compile(source)
    print(f"Compiled {REPOSITORY} in {time.perf_counter() - start:.2f} s.")
    (scores,) = model.run(inputs).values()
    print(f"It runs in {median_milliseconds(lambda: model.run(inputs)):.1f} ms, and sees:")
    for index in np.argsort(-scores[0])[:5]:
        print(f"  {scores[0, index]:6.1%}  {labels[str(index)]}")


if __name__ == "__main__":
    main()
