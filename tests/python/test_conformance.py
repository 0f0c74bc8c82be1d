"""The operator cases that ship in the onnx package.

A case is in scope if its inputs and outputs are tensors of bools or of our number types, and it
neither trains nor draws random numbers. A few may be refused, but none may be wrong.
"""

import os
import re
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import onnx
from models import reference
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

import tilewright as tw

LEAST_SHARE = 0.99
TYPE_NAMES = """FLOAT DOUBLE FLOAT16 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BFLOAT16
FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ INT4 UINT4 STRING"""
TYPES = {getattr(onnx.TensorProto, name) for name in TYPE_NAMES.split()}
OUT_OF_SCOPE = re.compile(r"training|bernoulli|random|adagrad|adam|momentum|image_decoder")
# These look inside strings.
READS_TEXT = re.compile(r"regex|strnorm|string_(concat|split)")
# This case's expected average counts the part of a window that overhangs the padding. ONNX Runtime
# does not, and is its judge.
COUNTS_OVERHANG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# These expect a chain of float16 nodes to keep what float16 cannot hold. onnx's own evaluator
# rounds after each node, and is their judge.
NEEDS_EXCESS_PRECISION = re.compile(r"logsoftmax_small_log_probability_float16_.*_expanded")
# These cast numbers that int4 cannot hold, for which the specification has no result.
CASTS_OUT_OF_RANGE = re.compile(r"cast(like)?_FLOAT(16)?_to_INT4")


def model_of(case):
    return case.model or onnx.load(Path(case.model_dir) / "model.onnx")


def arrays_of(case):
    """The inputs and the expected outputs. Older releases of onnx keep them in files."""
    if case.data_sets:
        sides = case.data_sets[0]
    else:
        folder = Path(case.model_dir) / "test_data_set_0"
        sides = [
            map(onnx.load_tensor, sorted(folder.glob(pattern), key=lambda p: (len(p.name), p)))
            for pattern in ("input_*", "output_*")
        ]
    convert = onnx.numpy_helper.to_array
    return [
        [convert(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in side]
        for side in sides
    ]


def is_in_scope(case):
    graph = model_of(case).graph
    types = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
    return (
        types <= TYPES and not OUT_OF_SCOPE.search(case.name) and not READS_TEXT.search(case.name)
    )


@cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in load_model_tests(kind="node") if is_in_scope(case)}


def agrees(got, want, case):
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    if "float" not in want.dtype.name:
        return np.array_equal(got, want)
    # onnx's own runner allows bfloat16 this much.
    rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol
    got, want = got.astype(np.float64), want.astype(np.float64)
    # A few float32 roundings of slack let a sum that cancels be taken in another order.
    scale = float(np.abs(want[np.isfinite(want)]).max(initial=0))
    return np.allclose(got, want, rtol, max(case.atol, 1e-6 * scale), equal_nan=True)


def run_here(model, feeds):
    return tw.compile(model, threads=1).run(feeds)


def judge(name, run=run_here):
    case = cases()[name]
    model, (inputs, expected) = model_of(case), arrays_of(case)
    feeds = {value.name: x for value, x in zip(model.graph.input, inputs, strict=False)}
    if name == COUNTS_OVERHANG:
        expected = reference(model, feeds)
    elif NEEDS_EXCESS_PRECISION.search(name):
        expected = ReferenceEvaluator(model).run(None, feeds)
    elif CASTS_OUT_OF_RANGE.search(name):
        expected = [np.clip(inputs[0], -8, 7).astype(expected[0].dtype)]
    try:
        results = run(model, feeds).values()
    except tw.InternalError:
        raise
    except tw.Error as error:
        return f"refused: {error}"
    right = all(agrees(got, want, case) for got, want in zip(results, expected, strict=True))
    return "passed" if right else "wrong"


def test_no_case_is_wrong_and_nearly_all_pass():
    names = list(cases())
    # A crash in a worker breaks the pool, and so fails the test.
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), get_context("fork")) as pool:
        outcomes = dict(zip(names, pool.map(judge, names, chunksize=8), strict=True))
    assert [name for name, outcome in outcomes.items() if outcome == "wrong"] == []
    refused = {name: outcome for name, outcome in outcomes.items() if outcome != "passed"}
    assert 1 - len(refused) / len(names) >= LEAST_SHARE, refused
