import multiprocessing
import pickle

import numpy as np
import onnx
import pytest
from gguf_models import Model
from models import make_model, normal

import tilewright as tw

KERNEL = """
@T.prim_func
def scale(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32"), C: T.Buffer((8,), "float32")):
    for i in range(8):
        with T.block("C"):
            v = T.axis.spatial(8, i)
            C[v] = A[v] * B[v]
"""
FEEDS = {"x": normal(3, 64)}


def source():
    return make_model(
        "(float[n,64] x) => (float[n,8] y) { y = MatMul(x, w) }", {"w": normal(64, 8)}
    )


def copy_of(thing):
    return pickle.loads(pickle.dumps(thing))


def test_a_model_carries_its_files_and_options_to_another_process(tmp_path):
    onnx.save(source(), tmp_path / "m.onnx", save_as_external_data=True, location="data")
    model = tw.compile(tmp_path / "m.onnx", shapes={"x": (3, 64)})
    for file in tmp_path.iterdir():
        file.unlink()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        copy = pool.apply(copy_of, [model])
    assert copy.inputs == [("x", "float32", [3, 64])]
    np.testing.assert_equal(copy.run(FEEDS), model.run(FEEDS))


def test_a_model_keeps_its_custom_operators():
    graph = make_model("(float[8] a) => (float[8] c) { c = my.Scale(a, a) }")
    graph.opset_import.append(onnx.helper.make_opsetid("my", 1))
    model = copy_of(tw.compile(graph, ops={"my::Scale": tw.parse(KERNEL)}))
    np.testing.assert_array_equal(model.run({"a": normal(8)})["c"], normal(8) ** 2)


def test_a_kernel_keeps_its_constants():
    a, b, c = normal(8), normal(8, seed=1), np.zeros(8, np.float32)
    copy_of(tw.compile(tw.Schedule(tw.parse(KERNEL)), constants={"B": b}))(a, c)
    np.testing.assert_array_equal(c, a * b)


def test_a_session_and_a_loaded_export_pickle(tmp_path):
    model = tw.compile(source())
    want = model.run(FEEDS)["y"]
    session = copy_of(tw.InferenceSession(source().SerializeToString()))
    np.testing.assert_array_equal(session.run(None, FEEDS)[0], want)
    model.export(tmp_path)
    np.testing.assert_array_equal(copy_of(tw.load(tmp_path)).run(FEEDS)["y"], want)


def test_a_language_model_keeps_its_options_and_finds_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Model(layers=1).write(tmp_path / "lm.gguf")
    lm = tw.LanguageModel("lm.gguf", context=40)
    monkeypatch.chdir("/")
    copy = copy_of(lm)
    assert copy.context == 40
    np.testing.assert_array_equal(copy.session().feed([1, 2]), lm.session().feed([1, 2]))


@pytest.mark.parametrize("content", [b"short", bytes(10_000)])
def test_an_overwritten_file_is_noticed(tmp_path, content):
    onnx.save(source(), tmp_path / "m.onnx")
    model = tw.compile(tmp_path / "m.onnx")
    want = model.run(FEEDS)
    (tmp_path / "m.onnx").write_bytes(content)
    np.testing.assert_equal(model.run(FEEDS), want)
    with pytest.raises(tw.Error, match="has been overwritten since it was compiled"):
        pickle.dumps(model)
