"""Convolutions, pools and what fuses with them, against ONNX Runtime."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import assert_close, assert_matches_reference, make_model, normal, reference

import tilewright as tw

seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def text(values):
    return ",".join(map(str, values))


@st.composite
def windows(draw):
    """Sizes, and the attributes of a window that fits in them."""
    rank = draw(st.integers(1, 3))

    def each(low, high):
        return draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    kernel, strides, dilations = each(1, 3), each(1, 3), each(1, 2)
    pads = [min(pad, k - 1) for pad, k in zip(each(0, 2) + each(0, 2), kernel * 2, strict=True)]
    extra = each(0, 24 // rank)
    sizes = [(k - 1) * d + 1 + more for k, d, more in zip(kernel, dilations, extra, strict=True)]
    lists = {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}
    return sizes, kernel, ", ".join(f"{name}=[{text(values)}]" for name, values in lists.items())


@seeded
@given(
    windows(),
    st.sampled_from([1, 1, 2, 5, 19]),
    st.sampled_from([1, 3, 16, 21]),
    st.sampled_from([1, 2, 17, 40]),
    st.booleans(),
    st.booleans(),
)
def test_any_convolution(window, groups, depth, width, symbolic, constant_weights):
    sizes, kernel, attributes = window
    x, w = normal(2, groups * depth, *sizes), normal(groups * width, depth, *kernel)
    dims = ["n", groups * depth, *"dhw"[: len(sizes)]] if symbolic else x.shape
    more = "" if constant_weights else f", float[{text(w.shape)}] w"
    # The element-wise nodes on both sides let the convolution choose its own layout.
    model = make_model(
        f"""(float[{text(dims)}] x {more}) => (float y) {{
            c = Conv <group={groups}, {attributes}> (x, w, b)
            r = LeakyRelu(c)
            y = MaxPool <kernel_shape=[{text([1] * len(sizes))}]> (r)
        }}""".replace("float y", f"float[{text('?' * x.ndim)}] y"),
        {"b": normal(groups * width), **({"w": w} if constant_weights else {})},
    )
    assert_matches_reference(model, {"x": x} if constant_weights else {"x": x, "w": w}, threads=3)


@seeded
@given(windows(), st.sampled_from(["MaxPool", "AveragePool"]), st.booleans(), st.integers(1, 35))
def test_any_pool(window, op, ceil_mode, channels):
    sizes, _, attributes = window
    x = normal(1, channels, *sizes)
    model = make_model(
        f"""(float[{text(x.shape)}] x) => (float[{text("?" * x.ndim)}] y) {{
            y = {op} <ceil_mode={int(ceil_mode)}, {attributes}> (x)
        }}""",
        opset=19,
    )
    assert_matches_reference(model, {"x": x})


def residual_network(dims, width):
    weights = {
        "w0": normal(width, 3, 3, 3, scale=0.3),
        "w1": normal(width, width, 3, 3, scale=0.1),
        "w2": normal(width, width, 3, 3, scale=0.1, seed=1),
        "gain": normal(width),
        "shift": normal(width, seed=1),
        "mean": normal(width, seed=2),
        "variance": normal(width, seed=3) ** 2 + 0.5,
    }
    graph = f"""(float[{dims}] x) => (float[?,?,?,?] y) {{
        a = Conv <pads=[1,1,1,1]> (x, w0)
        b = Conv <pads=[1,1,1,1]> (a, w1, mean)
        c = BatchNormalization(b, gain, shift, mean, variance)
        d = Relu(c)
        e = Conv <pads=[2,0,0,2]> (d, w2)
        f = Add(e, a)
        y = HardSwish(f)
    }}"""
    return make_model(graph, weights)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (7, 7), (13, 30), (57, 41)])
def test_winograd_on_fixed_sizes(height, width):
    model = residual_network(f"2,3,{height},{width}", 35)
    assert_matches_reference(model, {"x": normal(2, 3, height, width)}, threads=2)


def test_winograd_on_symbolic_sizes():
    feeds = [{"x": normal(*shape)} for shape in [(1, 3, 1, 2), (2, 3, 9, 16), (1, 3, 70, 33)]]
    assert_matches_reference(residual_network("n,3,h,w", 32), *feeds, threads=2)


@pytest.mark.parametrize("pads", ["1,1,1,1", "0,0,1,1"])
def test_winograd_with_a_stride(pads):
    graph = f"""(float[n,96,h,w] x) => (float[?,?,?,?] y) {{
        y = Conv <strides=[2,2], pads=[{pads}]> (x, weights)
    }}"""
    model = make_model(graph, {"weights": normal(104, 96, 3, 3, scale=0.03)})
    assert "_products" in tw.show(model, "why")
    feeds = [{"x": normal(n, 96, h, w)} for n, h, w in [(1, 2, 3), (2, 17, 16), (1, 40, 23)]]
    assert_matches_reference(model, *feeds, threads=2)


def test_winograd_can_be_turned_off():
    model, feeds = residual_network("1,3,20,20", 32), {"x": normal(1, 3, 20, 20)}
    fast, direct = (tw.compile(model, winograd=flag).run(feeds)["y"] for flag in (True, False))
    assert not np.array_equal(fast, direct)
    assert_close(direct, reference(model, feeds)[0])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("dims", ["1,8,101,67", "n,8,h,w"])
def test_expand_depthwise_and_project_in_strips(dims, threads):
    weights = {"w0": normal(50, 8, 1, 1), "w1": normal(50, 1, 3, 3), "w2": normal(9, 50, 1, 1)}
    graph = f"""(float[{dims}] x) => (float[?,?,?,?] y) {{
        a = Conv(x, w0)
        b = Relu(a)
        c = Conv <pads=[1,1,1,1], group=50> (b, w1)
        d = Relu(c)
        y = Conv(d, w2)
    }}"""
    feeds = {"x": normal(1, 8, 101, 67)}
    assert_matches_reference(make_model(graph, weights), feeds, threads=threads)
