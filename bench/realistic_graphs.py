"""Seeded random networks of a few layers, at the sizes that real models have.

A value is an image, (batch, channels, 1 to 3 extents), or tokens, (batch, length, width). The batch
and the extents may be open, and strides, crops and paddings then make formulas of them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Item = TypeVar("Item")

CHANNELS = [8, 16, 20, 24, 32, 40, 48, 58, 64, 72, 96, 128, 144, 192, 256, 320, 512]
WIDTHS = [48, 64, 80, 96, 128, 144, 192, 256, 312, 384, 512, 768]
EXTENTS = {1: [100, 250, 999, 4000], 2: [7, 14, 20, 28, 38, 56, 75, 112], 3: [4, 8, 14, 16, 28]}
MOST_ELEMENTS = 1_500_000
MOST_PRODUCTS = 1_000_000_000
END = 2**62


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[int, ...]
    is_tokens: bool
    # Whether any extent but the batch is open.
    is_open: bool

    @property
    def channels(self) -> int:
        return self.shape[-1 if self.is_tokens else 1]

    @property
    def space(self) -> tuple[int, ...]:
        return self.shape[1:2] if self.is_tokens else self.shape[2:]


class UnsuitableError(Exception):
    """The layer that was drawn does not fit its input."""


def need(condition: bool) -> None:
    if not condition:
        raise UnsuitableError


class Network:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: dict[str, NDArray[Any]] = {}

    def pick(self, choices: Sequence[Item]) -> Item:
        return choices[int(self.random.integers(len(choices)))]

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def constant(self, array: NDArray[Any]) -> str:
        name = f"w{len(self.weights)}"
        self.weights[name] = array
        return name

    def normal(self, *shape: int, terms: int = 1) -> str:
        return self.constant(self.random.standard_normal(shape, np.float32) / math.sqrt(terms))

    def ints(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def floats(self, values: Any) -> str:
        return self.constant(np.array(values, np.float32))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def reshape(self, name: str, *shape: int) -> str:
        return self.op("Reshape", name, self.ints(*shape))

    def transpose(self, name: str, *order: int) -> str:
        return self.op("Transpose", name, perm=order)

    def slice(self, name: str, axis: int, start: int, end: int, step: int = 1) -> str:
        return self.op("Slice", name, *map(self.ints, (start, end, axis, step)))

    def linear(self, name: str, inputs: int, outputs: int) -> str:
        product = self.op("MatMul", name, self.normal(inputs, outputs, terms=inputs))
        return self.op("Add", product, self.normal(outputs)) if self.chance() else product


Layer = Callable[[Network, Value], Value]


def image(x: Value, name: str, channels: int, space: Sequence[int]) -> Value:
    return Value(name, (x.shape[0], channels, *space), False, x.is_open)


def tokens(x: Value, name: str, length: int, width: int) -> Value:
    return Value(name, (x.shape[0], length, width), True, x.is_open)


def activation(net: Network, x: Value) -> Value:
    kind = net.pick(["Relu", "LeakyRelu", "HardSwish", "Tanh", "Elu", "Softplus", "Sigmoid", "Erf"])
    y = net.op(kind, x.name)
    return replace(x, name=net.op("Mul", x.name, y) if kind in ("Sigmoid", "Erf") else y)


def crop(net: Network, x: Value) -> Value:
    dim = int(net.random.integers(len(x.space))) + (1 if x.is_tokens else 2)
    start, end, step = net.pick([(1, END, 1), (0, -1, 1), (2, -1, 1), (0, END, 2), (1, END, 2)])
    shape = list(x.shape)
    shape[dim] = len(range(shape[dim])[start:end:step])
    return replace(x, name=net.slice(x.name, dim, start, end, step), shape=tuple(shape))


def softmax(net: Network, x: Value) -> Value:
    axis = int(net.random.integers(1, len(x.shape)))
    return replace(x, name=net.op(net.pick(["Softmax", "LogSoftmax"]), x.name, axis=axis))


def centre(net: Network, x: Value) -> Value:
    axes = [axis for axis in range(1, len(x.shape)) if net.chance()] or [1]
    kind = net.pick(["ReduceMean", "ReduceMax", "ReduceL2"])
    return replace(x, name=net.op("Sub", x.name, net.op(kind, x.name, net.ints(*axes))))


def gate(net: Network, x: Value) -> Value:
    axis, half = (2 if x.is_tokens else 1), x.channels // 2
    first, second = (net.slice(x.name, axis, at, at + half) for at in (0, half))
    shape = (*x.shape[:axis], half, *x.shape[axis + 1 :])
    return replace(x, name=net.op("Mul", first, net.op("Sigmoid", second)), shape=shape)


def convolution(net: Network, x: Value) -> Value:
    rank = len(x.space)
    kernel = [net.pick([1, 1, 3, 3, 3, 5, 7] + ([2, 4, 11, 31] if rank == 1 else []))] * rank
    if net.chance(0.2):
        kernel[net.random.integers(rank)] = 1
    stride, dilation = net.pick([(1, 1), (1, 1), (1, 1), (2, 1), (1, 2), (1, 3), (4, 1)])
    groups = net.pick([1, 1, 1, x.channels, x.channels, 2, 4, 8, max(x.channels // 4, 1)])
    outputs = x.channels * net.pick([1, 1, 1, 2]) if groups > 8 else net.pick([3, *CHANNELS])
    need(x.channels % groups == 0 and outputs % groups == 0)
    pads = [dilation * (size - 1) // 2 for size in kernel] if net.chance(0.8) else [0] * rank
    space = [
        (extent + 2 * pad - dilation * (size - 1) - 1) // stride + 1
        for extent, pad, size in zip(x.space, pads, kernel, strict=True)
    ]
    terms = x.channels // groups * math.prod(kernel)
    need(x.shape[0] * outputs * math.prod(space) * terms <= MOST_PRODUCTS)
    source = x.name
    if net.chance(0.2) and max(pads) < min(x.space):
        mode = net.pick(["reflect", "edge", "wrap", "constant"])
        source, pads = net.op("Pad", source, net.ints(*[0, 0, *pads] * 2), mode=mode), [0] * rank
    weights = net.normal(outputs, x.channels // groups, *kernel, terms=terms)
    y = net.op(
        "Conv", source, weights, net.normal(outputs), group=groups, pads=pads * 2,
        strides=[stride] * rank, dilations=[dilation] * rank,
    )  # fmt: skip
    return image(x, y, outputs, space)


def transposed_convolution(net: Network, x: Value) -> Value:
    rank, outputs = len(x.space), net.pick([3, *CHANNELS[:10]])
    size, stride, pad = net.pick([(2, 2, 0), (4, 2, 1), (3, 2, 1), (3, 1, 1), (8, 4, 2)])
    need(math.prod(x.shape) * outputs * size**rank <= MOST_PRODUCTS)
    weights = net.normal(x.channels, outputs, *[size] * rank, terms=x.channels * size**rank)
    y = net.op("ConvTranspose", x.name, weights, strides=[stride] * rank, pads=[pad] * 2 * rank)
    return image(x, y, outputs, [(extent - 1) * stride + size - 2 * pad for extent in x.space])


def pool(net: Network, x: Value) -> Value:
    rank = len(x.space)
    size, stride, pad = net.pick([(2, 2, 0), (3, 2, 1), (3, 2, 0), (3, 1, 1), (5, 1, 2), (4, 4, 0)])
    kind, options = net.pick(
        [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
    )
    y = net.op(
        kind, x.name, kernel_shape=[size] * rank, strides=[stride] * rank, pads=[pad] * 2 * rank,
        **options,
    )  # fmt: skip
    return image(x, y, x.channels, [(n + 2 * pad - size) // stride + 1 for n in x.space])


def image_norm(net: Network, x: Value) -> Value:
    scale, shift, rank = net.normal(x.channels), net.normal(x.channels), len(x.shape)
    match net.pick(["batch", "instance", "group", "layer"]):
        case "batch":
            y = net.op("BatchNormalization", x.name, scale, shift, shift, net.op("Exp", scale))
        case "instance":
            y = net.op("InstanceNormalization", x.name, scale, shift)
        case "group":
            groups = net.pick([1, 4, 8, 32])
            need(x.channels % groups == 0)
            parts = net.reshape(x.name, 0, groups, -1)
            y = net.op("InstanceNormalization", parts, net.normal(groups), net.normal(groups))
            y = net.op("Reshape", y, net.op("Shape", x.name))
        case _:
            y = net.transpose(x.name, 0, *range(2, rank), 1)
            y = net.op("LayerNormalization", y, scale, shift)
            y = net.transpose(y, 0, rank - 1, *range(1, rank - 1))
    return replace(x, name=y)


def squeeze_and_excite(net: Network, x: Value) -> Value:
    weights = net.normal(x.channels, x.channels, *[1] * len(x.space), terms=x.channels)
    factors = net.op("Sigmoid", net.op("Conv", net.op("GlobalAveragePool", x.name), weights))
    return replace(x, name=net.op("Mul", x.name, factors))


def resize(net: Network, x: Value) -> Value:
    scale = net.pick([2, 2, 4, 0.5, 1.5])
    mode = net.pick(["nearest", "linear", "cubic"] if len(x.space) == 2 else ["nearest", "linear"])
    y = net.op("Resize", x.name, "", net.floats([1, 1] + [scale] * len(x.space)), mode=mode)
    return image(x, y, x.channels, [int(extent * scale) for extent in x.space])


def pixel_shuffle(net: Network, x: Value) -> Value:
    need(len(x.space) == 2 and x.channels % 4 == 0)
    if net.chance() and all(extent % 2 == 0 for extent in x.space):
        y = net.op("SpaceToDepth", x.name, blocksize=2)
        return image(x, y, x.channels * 4, [extent // 2 for extent in x.space])
    y = net.op("DepthToSpace", x.name, blocksize=2, mode=net.pick(["DCR", "CRD"]))
    return image(x, y, x.channels // 4, [extent * 2 for extent in x.space])


def channel_shuffle(net: Network, x: Value) -> Value:
    groups = net.pick([2, 4])
    need(x.channels % groups == 0)
    extents = net.op("Shape", x.name, start=2)
    shape = net.op("Concat", net.ints(0, groups, x.channels // groups), extents, axis=0)
    y = net.transpose(net.op("Reshape", x.name, shape), 0, 2, 1, *range(3, len(x.shape) + 1))
    return replace(x, name=net.op("Reshape", y, net.op("Shape", x.name)))


def to_tokens(net: Network, x: Value) -> Value:
    y = net.transpose(net.reshape(x.name, 0, 0, -1), 0, 2, 1)
    return tokens(x, y, math.prod(x.space), x.channels)


def to_windows(net: Network, x: Value) -> Value:
    size = net.pick([2, 4, 7])
    need(not x.is_open and len(x.space) == 2 and all(extent % size == 0 for extent in x.space))
    rows, columns = (extent // size for extent in x.space)
    y = net.reshape(x.name, 0, 0, rows, size, columns, size)
    y = net.reshape(net.transpose(y, 0, 2, 4, 3, 5, 1), -1, size * size, x.channels)
    return Value(y, (x.shape[0] * rows * columns, size * size, x.channels), True, False)


def to_signal(net: Network, x: Value) -> Value:
    return image(x, net.transpose(x.name, 0, 2, 1), x.channels, x.space)


def dense(net: Network, x: Value) -> Value:
    width = net.pick([1, 17, 1000, 1536, *WIDTHS])
    need(math.prod(x.shape) * width <= MOST_PRODUCTS)
    return tokens(x, net.linear(x.name, x.channels, width), x.shape[1], width)


def token_norm(net: Network, x: Value) -> Value:
    scale = net.normal(x.channels)
    if net.chance():
        return replace(x, name=net.op("LayerNormalization", x.name, scale, scale))
    squares = net.op("ReduceMean", net.op("Pow", x.name, net.floats(2)), net.ints(-1))
    size = net.op("Sqrt", net.op("Add", squares, net.floats(1e-5)))
    return replace(x, name=net.op("Mul", net.op("Div", x.name, size), scale))


def attention(net: Network, x: Value) -> Value:
    heads, size = net.pick([1, 2, 4, 6, 12]), net.pick([16, 26, 32, 40, 64, 128])
    batch, length, width = x.shape
    need(batch * heads * length * length <= 2 * MOST_ELEMENTS)
    need(batch * length * heads * size <= MOST_ELEMENTS)
    if net.chance():
        packed = net.reshape(net.linear(x.name, width, 3 * heads * size), 0, 0, 3, heads, size)
        packed = net.transpose(packed, 2, 0, 3, 1, 4)
        q, k, v = (net.op("Gather", packed, net.constant(np.array(at))) for at in range(3))
    else:
        parts = (net.linear(x.name, width, heads * size) for _ in range(3))
        q, k, v = (net.transpose(net.reshape(y, 0, 0, heads, size), 0, 2, 1, 3) for y in parts)
    if net.chance(0.3):
        halves = net.op("Neg", net.slice(q, 3, size // 2, END)), net.slice(q, 3, 0, size // 2)
        q = net.op("Add", q, net.op("Mul", net.op("Concat", *halves, axis=3), net.normal(size)))
    if net.chance():
        scores = net.op("MatMul", q, net.transpose(k, 0, 1, 3, 2))
    else:
        scores = net.op("Einsum", q, k, equation="bhid,bhjd->bhij")
    scores = net.op("Mul", scores, net.floats(1 / size))
    if net.chance(0.3):
        never = helper.make_tensor("never", onnx.TensorProto.FLOAT, [1], [-1e4])
        mask = net.op("ConstantOfShape", net.op("Shape", scores, start=2), value=never)
        scores = net.op("Add", scores, net.op("Trilu", mask, net.constant(np.array(1))))
    y = net.transpose(net.op("MatMul", net.op("Softmax", scores), v), 0, 2, 1, 3)
    return replace(x, name=net.linear(net.reshape(y, 0, 0, heads * size), heads * size, width))


def recurrence(net: Network, x: Value) -> Value:
    kind, gates = net.pick([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    direction, ways = net.pick([("forward", 1), ("bidirectional", 2)])
    hidden = net.pick([48, 64, 128, 200, 256])
    need(x.shape[0] * x.shape[1] <= 1000)
    y = net.op(
        kind, net.transpose(x.name, 1, 0, 2),
        net.normal(ways, gates * hidden, x.channels, terms=x.channels),
        net.normal(ways, gates * hidden, hidden, terms=4 * hidden),
        hidden_size=hidden, direction=direction,
    )  # fmt: skip
    return tokens(x, net.reshape(net.transpose(y, 2, 0, 1, 3), 0, 0, -1), x.shape[1], ways * hidden)


def branches(net: Network, x: Value) -> Value:
    """Adds a layer's result to its input, or joins the two."""
    y = net.pick([dense, attention] if x.is_tokens else [convolution, convolution, pool])(net, x)
    need(y.space == x.space)
    if y.shape == x.shape and net.chance():
        return replace(x, name=net.op("Add", x.name, y.name))
    joined = net.op("Concat", x.name, y.name, axis=2 if x.is_tokens else 1)
    channels = x.channels + y.channels
    return (
        tokens(x, joined, x.shape[1], channels)
        if x.is_tokens
        else image(x, joined, channels, x.space)
    )


ANY_LAYERS: list[Layer] = [activation, activation, crop, softmax, centre, gate, branches, branches]
IMAGE_LAYERS: list[Layer] = [
    *[convolution] * 8, transposed_convolution, pool, pool, image_norm, image_norm, resize,
    squeeze_and_excite, pixel_shuffle, channel_shuffle, to_tokens, to_windows,
]  # fmt: skip
TOKEN_LAYERS: list[Layer] = [*[dense, token_norm, attention] * 3, recurrence, to_signal, to_signal]


def first_value(net: Network) -> Value:
    while True:
        rank, batch = net.pick([0, 0, 1, 2, 2, 2, 3]), net.pick([1, 1, 1, 2, 8])
        if rank == 0:
            shape: tuple[int, ...] = (net.pick([1, 7, 49, 100, 197, 384]), net.pick(WIDTHS))
        else:
            shape = (
                net.pick([1, 3, 3, *CHANNELS]),
                *(net.pick(EXTENTS[rank]) for _ in range(rank)),
            )
        if batch * math.prod(shape) <= MOST_ELEMENTS:
            return Value("x", (batch, *shape), rank == 0, net.chance())


def add_layer(net: Network, x: Value) -> Value:
    while True:
        before = len(net.nodes)
        try:
            y = net.pick(ANY_LAYERS + (TOKEN_LAYERS if x.is_tokens else IMAGE_LAYERS))(net, x)
            need(min(y.shape) > 0 and math.prod(y.shape) <= MOST_ELEMENTS)
            return y
        except UnsuitableError:
            del net.nodes[before:]


def make_network(seed: int) -> tuple[onnx.ModelProto, dict[str, NDArray[Any]]]:
    """The model, and an input for it."""
    net = Network(seed)
    x = y = first_value(net)
    for _ in range(net.pick([2, 3, 4, 5])):
        y = add_layer(net, y)
    declared: list[int | str] = list(x.shape)
    if net.chance():
        declared[0] = "batch"
    for dim in range(len(x.space)) if x.is_open else []:
        declared[dim + (1 if x.is_tokens else 2)] = f"extent{dim}"
    used = {name for node in net.nodes for name in node.input}
    graph = helper.make_graph(
        net.nodes,
        f"seed_{seed}",
        [helper.make_tensor_value_info(x.name, onnx.TensorProto.FLOAT, declared)],
        [helper.make_tensor_value_info(y.name, onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(w, name) for name, w in net.weights.items() if name in used],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
    return model, {x.name: net.random.standard_normal(x.shape, np.float32)}
