"""RNN, GRU and LSTM against ONNX Runtime."""

import numpy as np
import pytest
from models import assert_close, assert_matches_reference, make_model, normal, reference

import tilewright as tw

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
INPUT, HIDDEN = 7, 20


def layer(op, attributes, *, full):
    """A full layer also takes biases, lengths, initial states and any peepholes."""
    count = 2 if "bidirectional" in attributes else 1
    width = GATES[op] * HIDDEN
    weights = {
        "w": normal(count, width, INPUT, scale=0.4),
        "r": normal(count, width, HIDDEN, scale=0.2),
    }
    inputs, operands = f"float[?,?,{INPUT}] x", "x, w, r"
    if full:
        weights["b"] = normal(count, 2 * width)
        inputs += ", int32[?] lengths, float[?,?,?] h"
        operands += ", b, lengths, h"
    if full and op == "LSTM":
        weights["p"] = normal(count, 3 * HIDDEN)
        operands += ", minus_h, p"
    names = ["y", "yh", "yc"][: 3 if op == "LSTM" else 2]
    return count, make_model(
        f"""({inputs}) => ({", ".join(f"float[] {name}" for name in names)}) {{
            {"minus_h = Neg(h)" if full else ""}
            {", ".join(names)} = {op}<hidden_size = {HIDDEN}, {attributes}>({operands}) }}""",
        weights,
    )


def feeds(count, steps, batch):
    return {
        "x": normal(steps, batch, INPUT),
        "lengths": (steps - np.arange(batch, dtype=np.int32) % steps),
        "h": normal(count, batch, HIDDEN),
    }


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", 'direction = "bidirectional", activations = ["Softsign", "Relu"]'),
        ("GRU", 'direction = "reverse", clip = 0.9'),
        ("GRU", 'direction = "bidirectional", linear_before_reset = 1'),
        ("LSTM", 'direction = "bidirectional", clip = 1.5'),
        (
            "LSTM",
            'input_forget = 1, activations = ["HardSigmoid", "LeakyRelu", "Tanh"], '
            "activation_alpha = [0.3, 0.1], activation_beta = [0.4]",
        ),
    ],
)
def test_a_layer_with_every_input(op, attributes):
    count, model = layer(op, attributes, full=True)
    assert_matches_reference(model, feeds(count, 1, 1), feeds(count, 9, 7))


@pytest.mark.parametrize("op", GATES)
def test_the_batch_may_come_first(op):
    x = normal(5, 3, INPUT)
    y, *last = reference(layer(op, 'direction = "bidirectional"', full=False)[1], {"x": x})
    model = layer(op, 'direction = "bidirectional", layout = 1', full=False)[1]
    got = tw.compile(model).run({"x": x.swapaxes(0, 1)}).values()
    wanted = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in last)]
    for one, want in zip(got, wanted, strict=True):
        assert_close(one, want)


def test_a_length_beyond_the_input_names_the_node():
    compiled = tw.compile(layer("RNN", "layout = 0", full=True)[1])
    with pytest.raises(tw.Error, match=r"RNN 'y'.*length is 4, but the input has 3 steps"):
        compiled.run(feeds(1, 3, 2) | {"lengths": np.array([1, 4], np.int32)})
