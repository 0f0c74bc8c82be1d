"""bfloat16, the 8-bit floats and the 4-bit integers, beside the package ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from models import assert_close, from_nodes, normal

import tilewright as tw

FLOATS = ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def elementwise(formula, result, **inputs):
    params = [f"{name}: T.Buffer(({len(x)},), '{x.dtype.name}')" for name, x in inputs.items()]
    size = len(next(iter(inputs.values())))
    return tw.parse(f"""
@T.prim_func
def main({", ".join(params)}, y: T.Buffer(({size},), '{result}')):
    for i in range({size}):
        y[i] = {formula}
""")


def assert_gives(formula, want, **inputs):
    """Compiled and interpreted, to the bit but for NaNs."""
    func = elementwise(formula, want.dtype.name, **inputs)
    for run in (tw.compile(func), lambda *arrays: tw.interpret(func, *arrays)):
        got = np.zeros_like(want)
        run(*inputs.values(), got)
        wide = want.astype(np.float64)
        np.testing.assert_array_equal(got.astype(np.float64), wide)
        np.testing.assert_array_equal(
            np.signbit(got.astype(np.float64))[wide == 0], np.signbit(wide[wide == 0])
        )


def every_number(name):
    dtype = np.dtype(name)
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


@pytest.mark.parametrize("name", FLOATS)
def test_every_number_widens(name):
    x = every_number(name)
    assert_gives("T.float32(x[i])", x.astype(np.float32), x=x)


@pytest.mark.parametrize("name", FLOATS)
def test_numbers_round_to_even_at_every_tie_and_beside_it(name):
    exact = every_number(name).astype(np.float32)
    with np.errstate(all="ignore"):
        finite = np.unique(exact[np.isfinite(exact)]).astype(np.float64)
        beyond = 2 * finite[-1] - finite[-2]
        finite = np.concatenate([[-beyond], finite, [beyond]])
        ties = ((finite[1:] + finite[:-1]) / 2).astype(np.float32)
    beside = [np.nextafter(ties, np.float32(way)) for way in (np.inf, -np.inf)]
    x = np.concatenate(
        [exact, ties, *beside, np.array([np.inf, -np.inf, 3e38, -1e-45], np.float32)]
    )
    assert_gives(f"T.cast(x[i], '{name}')", x.astype(name), x=x)


@pytest.mark.parametrize("name", FLOATS)
def test_each_operation_rounds(name):
    a, b = (normal(101, seed=seed, scale=3).astype(name) for seed in (1, 2))
    want = np.where(a < b, a * b + a, np.maximum(-a, b) / b)
    assert_gives("a[i] * b[i] + a[i] if a[i] < b[i] else T.max(-a[i], b[i]) / b[i]", want, a=a, b=b)


def test_float16_and_bfloat16_meet_in_float32():
    a, b = normal(20).astype(np.float16), normal(20, scale=1e6).astype("bfloat16")
    assert_gives("a[i] + b[i]", a.astype(np.float32) + b.astype(np.float32), a=a, b=b)


@pytest.mark.parametrize("name", ["int4", "uint4"])
def test_integers_of_four_bits_wrap_and_saturate(name):
    limits = ml_dtypes.iinfo(name)
    a, b = (
        grid.ravel() for grid in np.mgrid[limits.min : limits.max + 1, limits.min : limits.max + 1]
    )
    assert_gives("a[i] * b[i] - a[i]", (a * b - a).astype(name), a=a.astype(name), b=b.astype(name))
    assert_gives(
        "T.int32(T.max(a[i], b[i]))",
        np.maximum(a, b).astype(np.int32),
        a=a.astype(name),
        b=b.astype(name),
    )
    x = normal(50, scale=9)
    want = np.clip(np.trunc(x), limits.min, limits.max).astype(np.int8).astype(name)
    assert_gives(f"T.cast(x[i], '{name}')", want, x=x)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_a_half_precision_model_sums_in_float32_and_keeps_its_weights_narrow(tmp_path, name):
    nodes = "a = Conv(x, filters) b = Flatten <axis = 3> (a) y = MatMul(b, matrix)"
    weights = {
        "filters": normal(96, 128, 1, 1).astype(name),
        "matrix": normal(64, 512).astype(name),
    }
    x = normal(1, 128, 2, 64).astype(name)
    source = from_nodes(nodes, {"x": x}, weights, opset=22)
    model = tw.compile(source)
    filters, matrix = (array.astype(np.float64) for array in weights.values())
    first = np.einsum("oc,chw->ohw", filters[..., 0, 0], x[0].astype(np.float64)).astype(name)
    want = first.reshape(-1, 64).astype(np.float64) @ matrix
    got = model.run({"x": x})["y"]
    assert got.dtype == name
    assert_close(got.astype(np.float64), want, float(ml_dtypes.finfo(name).eps))
    model.export(tmp_path, name="net")
    assert (tmp_path / "tw_net.weights").stat().st_size < 1.1 * source.ByteSize()
    assert tw.load(tmp_path).run({"x": x})["y"].tobytes() == got.tobytes()


def test_arrays_may_be_strided_and_a_wrong_type_is_named():
    x = normal(6, 4).astype("bfloat16")
    model = tw.compile(from_nodes("y = Neg(x)", {"x": x.T}))
    np.testing.assert_array_equal(model.run({"x": x.T})["y"], -x.T)
    with pytest.raises(tw.Error, match=r"bfloat16.*uint16"):
        model.run({"x": x.T.view(np.uint16)})


def test_a_gpu_refuses_them_by_name():
    func = elementwise("x[i] + x[i]", "float8_e5m2", x=np.zeros(4, "float8_e5m2"))
    with pytest.raises(tw.Error, match="cannot compute with float8_e5m2"):
        tw.show(func, stage="source", target="cuda")
