"""Products and attention on GPUs: tensor cores, split sums, and softmax without its scores."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from gpu import mocks
from gpus import LANGUAGES, each_of, exported, model_on
from models import assert_close, make_model, normal, reference

import tilewright as tw

RANDOM = np.random.default_rng(3)


def source_of(model, tmp_path, target="cuda"):
    tw.compile(model).export(tmp_path, target=target, name="m")
    return (tmp_path / "m.cu").read_text()


def whole_numbers(shape, dtype):
    """So small that every type and every order of summing is exact."""
    low, high = (0, 256) if dtype == "uint8" else (-128, 128) if dtype == "int8" else (-2, 3)
    return RANDOM.integers(low, high, shape).astype(dtype)


def gemm(kind, left, right, **weights):
    turns = f"transA={int(left.startswith('k'))}, transB={int(right.endswith('k'))}"
    sizes = {"m": 70, "n": 88, "k": 104}
    a, b = (f"{kind}[{sizes[axes[0]]},{sizes[axes[1]]}]" for axes in (left, right))
    inputs = f"{a} a" + ("" if weights else f", {b} b")
    return make_model(f"({inputs}) => ({kind} y) {{ y = Gemm<{turns}>(a, b) }}", weights)


def attention(kind, heads, length, size, mask=""):
    x = f"{kind}[b,{heads},{length},{size}]"
    return make_model(
        f"""({x} q, {x} k, {x} v{", bool[b,1,1,keys] shown" if mask else ""}) => ({kind} y) {{
            columns = Transpose<perm=[0,1,3,2]>(k)
            products = MatMul(q, columns)
            scores = Mul(products, scale)
            masked = {mask or "Identity(scores)"}
            weights = Softmax(masked)
            y = MatMul(weights, v)
        }}""".replace("keys", str(length)),
        {
            "scale": np.array(size**-0.5, "float32" if kind == "float" else kind),
            "hidden": np.array(-np.inf, "float32" if kind == "float" else kind),
        },
    )


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("dtype", "left", "right"),
    [
        ("float16", "mk", "kn"),
        ("float16", "km", "nk"),
        ("bfloat16", "mk", "nk"),
        ("float32", "km", "kn"),
    ],
)
def test_float_products_use_tensor_cores_in_any_layout(dtype, left, right, tmp_path):
    model, target = gemm(dtype.replace("32", ""), left, right), "cuda"
    if dtype == "float32":
        assert "mma" not in source_of(model, tmp_path)
        target = "cuda-tf32"
    assert "mma.sync" in source_of(model, tmp_path, target)
    a, b = whole_numbers((70, 104), dtype), whole_numbers((104, 88), dtype)
    feeds = {"a": a if left == "mk" else a.T.copy(), "b": b if right == "kn" else b.T.copy()}
    y = model_on(target, model).run(feeds)["y"]
    np.testing.assert_array_equal(y.astype("f"), a.astype("f") @ b.astype("f"))


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_integer_products_use_tensor_cores_on_open_sizes(dtype, tmp_path):
    model = make_model(f"({dtype}[m,k] a, int8[k,40] b) => (int32 y) {{ y = MatMulInteger(a, b) }}")
    assert "m16n8k32" in source_of(model, tmp_path)
    a, b = whole_numbers((37, 131), dtype), whole_numbers((131, 40), "int8")
    y = model_on("cuda", model).run({"a": a, "b": b})["y"]
    np.testing.assert_array_equal(y, a.astype(int) @ b)


def test_older_gpus_compute_the_same_without_them(monkeypatch):
    build = mocks.build_for_cpu
    monkeypatch.setattr("gpus.build_for_cpu", lambda source, to: build(source, to, 75))
    a, b = whole_numbers((70, 104), "float16"), whole_numbers((104, 88), "float16")
    y = exported("cuda", gemm("float16", "mk", "kn", b=b)).run({"a": a})["y"]
    np.testing.assert_array_equal(y, a @ b)


@each_of(LANGUAGES)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_convolution_is_one_launch(language, dtype, tmp_path):
    kind = dtype.replace("32", "")
    model = make_model(
        f"({kind}[n,16,9,11] x) => ({kind} y) {{ c = Conv<pads=[1,1,1,1]>(x, w)  y = Relu(c) }}",
        {"w": whole_numbers((32, 16, 3, 3), dtype)},
    )
    source = source_of(model, tmp_path)
    assert source.count("// Launch") == 1 and ("mma.sync" in source) == (dtype == "float16")
    feeds = {"x": whole_numbers((2, 16, 9, 11), dtype)}
    y = model_on(language, model).run(feeds)["y"]
    np.testing.assert_array_equal(y, tw.compile(model, winograd=False).run(feeds)["y"])


@each_of(LANGUAGES)
def test_a_deep_product_with_few_results_is_split(language):
    b = whole_numbers((2048, 24), "float32")
    model = make_model("(float[20,2048] a) => (float y) { y = MatMul(a, b) }", {"b": b})
    a = whole_numbers((20, 2048), "float32")
    steps = exported("metal", model).plan["steps"]
    assert max(step["blocks"][0] for step in steps if "blocks" in step) >= 32
    np.testing.assert_array_equal(model_on(language, model).run({"a": a})["y"], a @ b)


@each_of(LANGUAGES)
@pytest.mark.parametrize(("dtype", "size"), [("float32", 24), ("float16", 64)])
def test_attention_with_a_mask_at_any_length(language, dtype, size):
    model = attention(dtype.replace("32", ""), 2, "length", size, "Where(shown, scores, hidden)")
    compiled = model_on(language, model)
    for length in (1, 83):
        feeds = {x: normal(1, 2, length, size, seed=ord(x)).astype(dtype) for x in "qkv"}
        # The first chunks of keys are hidden whole.
        feeds["shown"] = (np.arange(length) >= length - 9).reshape(1, 1, 1, length)
        y = compiled.run(feeds)["y"].astype("f")
        assert_close(y, reference(model, feeds)[0].astype("f"), 2e-5 if size == 24 else 3e-3)


@pytest.mark.parametrize("language", ["cuda", "metal", "wgsl"])
def test_attention_holds_no_matrix_of_scores(language):
    plan = exported(
        language, attention("float", 1, 2048, 32), shapes=dict.fromkeys("qkv", (1, 1, 2048, 32))
    )
    held = sum(plan.value(step["bytes"]) for step in plan.plan["steps"] if "bytes" in step)
    assert held <= 2 * 2048 * 32 * 4


@pytest.mark.parametrize(
    "model",
    [
        make_model(
            "(float16[4096,4096] a, float16[4096,4096] b) => (float16 y) {y = MatMul(a, b)}"
        ),
        attention("float16", 16, 2048, 64),
        attention("float16", 16, 2048, 128),
    ],
    ids=["product", "attention", "wide attention"],
)
def test_tensor_cores_need_no_spills_on_sm_90(model, tmp_path):
    nvcc = mocks.TOOLKIT / "bin" / "nvcc"
    if not shutil.which(nvcc):
        pytest.skip("the CUDA toolkit is not installed")
    source = source_of(model, tmp_path)
    assert "mma.sync" in source and "tw_move_16(&" in source
    command = [nvcc, "-arch=sm_90", "-cubin", "-Xptxas=-v", "m.cu"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", log)) == {"0"}, log


@each_of(LANGUAGES)
@pytest.mark.parametrize("sizes", ["3,45,70", "b,m,n"])
def test_a_transpose_goes_through_shared_memory(language, sizes, tmp_path):
    model = make_model(
        f"(float[{sizes}] x) => (float y) {{ t = Transpose<perm=[0,2,1]>(x)  y = Neg(t) }}"
    )
    assert "__shared__" in source_of(model, tmp_path)
    x = normal(3, 45, 70)
    np.testing.assert_array_equal(model_on(language, model).run({"x": x})["y"], -x.swapaxes(1, 2))


@each_of(LANGUAGES)
def test_attention_blanks_a_query_that_sees_no_key(language):
    """As PyTorch exports it."""
    x = "float[1,1,40,16]"
    model = make_model(
        f"""({x} q, float[1,1,16,40] k, {x} v, float[40,40] mask) => (float y) {{
            products = MatMul(q, k)  masked = Add(products, mask)  weights = Softmax(masked)
            is_lost = IsNaN(weights)  safe = Where(is_lost, zero, weights)  y = MatMul(safe, v)
        }}""",
        {"zero": np.float32(0)},
    )
    feeds = {
        "q": normal(1, 1, 40, 16),
        "k": normal(1, 1, 16, 40),
        "v": normal(1, 1, 40, 16, seed=1),
    }
    feeds["mask"] = np.triu(np.full((40, 40), -np.inf, "f"))
    assert "to a task that multiplies" in tw.show(model, target=language, stage="why")
    assert_close(model_on(language, model).run(feeds)["y"], reference(model, feeds)[0], 2e-5)
