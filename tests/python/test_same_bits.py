"""Every CPU that runs these tests must get the same bits as the one that wrote the hashes.

A change of algorithm renews them: run this file. The outputs are also compared with ONNX Runtime's,
so that a hash cannot enshrine a wrong result.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from models import assert_close, from_nodes, i64, reference

import tilewright as tw

HASHES = Path(__file__).with_name("same_bits.json")


def noise(*shape, scale=1.0):
    """From integer arithmetic alone, so that it depends on no release of NumPy and on no CPU."""
    words = np.arange(np.prod(shape), dtype=np.uint64) + np.uint64(sum(shape) << 32)
    for _ in range(3):
        words *= np.uint64(0x9E3779B97F4A7C15)
        words ^= words >> np.uint64(29)
    return (((words >> np.uint64(11)) / 2.0**52 - 1) * scale).astype(np.float32).reshape(shape)


def convolutions():
    nodes = """a = Conv<strides=[2, 2], pads=[3, 3, 3, 3]>(x, stem) b = Relu(a)
        c = MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>(b)
        d = Conv<pads=[1, 1, 1, 1]>(c, dense) e = Sigmoid(d) f = Mul(d, e)
        g = Conv<group=64, pads=[1, 1, 1, 1]>(f, depthwise) y = Conv(g, pointwise)
        y2 = GlobalAveragePool(y)"""
    weights = {
        "stem": noise(64, 3, 7, 7, scale=0.1),
        "dense": noise(64, 64, 3, 3, scale=0.05),
        "depthwise": noise(64, 1, 3, 3),
        "pointwise": noise(96, 64, 1, 1, scale=0.1),
    }
    return nodes, noise(1, 3, 224, 224), weights, None


def attention():
    nodes = """n = LayerNormalization(x, gain) p = MatMul(n, project) h = Reshape(p, heads)
        t = Transpose<perm=[1, 0, 2]>(h) q, k, v = Split<num_outputs=3>(t)
        kt = Transpose<perm=[0, 2, 1]>(k) s = MatMul(q, kt) w = Softmax(s) o = MatMul(w, v)
        e = Erf(o) y = Tanh(e)"""
    weights = {
        "gain": noise(384),
        "project": noise(384, 1152, scale=0.1),
        "heads": i64([0, 18, 64]),
    }
    return nodes, noise(197, 384), weights, ["n", 384]


def long_sums():
    nodes = "y = Gemm<transA=1>(x, x) e = Exp(x) y2 = ReduceMean(e) y3 = ReduceL2(x, first)"
    return nodes, noise(50_000, 24), {"first": i64([0])}, None


def recurrence():
    weights = {"w": noise(1, 512, 80, scale=0.1), "r": noise(1, 512, 128, scale=0.1)}
    return "y = LSTM<hidden_size=128>(x, w, r)", noise(100, 2, 80), weights, ["n", 2, 80]


MODELS = {each.__name__: each for each in (convolutions, attention, long_sums, recurrence)}


def checked_hash(name, **options):
    nodes, x, weights, dims = MODELS[name]()
    source = from_nodes(nodes, {"x": x}, weights, dims=dims and {"x": dims})
    outputs = tw.compile(source, **options).run({"x": x}).values()
    for got, want in zip(outputs, reference(source, {"x": x}), strict=True):
        assert_close(got, want, 1e-4)
    return hashlib.sha256(b"".join(array.tobytes() for array in outputs)).hexdigest()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", MODELS)
def test_outputs_have_the_stored_hash(name, threads):
    assert checked_hash(name, threads=threads) == json.loads(HASHES.read_text())[name]


if __name__ == "__main__":
    HASHES.write_text(json.dumps({name: checked_hash(name) for name in MODELS}, indent=2) + "\n")
