"""Models that browsers have got wrong, each with its inputs and how close it must be."""

import numpy as np
from models import make_model, normal

import tilewright as tw

EXACT = 0
RANDOM = np.random.default_rng(5)
HALVES = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
WHOLE = np.arange(1, 1025, dtype=np.float32)


def spread(count, low, high):
    """Floats of either sign, whose exponents are even between two powers of ten."""
    return (10 ** RANDOM.uniform(low, high, count) * RANDOM.choice([-1, 1], count)).astype("f")


def unary(op, x, tolerance):
    kind = "double" if x.dtype == np.float64 else "float"
    return f"({kind}[n] x) => ({kind} y) {{ y = {op}(x) }}", {}, {"x": x}, tolerance


def binary(op, x, z, tolerance):
    return (
        f"(float[n] x, float[n] z) => (float y) {{ y = {op}(x, z) }}",
        {},
        {"x": x, "z": z},
        tolerance,
    )


BETWEEN_HALVES = HALVES[:0x7BFF].astype("f") / 2 + HALVES[1:0x7C00].astype("f") / 2
CASES = {
    "from float16": ("(float16[n] x) => (float y) { y = Cast<to=1>(x) }", {}, {"x": HALVES}, EXACT),
    "to float16": (
        "(float[n] x) => (float16 y) { y = Cast<to=10>(x) }",
        {},
        {"x": np.concatenate([BETWEEN_HALVES, spread(999, -9, 9), np.float32([65520, -np.inf])])},
        EXACT,
    ),
    "masked softmax": (
        "(float16[8,8] x) => (float16 y) { m = Add(x, mask)  y = Softmax(m) }",
        {"mask": np.triu(np.full((8, 8), -np.inf, np.float16), 1)},
        {"x": normal(8, 8).astype(np.float16)},
        2e-3,
    ),
    "division": binary("Div", spread(9999, -18, 18), spread(9999, -18, 18), EXACT),
    "whole quotients": binary("Div", WHOLE * 41, np.full(1024, 41, "f"), EXACT),
    "remainder": binary("Mod<fmod=1>", spread(999, -9, 30), spread(999, -9, 9), EXACT),
    "whole powers": binary("Pow", WHOLE[:20] - 9, WHOLE[:20] % 5, EXACT),
    "ties": (
        "(float[n] x) => (int8 y) { y = QuantizeLinear(x, scale, zero) }",
        {"scale": np.float32(0.41), "zero": np.int8(0)},
        {"x": (np.arange(-127, 128, dtype="f") + 0.5) * np.float32(0.41)},
        EXACT,
    ),
    "largest floats": unary("Clip", np.float32([-np.inf, 1, np.inf]), EXACT),
    "squares": unary("Sqrt", WHOLE * WHOLE, EXACT),
    "sine": unary("Sin", spread(4000, -4, 30), 2e-6),
    "cosine": unary("Cos", spread(4000, -4, 30), 2e-6),
    "exponential": unary("Exp", np.float32([*spread(999, -3, 1.9), -np.inf, -200]), 1e-6),
    "logarithm": unary("Log", np.abs([*spread(999, -30, 30), *1 + spread(99, -6, -1)]), 1e-6),
    **{op: unary(op, spread(999, -6, 1.5), 2e-6) for op in ["Tanh", "Atan", "Erf", "Sigmoid"]},
    "negative fill": (
        "(int8[n] x) => (int8 y) { y = Pad(x, pads, value) }",
        {"pads": np.int64([2, 3]), "value": np.int8(-1)},
        {"x": np.int8([5, -6, 7])},
        EXACT,
    ),
    "reserved words": (
        """(float[3] read, float[3] storage, float[3] workgroup, float[3] __proto__)
           => (float function) { function = Max(read, storage, workgroup, __proto__) }""",
        {},
        {name: normal(3) for name in ["read", "storage", "workgroup", "__proto__"]},
        EXACT,
    ),
    "extreme sizes": (
        "(float[n] x, int64[1] a, int64[1] b) => (float y) { y = Slice(x, a, b) }",
        {},
        {"x": normal(9), "a": np.int64([-4]), "b": np.int64([2**63 - 1])},
        EXACT,
    ),
}


def assert_case_holds(engine, target, case):
    text, weights, feeds, tolerance = case
    model = make_model(text, weights)
    with engine.load(model, target) as run:
        results = run(feeds)
    for name, expected in tw.compile(model).run(feeds).items():
        assert results[name].dtype == expected.dtype
        np.testing.assert_allclose(results[name], expected, rtol=tolerance, strict=True)
