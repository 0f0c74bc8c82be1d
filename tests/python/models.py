"""Small ONNX models for tests, and their comparison with ONNX Runtime."""

import contextlib
import functools

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import tilewright as tw

onnxruntime.set_default_logger_severity(3)


@functools.cache
def runnable_targets():
    """The named CPU targets whose code runs on this machine."""
    names = "x86-64-v3 x86-64-v3-vnni x86-64-v4 x86-64-v4-vnni aarch64 aarch64-dotprod aarch64-i8mm"
    model = make_model("(float[1] x) => (float[1] y) { y = Relu(x) }")
    found = []
    for name in names.split():
        with contextlib.suppress(tw.Error):
            tw.compile(model, target=name).run({"x": f32([1])})
            found.append(name)
    return found or ["cpu"]


def normal(*shape, seed=0, scale=1.0):
    values = np.random.default_rng([seed, *shape]).standard_normal(shape)
    return np.asarray(values * scale, np.float32)


def make_model(graph, weights=None, opset=18):
    """`graph` is ONNX text from the parameter list on; `weights` become initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> g {graph}')
    for name, array in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def reference(model, feeds):
    """ONNX Runtime's outputs, without its own rewrites."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_close(got, want, tolerance=1e-5):
    """Floats agree to `tolerance` of the largest magnitude, and anything else exactly."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want)
        return
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)


def assert_matches_reference(model, *all_feeds, tolerance=1e-5, **options):
    """Compile once, and compare on each of the feeds."""
    compiled = tw.compile(model, **options)
    for feeds in all_feeds:
        for got, want in zip(compiled.run(feeds).values(), reference(model, feeds), strict=True):
            assert_close(got, want, tolerance)


def one_node(nodes, all_feeds, weights=None, opset=18):
    """A model of `nodes`, whose results are all outputs. Its inputs are those of the feeds, with a
    symbol for each extent that differs among them."""
    model = make_model(f"() => () {{ {nodes} }}", weights, opset)
    for name, first in all_feeds[0].items():
        extents = zip(*(np.shape(feeds[name]) for feeds in all_feeds), strict=True)
        shape = [e[0] if len(set(e)) == 1 else "n" + "_".join(map(str, e)) for e in extents]
        code = onnx.helper.np_dtype_to_tensor_dtype(first.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, code, shape))
    names = [name for node in model.graph.node for name in node.output]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    return model


def from_nodes(nodes, feeds, weights=None, *, dims=None, opset=19, functions=""):
    """A model whose inputs are like `feeds` but for `dims`, and whose outputs start with "y"."""
    imports = f'opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]'
    header = f'<domain: "local", {imports}>' if functions else ""
    text = f"<ir_version: 10, {imports}> g () => () {{ {nodes} }} {header} {functions}"
    model = onnx.parser.parse_model(text)
    graph = model.graph
    for name, value in feeds.items():
        code = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        shape = (dims or {}).get(name, value.shape)
        graph.input.append(onnx.helper.make_tensor_value_info(name, code, shape))
    for name, array in (weights or {}).items():
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    names = [name for node in graph.node for name in node.output if name.startswith("y")]
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    return model


def check_nodes(nodes, all_feeds, weights=None, *, tolerance=1e-5, **options):
    """`from_nodes`, compared with ONNX Runtime on each of the feeds."""
    model = from_nodes(nodes, all_feeds[0], weights, **options)
    assert_matches_reference(model, *all_feeds, tolerance=tolerance)


def result_of(nodes, feeds, weights=None, **options):
    return tw.compile(from_nodes(nodes, feeds, weights, **options)).run(feeds)["y"]


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)
