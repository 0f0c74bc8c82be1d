"""Custom operators, `tilewright check` and the stand-in for onnxruntime's session."""

import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from models import assert_close, make_model, normal, reference

import tilewright as tw

SQUASH = """
@T.prim_func
def squash(x: T.handle, y: T.handle, limit: T.float32):
    n, c, h, w = T.int64(), T.int64(), T.int64(), T.int64()
    X = T.match_buffer(x, (n, c, h, w), "float32")
    Y = T.match_buffer(y, (n, c, h, w), "float32")
    Size = T.alloc_buffer((n, c, h, w), "float32")
    for i, j, k, l in T.grid(n, c, h, w):
        with T.block("Size"):
            a, b, p, q = T.axis.remap("SSSS", [i, j, k, l])
            Size[a, b, p, q] = limit + T.abs(X[a, b, p, q])
    for i, j, k, l in T.grid(n, c, h, w):
        with T.block("Y"):
            a, b, p, q = T.axis.remap("SSSS", [i, j, k, l])
            Y[a, b, p, q] = X[a, b, p, q] / Size[a, b, p, q]
"""
# Two nests write the running sums, and a reduction reads them.
PAIR_SUMS = """
@T.prim_func
def pair_sums(x: T.handle, gain: T.handle, sums: T.handle, total: T.Buffer((1,), "float32")):
    n = T.int64()
    X = T.match_buffer(x, (2 * n,), "float32")
    Gain = T.match_buffer(gain, (n,), "float32")
    Sums = T.match_buffer(sums, (n,), "float32")
    for i in T.parallel(n):
        Sums[i] = (X[2 * i] + X[2 * i + 1]) * Gain[i]
    for i in range(1, n):
        Sums[i] = Sums[i] + Sums[i - 1]
    for i in range(n):
        with T.block("total"):
            k = T.axis.reduce(n, i)
            with T.init():
                total[0] = T.float32(0)
            total[0] = total[0] + Sums[k]
"""


def custom_model(graph, weights=None):
    model = make_model(graph, weights)
    model.opset_import.append(onnx.helper.make_opsetid("my", 1))
    return model


@pytest.fixture
def command(tmp_path, program):

    def run(name, model, *options):
        onnx.save(model, tmp_path / "model.onnx")
        (tmp_path / "squash.py").write_text(SQUASH)
        arguments = [program, name, "model.onnx", *options]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def convolution_then(last):
    graph = f"(float[n,8,h,w] x) => (float[n,16,?,?] y) {{ c = Conv<strides=[2,2]>(x, k) {last} }}"
    return custom_model(graph, {"k": normal(16, 8, 3, 3)})


def test_one_function_serves_several_nodes_and_sizes():
    model = convolution_then("d = my.Squash<limit=2.0>(c) y = my.Squash<limit=1.0>(d)")
    compiled = tw.compile(model, ops={"my::Squash": tw.parse(SQUASH)})
    for x in (normal(1, 8, 3, 3), normal(2, 8, 9, 14)):
        (c,) = reference(convolution_then("y = Identity(c)"), {"x": x})
        d = c / (2 + abs(c))
        assert_close(compiled.run({"x": x})["y"], d / (1 + abs(d)))


@pytest.mark.parametrize("name", ["Relu", "::Relu", "ai.onnx::Relu"])
def test_a_binding_replaces_a_built_in_under_any_spelling_of_its_domain(name):
    negate = tw.parse("""
@T.prim_func
def negate(X: T.Buffer((5,), "float32"), Y: T.Buffer((5,), "float32")):
    for i in range(5):
        Y[i] = -X[i]
""")
    model = make_model("(float[5] x) => (float[5] y) { y = Relu(x) }")
    x = normal(5)
    np.testing.assert_array_equal(tw.compile(model, ops={name: negate}).run({"x": x})["y"], -x)


def test_an_element_wise_function_fuses_into_the_convolution(command):
    model = convolution_then("y = my.Squash<limit=2.0>(c)")
    options = ["--op", "my::Squash=squash.py", "--shape", "x=1,8,9,9", "--seconds", "0"]
    profile = command("bench", model, "--profile", *options).stdout
    (kernel,) = [line for line in profile.splitlines() if "Squash" in line]
    assert "Conv 'c'" in kernel


def test_sizes_are_solved_for_and_checked():
    model = custom_model("(float[a] x, float[b] g) => (float s, float t) { s, t = my.Sums(x, g) }")
    compiled = tw.compile(model, ops={"my::Sums": tw.parse(PAIR_SUMS)})
    for n in (1, 37):
        x, g = normal(2 * n), normal(n)
        sums = np.cumsum(x.reshape(n, 2).sum(1) * g)
        outputs = compiled.run({"x": x, "g": g})
        assert_close(outputs["s"], sums)
        assert_close(outputs["t"], sums.sum(keepdims=True))
    with pytest.raises(tw.Error, match=r"my::Sums 's'.*extent 0 of 'X'.*7 and 6"):
        compiled.run({"x": normal(7), "g": normal(3)})


@pytest.mark.parametrize(
    ("inputs", "node", "message"),
    [
        ("float[1,1,1,1] x", "my.Squash(x)", "no input or attribute determines 'limit'"),
        ("float[1,1,1,1] x", "my.Squash<limit=1.0, mode=2>(x)", "'mode' is not supported"),
        ("float[1,1,1,1] x", "my.Squash<limit=1.0>(x, x)", r"reads 1 arrays \(X\).*2 inputs"),
        ("float[3] x", "my.Squash<limit=1.0>(x)", "must have 4 dimensions"),
        ("int32[1,1,1,1] x", "my.Squash<limit=1.0>(x)", "must be float32, but is int32"),
    ],
)
def test_a_node_that_does_not_fit_its_function(inputs, node, message):
    model = custom_model(f"({inputs}) => (float y) {{ y = {node} }}")
    with pytest.raises(tw.Error, match=message):
        tw.compile(model, ops={"my::Squash": tw.parse(SQUASH)})


def test_check_prints_symbolic_sizes(command):
    model = make_model("(float[n,3] x) => (float[?,?] y) { y = Concat<axis=0>(x, x) }")
    result = command("check", model)
    assert result.returncode == 0
    assert result.stdout == "inputs:\n  x: float32(n, 3)\noutputs:\n  y: float32(n * 2, 3)\n"


def test_check_lists_every_blocker(command):
    graph = """(float[n,3] x, complex64[2] z, int32[n,3] counts) => (float[n,3] y) <float[n,3] a> {
        a = my.First(x)
        b = Softmax<axis=5>(a)
        c = Add(x, counts)
        d = Relu<slope=1.0>(x)
        e = my.Second(b)
        y = Relu(e)
    }"""
    result = command("check", custom_model(graph))
    assert result.returncode == 1
    blockers = result.stdout.split("blockers:\n")[1].splitlines()
    causes = ["'z'", "my::First", "my::Second", "axis 5", "int32", "'slope'", "2 more nodes"]
    for line, cause in zip(blockers, causes, strict=True):
        assert cause in line


def test_a_program_for_onnxruntime_needs_only_its_import_changed():
    graph = """(float[batch,3] x, int64[1] pick) => (float[batch,3] y, float[batch,1] z) {
        y = Neg(x)
        z = Gather<axis=1>(x, pick)
    }"""
    source = make_model(graph).SerializeToString()

    def program(ort):
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        session = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        values = session.get_inputs() + session.get_outputs()
        feeds = {"x": normal(2, 3), "pick": [2]}
        results = session.run(None, feeds) + session.run(["z", "y"], feeds)
        return [(v.name, v.type, v.shape) for v in values], [r.tolist() for r in results]

    assert program(tw) == program(onnxruntime)
    with pytest.raises(tw.Error, match=r"no output named 'w'.*y, z"):
        tw.InferenceSession(source).run(["w"], {"x": normal(2, 3), "pick": [2]})
