"""Exports for WebAssembly, and what their ES module has in common with WebGPU's, in node."""

import json
import subprocess

import javascript
import numpy as np
import pytest
from models import assert_close, make_model, normal, reference
from test_gpu_models import CONTROL, VISION
from web_cases import CASES, assert_case_holds, spread, unary

import tilewright as tw

pytestmark = pytest.mark.programs("node")

DENSE = make_model(
    "(float[n,600] x, int64[n] k) => (float y, int64 j) { y = MatMul(x, w)  j = Neg(k) }",
    {"w": normal(600, 900)},
)
IN_FLOAT64 = {op: unary(op, spread(999, -4, 30).astype("d") ** 3, 1e-14) for op in ["Sin", "Atan"]}


@pytest.fixture(scope="module")
def node():
    with javascript.node() as engine:
        yield engine


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("dense")
    tw.compile(DENSE).export(place, target="wasm", name="dense")
    return place


def evaluate(folder, body):
    """What an async function returns that is given `load`, or the message of its error."""
    script = f"""import {{ load }} from "{(folder / "tw_dense.mjs").as_uri()}";
        const x = {{ data: new Float32Array(600), dims: [1, 600] }}, k = {{ data: [7], dims: [1] }};
        const result = await (async () => {{ {body} }})().catch((error) => error.message);
        console.log(JSON.stringify(result));"""
    return json.loads(subprocess.check_output(["node", "--input-type=module", "-e", script]))


@pytest.mark.parametrize("name", [*CASES, *IN_FLOAT64])
def test_numbers_agree_with_the_cpu(node, name):
    assert_case_holds(node, "wasm", (CASES | IN_FLOAT64)[name])


def test_open_sizes_grow_and_shrink(node):
    with node.load(VISION, "wasm") as run:
        for shape in [(1, 3, 5, 9), (2, 3, 90, 77), (1, 3, 8, 8)]:
            feeds = {"image": normal(*shape)}
            assert_close(run(feeds)["scores"], reference(VISION, feeds)[0], 2e-5)


def test_control_flow_and_a_failed_check(node):
    with node.load(CONTROL, "wasm") as run:
        with pytest.raises(javascript.ScriptError, match=r"Gather.*\b9\b"):
            run({"ids": np.array([1, 9]), "count": np.array(1)})
        feeds = {"ids": np.array([8, -2, 0, 1, 4]), "count": np.array(300)}
        for got, want in zip(run(feeds).values(), reference(CONTROL, feeds), strict=True):
            assert_close(got, want)


def test_integer_products_are_exact(node):
    random = np.random.default_rng(0)
    weights = random.integers(-128, 128, (70, 37), np.int8)
    model = make_model("(uint8[n,70] x) => (int32 y) { y = MatMulInteger(x, w) }", {"w": weights})
    x = random.integers(0, 256, (11, 70), np.uint8)
    with node.load(model, "wasm") as run:
        np.testing.assert_array_equal(run({"x": x})["y"], x.astype(int) @ weights)


def test_a_kernel_returns_what_it_writes(node):
    kernel = tw.parse("""
@T.prim_func
def scale(a: T.Buffer((5,)), by: T.float32, b: T.Buffer((5,))):
    for i in range(5):
        b[i] = a[i] * by
""")
    a = normal(5)
    with node.load(kernel, "wasm") as run:
        results = run({"a": a, "by": np.float32(3), "b": np.zeros(5, "f")})
    assert list(results) == ["b"]
    np.testing.assert_array_equal(results["b"], a * 3)


def test_four_bits_keep_their_sign(tmp_path):
    model = make_model("(int4[n] x, float[n] k) => (int4 y) { y = Cast<to=22>(k) }", opset=21)
    tw.compile(model).export(tmp_path, target="wasm", name="dense")
    call = """const inputs = {x: {...k, data: [%d]}, k: {...k, data: [-3]}};
        return [...(await (await load()).run(inputs)).y.data]"""
    assert evaluate(tmp_path, call % -8) == [-3]
    assert "int4, which cannot hold" in evaluate(tmp_path, call % 9)


def test_a_kernel_refuses_outputs_that_overlap(tmp_path):
    kernel = tw.parse(
        "@T.prim_func\ndef f(a: T.Buffer((1, 600)), b: T.Buffer((1, 600))):\n  b[0, 1] = a[0, 0]"
    )
    tw.compile(kernel).export(tmp_path, target="wasm", name="dense")
    assert "'b' overlaps 'a'" in evaluate(tmp_path, "return (await load()).run({a: x, b: x})")


def test_progress_ends_at_the_size_of_the_weights(folder):
    seen = evaluate(
        folder, "const all = []; await load({onProgress: p => all.push(p)}); return all"
    )
    size = (folder / "tw_dense.weights").stat().st_size
    assert len(seen) > 1 and seen[-1] == {"loaded": size, "total": size}


def test_lists_are_converted_and_the_interface_is_described(folder):
    body = "const m = await load(); return [`${(await m.run({x, k})).j.data}`, m.inputs[0]]"
    assert evaluate(folder, body) == ["-7", {"name": "x", "type": "float32", "dims": ["n", 600]}]
    assert '"k": Tensor<BigInt64Array | List>' in (folder / "tw_dense.d.mts").read_text()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("{x}", "input 'k' is missing"),
        ("{x, k: [7]}", "input 'k' must be {data, dims}"),
        ("{x, k: {...k, dims: [1n]}}", "no BigInts"),
        ("{x, k, z: x}", "no input named 'z'. Its inputs are: x, k"),
        ("{x: {...x, data: new Float64Array(600)}, k}", "class Float32Array, not Float64Array"),
        ("{x: {...x, dims: [2, 600]}, k}", "has 600 elements, but its dims need 1200"),
        ("{x: {...x, dims: [600]}, k}", "must have shape [n, 600], but has [600]"),
        ("{x: {...x, dims: [2, 300]}, k}", "must have shape (n, 600), but has shape (2, 300)"),
        ("{x, k: {...k, data: [0.5]}}", 'is int64, which cannot hold "0.5"'),
        ("{x, k: {...k, data: [2n ** 63n]}}", "is int64, which cannot hold"),
    ],
)
def test_a_wrong_input_is_named(folder, inputs, message):
    assert message in evaluate(folder, f"return (await load()).run({inputs})")


def test_other_weights_and_a_disposed_model_are_refused(folder):
    assert "is not this model's weights" in evaluate(folder, 'await load({weights: "export.json"})')
    body = "const m = await load(); await m.dispose(); return m.run({x, k})"
    assert "disposed" in evaluate(folder, body)


def test_webassembly_does_not_run_in_process(folder):
    with pytest.raises(tw.Error, match="export --target wasm"):
        tw.compile(DENSE, target="wasm")
    with pytest.raises(tw.Error, match="holds WebAssembly"):
        tw.load(folder)
