"""Graphs from PyTorch in the form that pickles hold, which needs no PyTorch."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from models import assert_close, normal

import tilewright as tw
from tilewright._pickles import graph_1

GRAPHS = Path(__file__).parents[1] / "graphs"


def load(text, **constants):
    return graph_1(text, constants, "", "cpu", 2, {}, True)


def test_a_training_step_has_pytorchs_gradients():
    stored = np.load(GRAPHS / "training_step.npz")
    model = load((GRAPHS / "training_step.json").read_text())
    feeds = {"x": stored["codes"] / np.float32(1024)}
    got = model.run(feeds)["gradients"]
    assert_close(got, stored["gradients"], 5e-5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).run(feeds)["gradients"], got)


def step_with_momentum(operator="add.Tensor"):
    floats = {"type": "float32", "shape": ["n", 5]}

    def add(name, a, b, alpha):
        arguments = {"self": {"tensor": a}, "other": {"tensor": b}, "alpha": {"float": alpha}}
        return {"name": name, "operator": operator, "arguments": arguments, "results": [floats]}

    return {
        "inputs": [{"name": name, **floats} for name in "pvg"],
        "constants": [],
        "guesses": {},
        "nodes": [add("v1", "g", "v", "0.5"), add("p1", "p", "v1", "-0.25")],
        "outputs": [{"name": f"new {x}", "value": {"tensor": f"{x}1"}} for x in "pv"],
    }


def test_element_wise_results_share_a_kernel():
    model = load(json.dumps(step_with_momentum()))
    assert tw.show(model).count("= kernel(") == 1
    for rows in (0, 3, 7001):
        p, v, g = normal(3, rows, 5)
        got = model.run({"p": p, "v": v, "g": g})
        np.testing.assert_equal(got, {"new p": p - (g + v / 2) / 4, "new v": g + v / 2})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "damaged"),
        (json.dumps(step_with_momentum() | {"nodes": [{}]}), "damaged"),
        (json.dumps(step_with_momentum() | {"nodes": []}), "damaged"),
        (
            json.dumps(step_with_momentum("lgamma.default")),
            "aten.lgamma.default 'v1'.* not supported",
        ),
    ],
    ids=range(4),
)
def test_a_graph_that_cannot_run_is_an_error(text, message):
    with pytest.raises(tw.Error, match=message):
        load(text)


def test_the_package_needs_no_pytorch():
    code = """
import sys
sys.modules["torch"] = None
import tilewright as tw
for work in (lambda: tw.compile("model.pt2"), lambda: tw.torch_operator(None)):
    try:
        work()
    except tw.Error as error:
        print(error)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.count("needs PyTorch, which is not installed") == 2
