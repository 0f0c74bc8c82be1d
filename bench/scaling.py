"""Compile time against the number of nodes, for graphs of several shapes."""

import argparse
import os
import time
from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper, numpy_helper

import tilewright as tw

WIDTH = 32


class Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def node(self, op: str, *inputs: str) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name]))
        return name

    def weight(self, *shape: int) -> str:
        name = f"w{len(self.weights)}"
        values = self.random.standard_normal(shape, np.float32) / WIDTH
        self.weights.append(numpy_helper.from_array(values, name))
        return name


def layers(graph: Builder, x: str) -> str:
    product = graph.node("MatMul", x, graph.weight(WIDTH, WIDTH))
    hidden = graph.node("Relu", graph.node("Add", product, graph.weight(WIDTH)))
    return graph.node("LayerNormalization", graph.node("Add", hidden, x), graph.weight(WIDTH))


def chain(graph: Builder, x: str) -> str:
    return graph.node("Abs", graph.node("Sub", x, graph.weight(WIDTH)))


def fan(graph: Builder, x: str) -> str:
    return graph.node("Add", x, graph.node("MatMul", "x", graph.weight(WIDTH, WIDTH)))


def shapes(graph: Builder, x: str) -> str:
    return graph.node("Softmax", graph.node("Reshape", x, graph.node("Shape", x)))


def model_of(step: Callable[[Builder, str], str], count: int) -> bytes:
    graph, x = Builder(), "x"
    while len(graph.nodes) < count:
        x = step(graph, x)
    given, result = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", WIDTH])]
        for name in ("x", x)
    )
    whole = helper.make_graph(graph.nodes, "scaling", given, result, graph.weights)
    model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 18)])
    return bytes(model.SerializeToString())


def seconds_to_compile(model: bytes) -> float:
    start = time.perf_counter()
    tw.compile(model)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1000, 10000])
    counts = parser.parse_args().counts
    os.environ["TILEWRIGHT_CACHE_MB"] = "0"
    print("| Graph |", " | ".join(f"{count:,} nodes, s" for count in counts), "|")
    print("|---|" + "---:|" * len(counts))
    for step in (layers, chain, fan, shapes):
        times = [f"{seconds_to_compile(model_of(step, count)):.2f}" for count in counts]
        print(f"| {step.__name__} |", " | ".join(times), "|", flush=True)


if __name__ == "__main__":
    main()
