"""Seeded networks in which a quantiser follows every operator.

Their scales are powers of two and their sums are short, so float32 holds each value exactly, and
onnx's own evaluator gives the one right answer.
"""

import ml_dtypes
import numpy as np
from models import from_nodes, i64

WEIGHT_TYPES = [np.int8, np.int8, np.uint8, ml_dtypes.int4]


def power(exponent):
    return np.asarray(2.0 ** np.asarray(exponent), np.float32)


class Network:
    """Each layer takes the name of a dequantised image, and gives that of a float one."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.shapes, self.parameters = [], {}, {}, {}
        self.code_type = self.pick([np.uint8, np.uint8, np.int8])

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def constant(self, value):
        name = f"c{len(self.weights)}"
        self.weights[name] = value
        return name

    def node(self, text, shape):
        name = f"t{len(self.nodes)}"
        self.nodes.append(f"{name} = {text}")
        self.shapes[name] = list(shape)
        return name

    def codes(self, dtype, shape):
        limits = ml_dtypes.iinfo(dtype)
        return self.random.integers(limits.min, limits.max + 1, shape).astype(dtype)

    def quantized(self, x, like=None):
        limits = np.iinfo(self.code_type)
        zero = self.pick([limits.min, limits.min + 128, limits.min + 101])
        parameters = self.parameters.get(like) or (
            f"{self.constant(power(self.pick([-3, -4, -5])))}, "
            f"{self.constant(np.asarray(zero, self.code_type))}"
        )
        codes = self.node(f"QuantizeLinear({x}, {parameters})", self.shapes[x])
        result = self.node(f"DequantizeLinear({codes}, {parameters})", self.shapes[x])
        self.parameters[result] = parameters
        return result

    def dequantized_weights(self, shape, axis):
        dtype = self.pick(WEIGHT_TYPES)
        count = self.pick([(), (shape[axis],)])
        terms = np.prod(shape) // shape[axis]
        exponent = 2 - ml_dtypes.iinfo(dtype).bits - int(np.log2(terms) / 2 + 1)
        scale = power(exponent - self.random.integers(0, 2, count))
        zero = self.random.integers(120, 136, count) if dtype == np.uint8 else np.zeros(count)
        parts = map(self.constant, [self.codes(dtype, shape), scale, zero.astype(dtype)])
        return self.node(f"DequantizeLinear <axis = {axis}> ({', '.join(parts)})", shape)

    def convolution(self, x):
        batch, channels, *space = self.shapes[x]
        side, stride, dilation = self.pick([1, 1, 2, 3, 3, 3, 5]), self.pick([1, 1, 2]), 1
        if side == 3 and stride == 1:
            dilation = self.pick([1, 1, 1, 2])
        groups = self.pick([1, 1, 1, channels, 2 - channels % 2])
        if side * side * channels > 500 * groups:
            side = 1
        outputs = self.pick([channels, 2 * channels] if groups > 2 else [2, 6, 16, 24, 40, 48])
        weights = self.dequantized_weights([outputs, channels // groups, side, side], 0)
        bias = self.constant(self.random.integers(-32, 32, outputs).astype(np.float32) / 64)
        pad = side // 2 * dilation
        attributes = (
            f"group = {groups}, strides = [{stride}, {stride}], pads = {[pad] * 4}, "
            f"dilations = [{dilation}, {dilation}]"
        )
        space = [(extent + 2 * pad - (side - 1) * dilation - 1) // stride + 1 for extent in space]
        y = self.node(f"Conv <{attributes}> ({x}, {weights}, {bias})", [batch, outputs, *space])
        low, high = self.constant(np.float32(-0.3)), self.constant(np.float32(1.7))
        curve = self.pick(["", "", f"Relu({y})", f"Clip({y}, {low}, {high})"])
        return self.quantized(self.node(curve, self.shapes[y]) if curve else y)

    def product(self, x):
        *rest, width = self.shapes[x]
        columns = self.pick([1, 5, width, 18])
        weights = self.dequantized_weights([width, columns], 1)
        return self.quantized(self.node(f"MatMul({x}, {weights})", [*rest, columns]))

    def self_product(self, x):
        batch, channels, height, width = self.shapes[x]
        turned = self.node(
            f"Transpose <perm = [0, 1, 3, 2]> ({x})", [batch, channels, width, height]
        )
        turned = self.quantized(turned, like=self.pick([x, None]))
        return self.quantized(
            self.node(f"MatMul({x}, {turned})", [batch, channels, height, height])
        )

    def pool(self, x):
        batch, channels, *space = self.shapes[x]
        attributes = "kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]"
        shape = [batch, channels, *((extent + 1) // 2 for extent in space)]
        y = self.node(f"MaxPool <{attributes}> ({x})", shape)
        return self.quantized(y, like=self.pick([x, None]))

    def curve(self, x):
        name = self.pick(["LeakyRelu <alpha = 0.125>", "Abs", "Relu", "Neg", "Floor"])
        return self.quantized(self.node(f"{name} ({x})", self.shapes[x]))

    def combination(self, x):
        others = [name for name in self.parameters if self.shapes[name] == self.shapes[x]]
        other = self.pick([self.pick(others), self.curve(x)])
        operator = self.pick(["Add", "Add", "Sub", "Mul", "Max"])
        return self.quantized(self.node(f"{operator}({x}, {other})", self.shapes[x]))

    def concatenation(self, x):
        batch, channels, *space = self.shapes[x]
        other = self.pick([n for n in self.parameters if self.shapes[n][2:] == space])
        shape = [batch, channels + self.shapes[other][1], *space]
        y = self.node(f"Concat <axis = 1> ({x}, {other})", shape)
        return self.quantized(y, like=self.pick([x, None]))

    def padding(self, x):
        batch, channels, height, width = self.shapes[x]
        pads = self.constant(i64([0, 0, 1, 0, 0, 0, 0, 2]))
        y = self.node(f"Pad({x}, {pads})", [batch, channels, height + 1, width + 2])
        return self.quantized(y, like=self.pick([x, None]))


def make_network(seed, layers=6):
    """A model and its inputs."""
    network = Network(seed)
    pick = network.pick
    shape = [pick([1, 1, 2]), pick([1, 3, 8, 16, 33]), pick([5, 12, 17]), pick([6, 12, 19])]
    network.shapes["x"] = shape
    x = network.quantized("x")
    kinds = [Network.convolution] * 5 + [Network.combination] * 2
    kinds += [Network.product, Network.self_product, Network.pool, Network.curve]
    kinds += [Network.concatenation, Network.padding]
    for _ in range(layers):
        x = pick(kinds)(network, x)
    feeds = {"x": network.random.standard_normal(shape).astype(np.float32) * 2}
    nodes = "\n".join([*network.nodes, f"y = Identity({x})"])
    dims = {"x": pick([shape, ["n", *shape[1:]]])}
    return from_nodes(nodes, feeds, network.weights, dims=dims, opset=21), feeds
