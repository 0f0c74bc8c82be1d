"""The error bounds and special values of docs/numerics.md, on compiled vector code.

Run this file to measure the errors on many more arguments than the test takes.
"""

import math
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from models import make_model

import tilewright as tw

TYPES = {np.float16: "float16", np.float32: "float", np.float64: "double"}


def erf(x):
    """By a series of positive terms where float64 is too coarse to be the judge."""
    if x.dtype == np.float64:
        return np.vectorize(math.erf, otypes=[np.float64])(x)
    near = np.clip(x, -6.5, 6.5)
    term = total = near
    for n in range(1, 160):
        term = term * 2 * near * near / (2 * n + 1)
        total = total + term
    return total * np.exp(-near * near) / np.sqrt(np.arctan(np.longdouble(1)))


FUNCTIONS = {
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Erf": erf,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Tanh": np.tanh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Pow": np.power,
    "Mod": np.fmod,
}


def documented_bound(name, dtype):
    page = (Path(__file__).parents[2] / "docs/numerics.md").read_text()
    single, double = re.search(rf"^\| `{name}` \| (\S+) \| (\S+) \|", page, re.M).groups()
    return float({np.float16: 0.51, np.float32: single, np.float64: double}[dtype])


def special_values(dtype):
    limits = np.finfo(dtype)
    tiny = [0, limits.smallest_subnormal, limits.smallest_normal]
    positive = np.array([*tiny, 0.5, 1, 2, 3, limits.max, np.inf, np.nan], dtype)
    return np.concatenate([positive, -positive])


def spread(dtype, count, rng):
    """Numbers of every size, with more where the functions bend or are hard to reduce."""
    parts = [
        np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype),
        rng.uniform(-2, 2, count),
        rng.choice([-1, 1], count) * 2 ** rng.uniform(-12, 11, count),
        rng.choice([-1, 1], count) * (1 + rng.uniform(-1, 1, count) ** 9),
        np.round(2 ** rng.uniform(0, 24, count)) * (np.pi / 2),
        # The float64 that is nearest to a multiple of pi / 2.
        np.array([6381956970095103 * 2.0**797]),
    ]
    return np.concatenate([part.astype(dtype) for part in parts])


def arguments(name, dtype, count, seed):
    rng = np.random.default_rng(seed)
    special, x = special_values(dtype), spread(dtype, count, rng)
    if name not in ("Pow", "Mod"):
        return {"x": np.concatenate([special, x])}
    others = [rng.permutation(x), np.round(rng.normal(0, 9, x.size))]
    if name == "Pow":  # Results from the whole range of the type.
        others.append(rng.uniform(-1.1, 1.1, x.size) * np.finfo(dtype).maxexp / np.log2(np.abs(x)))
    return {
        "x": np.concatenate([np.repeat(special, special.size), *[x] * len(others)]),
        "y": np.concatenate([np.tile(special, special.size), *others]).astype(dtype),
    }


def compile_function(name, dtype):
    inputs = ["x", "y"] if name in ("Pow", "Mod") else ["x"]
    signature = ", ".join(f"{TYPES[dtype]}[n] {each}" for each in inputs)
    call = f"{name}{'<fmod=1>' if name == 'Mod' else ''}({', '.join(inputs)})"
    return tw.compile(
        make_model(f"({signature}) => ({TYPES[dtype]}[n] z) {{ z = {call} }}", opset=29), threads=1
    )


@np.errstate(all="ignore")
def worst_error(model, name, dtype, count, seed=0):
    """In units in the last place. NaN and the signs of zeros must be right."""
    feeds = arguments(name, dtype, count, seed)
    precise = np.longdouble if dtype == np.float64 else np.float64
    got = model.run(feeds)["z"]
    # What NumPy makes of a signalling NaN depends on the CPU, so it gets quiet ones.
    quiet = [np.where(np.isnan(x), np.nan, x.astype(precise)) for x in feeds.values()]
    want = FUNCTIONS[name](*quiet)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(want))
    numbers = ~np.isnan(want)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(want[numbers]))
    limits = np.finfo(dtype)
    if name == "Sigmoid" and dtype != np.float16:
        numbers &= (want >= limits.smallest_normal) | (got > limits.smallest_normal)
    # Infinity counts as the number after the largest.
    end = precise(2) ** limits.maxexp
    got, want = (np.clip(x[numbers].astype(precise), -end, end) for x in (got, want))
    exponent = np.frexp(np.clip(np.abs(want), limits.smallest_normal, limits.max))[1]
    return float(np.ldexp(np.abs(got - want), limits.nmant + 1 - exponent).max())


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_within_the_documented_bound(name, dtype):
    if dtype == np.float64 and np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("NumPy has no type here that is more precise than float64")
    error = worst_error(compile_function(name, dtype), name, dtype, 4000)
    assert error <= documented_bound(name, dtype)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("name", "x", "want"),
    [
        ("Exp", [0, -np.inf, np.inf], [1, 0, np.inf]),
        ("Expm1", [0, -np.inf, -100], [0, -1, -1]),
        ("Log", [1, 0, np.inf], [0, -np.inf, np.inf]),
        ("Cos", [0], [1]),
        ("Sigmoid", [0, -np.inf, np.inf, 50], [0.5, 0, 1, 1]),
        ("Tanh", [0, -np.inf, 30], [0, -1, 1]),
        ("Erf", [0, -np.inf, 7], [0, -1, 1]),
    ],
)
def test_limits_are_exact(name, x, want, dtype):
    got = compile_function(name, dtype).run({"x": np.array(x, dtype)})["z"]
    np.testing.assert_array_equal(got, np.array(want, dtype))


if __name__ == "__main__":
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 8
    for function in FUNCTIONS:
        errors = []
        for width in (np.float32, np.float64):
            compiled = compile_function(function, width)
            errors.append(
                max(worst_error(compiled, function, width, 20000, s) for s in range(rounds))
            )
        print(f"{function:9} float32 {errors[0]:.2f}  float64 {errors[1]:.2f}", flush=True)
