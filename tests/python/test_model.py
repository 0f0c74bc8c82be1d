"""`tw.compile` and `Model.run` as a caller meets them, bad input included."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from models import assert_close, make_model, normal

import tilewright as tw

W = normal(6, 4)
SOURCE = make_model(
    """(float[n,6] x, float[n,4] b) => (float[n,4] y, float[n,4] a) {
        a = MatMul(x, w)
        y = Add(a, b)
    }""",
    {"w": W},
)
X, B = normal(5, 6), normal(5, 4)


@pytest.fixture(scope="module")
def model():
    return tw.compile(SOURCE, threads=2)


def test_outputs_come_by_name_in_the_graphs_order(model):
    outputs = model.run({"b": B, "x": X})
    assert list(outputs) == ["y", "a"]
    assert_close(outputs["y"], X @ W + B)


def test_a_path_bytes_and_external_data_give_the_same_model(model, tmp_path):
    onnx.save(SOURCE, tmp_path / "inline.onnx")
    apart = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(onnx.load(tmp_path / "inline.onnx"), tmp_path / "apart.onnx", **apart)
    want = model.run({"x": X, "b": B})["y"]
    for source in [
        tmp_path / "inline.onnx",
        str(tmp_path / "apart.onnx"),
        SOURCE.SerializeToString(),
    ]:
        np.testing.assert_array_equal(tw.compile(source).run({"x": X, "b": B})["y"], want)

    (tmp_path / "weights").write_bytes(b"short")
    with pytest.raises(tw.Error, match=r"'w'.*weights.*truncated"):
        tw.compile(tmp_path / "apart.onnx")
    with pytest.raises(tw.Error, match="pass the model's path"):
        tw.compile((tmp_path / "apart.onnx").read_bytes())


@pytest.mark.parametrize("location", ["../weights", "/weights", "a/../../weights"])
def test_external_data_stays_in_the_models_folder(tmp_path, location):
    source = onnx.ModelProto.FromString(SOURCE.SerializeToString())
    onnx.external_data_helper.set_external_data(source.graph.initializer[0], location)
    (tmp_path / "model.onnx").write_bytes(source.SerializeToString())
    with pytest.raises(tw.Error, match="outside the model's folder"):
        tw.compile(tmp_path / "model.onnx")


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        read_only,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(">f4"),
        lambda x: np.frombuffer(b"?" + x.tobytes(), np.float32, offset=1).reshape(x.shape),
        lambda x: np.rec.fromarrays([x, x > 0])["f0"],
    ],
)
def test_any_memory_layout_works(model, disguise):
    want = model.run({"x": X, "b": B})["y"]
    np.testing.assert_array_equal(model.run({"x": disguise(X), "b": B})["y"], want)


def test_a_broadcast_view_works(model):
    assert_close(model.run({"x": X, "b": np.broadcast_to(B[0], B.shape)})["y"], X @ W + B[0])


def test_results_are_never_overwritten_while_they_are_held():
    model = tw.compile(SOURCE)
    held = [model.run({"x": X * scale, "b": B})["a"][1:] for scale in range(5)]
    del model
    gc.collect()
    for scale, part in enumerate(held):
        assert_close(part, (X * scale @ W)[1:])


def test_out_receives_a_result(model):
    y = np.empty_like(B)
    assert model.run({"x": X, "b": B}, out={"y": y})["y"] is y
    assert_close(y, X @ W + B)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ({"z": B.copy()}, "no output named 'z'.*'y', 'a'"),
        ({"y": X.copy()}, r"output 'y' is float32 of shape \(5, 4\).*\(5, 6\)"),
        ({"y": read_only(B)}, "can be written"),
        ({"y": np.asfortranarray(B)}, "contiguous"),
        ({"y": B}, "overlaps"),
    ],
)
def test_a_bad_out_is_named(model, out, message):
    with pytest.raises(tw.Error, match=message):
        model.run({"x": X, "b": B}, out=out)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"image": X, "b": B}, "no input named 'image'.*'x', 'b'"),
        ({"x": X}, "input 'b' is missing"),
        ({"x": X[0], "b": B}, r"'x' must have shape \(n, 6\), but has shape \(6,\)"),
        ({"x": B, "b": B}, r"'x' must have shape \(n, 6\), but has shape \(5, 4\)"),
        (
            {"x": X, "b": B[:2]},
            "n is 5 in input 'x', but 2 in 'b': Add 'y': the extents .* are 5 and 2",
        ),
        ({"x": X.astype(float), "b": B}, r"must be float32, but is float64.*astype"),
        ({"x": X.astype(complex), "b": B}, "'x' must be an array of.*complex128"),
        ({"x": "cat.png", "b": B}, "'x' must be an array"),
        ({"x": None, "b": B}, "'x' must be an array"),
        ({0: X}, "must be strings"),
        (X, "must be a dict"),
    ],
)
def test_a_bad_input_is_named(model, inputs, message):
    with pytest.raises(tw.Error, match=message):
        model.run(inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": 0}, "threads must be from 1"),
        ({"threads": "two"}, "threads a whole number"),
        ({"target": "z80"}, "unknown target 'z80'"),
        ({"shapes": {"image": (1,)}}, "inputs are: x, b"),
        ({"shapes": {"x": (5, 7)}}, "axis 1 of input 'x' is 6"),
        ({"shapes": {"x": (-5, 6)}}, "negative"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(tw.Error, match=message):
        tw.compile(SOURCE, **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"PK\x03\x04 checkpoint", "zip archive"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"\x89PNG\r\n\x1a\n" + bytes(40), "another format"),
        (b"<!DOCTYPE html>", "another format"),
    ],
)
def test_a_foreign_file_is_named(tmp_path, content, message):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(tw.Error, match=f"model.onnx' is not a valid ONNX model.*{message}"):
        tw.compile(tmp_path / "model.onnx")


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    with pytest.raises(tw.Error, match=r"absent\.onnx.*No such file"):
        tw.compile(tmp_path / "absent.onnx")
    with pytest.raises(tw.Error, match="not a regular file"):
        tw.compile(tmp_path)


def test_every_truncation_is_refused():
    data = SOURCE.SerializeToString()
    for length in range(1, len(data)):
        with pytest.raises(tw.Error, match="truncated"):
            tw.compile(data[:length])


def test_damaged_bytes_give_a_model_or_an_error():
    data, random, refusals = SOURCE.SerializeToString(), np.random.default_rng(0), []
    for _ in range(150):
        damaged = bytearray(data)
        damaged[random.integers(len(data))] = random.integers(256)
        try:
            tw.compile(damaged, threads=1).run({"x": X, "b": B})
        except tw.Error as error:
            refusals.append(str(error))
    assert len(refusals) > 30
    assert not [text for text in refusals if "internal error" in text]


def test_every_unsupported_operator_is_listed():
    source = make_model("(float[2] x) => (float[2] z) { y = Frobnicate(x) z = acme.Twirl(y) }")
    with pytest.raises(tw.Error, match=r"Frobnicate 'y' of opset 18; acme::Twirl 'z'"):
        tw.compile(source)


def test_an_unknown_attribute_is_not_dropped():
    with pytest.raises(tw.Error, match=r"Relu 'y'.*'slope'"):
        tw.compile(make_model("(float[2] x) => (float[2] y) { y = Relu <slope=0.5> (x) }"))


def test_many_threads_run_one_model(model):
    def error_of(rows):
        x, b = normal(rows, 6), normal(rows, 4)
        return max(np.abs(model.run({"x": x, "b": b})["y"] - (x @ W + b)).max() for _ in range(50))

    with ThreadPoolExecutor(6) as pool:
        assert max(pool.map(error_of, range(1, 3000, 250))) < 1e-5


def test_run_releases_the_gil():
    """Python sees a half-written output only if it runs while the model does."""
    source = make_model("(float[n,n] x) => (float[n,n] y) { y = MatMul(x, x) }")
    model, x = tw.compile(source, threads=1), np.ones((1500, 1500), np.float32)
    saw_partial_result = False
    for _ in range(20):
        y = np.zeros_like(x)
        runner = threading.Thread(target=model.run, args=({"x": x},), kwargs={"out": {"y": y}})
        runner.start()
        while runner.is_alive() and not saw_partial_result:
            saw_partial_result = y[0, 0] != 0 and y[-1, -1] == 0
        runner.join()
        if saw_partial_result:
            break
    assert saw_partial_result
