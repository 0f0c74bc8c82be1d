"""InferenceSession and what goes with it, beside ONNX Runtime's."""

import enum
import json
import pickle
import queue
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from models import f32, make_model, normal
from onnxruntime.capi import onnxruntime_pybind11_state as real_errors

import tilewright as tw
from tilewright import _session as ours
from tilewright._session import errors

both_engines = pytest.mark.parametrize("ort", [ours, onnxruntime], ids=["ours", "theirs"])
W = normal(3, 2)
X = normal(4, 3)


def layer():
    graph = """(float[batch,3] x, float[2] b) => (float[batch,2] y, float[batch,3] z) {
        p = MatMul(x, w)
        y = Add(p, b)
        z = Neg(x)
    }"""
    model = make_model(graph, {"w": W, "b": f32([1, 2])})
    model.producer_name, model.doc_string, model.domain, model.model_version = "p", "dóc", "d", 7
    model.graph.doc_string = "layer"
    onnx.helper.set_model_props(model, {"character": "a\n字", "": "empty"})
    return model.SerializeToString()


def public_names(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_options_and_enums_have_the_real_names_and_values():
    for name in ours.__all__:
        real = getattr(onnxruntime, name)
        if isinstance(own := getattr(ours, name), enum.EnumMeta):
            assert own.__members__ == {key: int(value) for key, value in real.__members__.items()}
    for kind in ("SessionOptions", "RunOptions"):
        own, real = getattr(ours, kind)(), getattr(onnxruntime, kind)()
        for name in public_names(real):
            if not callable(value := getattr(real, name)):
                assert getattr(own, name) == (value if isinstance(value, str) else int(value))
    assert public_names(onnxruntime.IOBinding) <= public_names(ours.IOBinding)
    assert all(issubclass(getattr(errors, name), tw.Error) for name in errors.__all__)
    assert set(errors.__all__) <= public_names(real_errors)


def test_a_model_is_described_as_onnx_runtime_describes_it():
    def description(session):
        values = [
            session.get_inputs(),
            session.get_outputs(),
            session.get_overridable_initializers(),
        ]
        meta = session.get_modelmeta()
        return (
            [[(value.name, value.type, value.shape) for value in some] for some in values],
            {name: getattr(meta, name) for name in public_names(onnxruntime.ModelMetadata)},
            session.get_providers(),
            session.get_provider_options(),
        )

    anonymous = make_model("(int64[?,2] i, bool c) => (int64[?,2] y) { y = Where(c, i, i) }")
    for model in (layer(), anonymous.SerializeToString()):
        real = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        session = tw.InferenceSession(model)
        assert description(session) == description(real)
        assert description(pickle.loads(pickle.dumps(session))) == description(real)


@both_engines
def test_ways_to_run(ort):
    session = ort.InferenceSession(layer())
    (y,) = session.run(["y"], {"x": X.tolist(), "b": f32([5, 5])})
    np.testing.assert_allclose(y, X @ W + 5, atol=1e-6)
    value = ort.OrtValue.ortvalue_from_numpy(X)
    np.testing.assert_array_equal(session.run(None, {"x": value}, ort.RunOptions())[1], -X)
    (z,) = session.run_with_ort_values(["z"], {"x": value})
    assert (z.shape(), z.data_type(), z.element_type(), z.device_name()) == (
        [4, 3],
        "tensor(float)",
        1,
        "cpu",
    )
    assert value.data_ptr() == X.ctypes.data
    np.testing.assert_array_equal(np.from_dlpack(z), -X)


def test_a_run_in_the_background_calls_back():
    session, calls = tw.InferenceSession(layer()), queue.Queue()
    session.run_async(["z"], {"x": X}, lambda *call: calls.put(call), "mine")
    (z,), *rest = calls.get(timeout=60)
    assert (z.tolist(), rest) == ((-X).tolist(), ["mine", ""])
    session.run_async(["z"], {}, lambda *call: calls.put(call), None)
    assert "'x' is missing" in calls.get(timeout=60)[2]


@both_engines
def test_bound_arrays_are_read_and_written_where_they_are(ort):
    session = ort.InferenceSession(layer())
    binding, x, z = session.io_binding(), X.copy(), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("z", "cpu", 0, onnx.TensorProto.FLOAT, z.shape, z.ctypes.data)
    binding.bind_output("y")
    x *= 2
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(z, -2 * X)
    assert [value.shape() for value in binding.get_outputs()] == [[4, 3], [4, 2]]
    np.testing.assert_allclose(binding.copy_outputs_to_cpu()[1], 2 * X @ W + [1, 2], atol=1e-5)


def test_a_state_may_be_bound_to_an_input_and_to_an_output():
    model = make_model("(float[3,3] s) => (float[3,3] next) { next = Transpose(s) }")
    session = tw.InferenceSession(model)
    state = ours.OrtValue.ortvalue_from_shape_and_type([3, 3], np.float32)
    state.update_inplace(X[:3])
    binding = session.io_binding()
    binding.bind_ortvalue_input("s", state)
    binding.bind_ortvalue_output("next", state)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(state.numpy(), X[:3].T)


@both_engines
def test_failures_have_the_real_types(ort, tmp_path):
    kinds = errors if ort is ours else real_errors
    session = ort.InferenceSession(layer())
    unknown = make_model("(float[1] x) => (float[1] y) { y = Unheard(x) }").SerializeToString()
    stopped = ort.RunOptions()
    stopped.terminate = True
    for kind, call in [
        (kinds.NoSuchFile, lambda: ort.InferenceSession(tmp_path / "absent.onnx")),
        (kinds.InvalidProtobuf, lambda: ort.InferenceSession(b"not a model")),
        (kinds.InvalidGraph, lambda: ort.InferenceSession(unknown)),
        (ValueError, lambda: session.run(None, {})),
        (kinds.InvalidArgument, lambda: session.run(None, {"x": X.astype(np.float64)})),
        (kinds.InvalidArgument, lambda: session.run(None, {"x": X.T})),
        (kinds.InvalidArgument, lambda: session.run(None, {"x": X, "other": X})),
        (kinds.InvalidArgument, lambda: session.run(["w"], {"x": X})),
        (kinds.Fail, lambda: session.run(None, {"x": X}, stopped)),
        (RuntimeError, lambda: session.io_binding().bind_cpu_input("other", X)),
        (RuntimeError, lambda: ort.SessionOptions().get_session_config_entry("absent")),
    ]:
        with pytest.raises(kind) as raised:
            call()
        assert isinstance(raised.value, tw.Error) == (ort is ours)


def test_another_thread_terminates_a_run():
    graph = """(int64 n, float x) => (float y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float v) => (bool d, float w) {
            d = Identity(c)
            w = Cos(v)
        }>
    }"""
    session, options = tw.InferenceSession(make_model(graph)), ours.RunOptions()
    threading.Timer(0.05, lambda: setattr(options, "terminate", True)).start()
    with pytest.raises(errors.Fail, match="terminate"):
        session.run(None, {"n": np.int64(2**62), "x": f32(1)}, options)
    options.terminate = False
    assert session.run(None, {"n": np.int64(0), "x": f32(1)}, options) == [1]


@both_engines
def test_a_profile_lists_runs_and_nodes(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "layer")
    session = ort.InferenceSession(layer(), options)
    for feed in ({"x": X}, {"x": X, "b": f32([0, 0])}):
        session.run(None, feed)
    path = Path(session.end_profiling())
    assert path.parent == tmp_path and path.name.startswith("layer_")
    events = json.loads(path.read_text())
    assert sum(event["name"] == "model_run" for event in events) == 2
    nodes = [event for event in events if event["cat"] == "Node"]
    assert sum(event["args"]["op_name"] == "Neg" for event in nodes) == 2
    assert all(event["dur"] >= 0 and event["name"].endswith("_kernel_time") for event in nodes)


@both_engines
def test_options_that_change_the_model(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 4)
    weights = ort.OrtValue.ortvalue_from_numpy(2 * W)
    options.add_initializer("w", weights)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    session = ort.InferenceSession(layer(), options)
    if ort is ours:
        session = pickle.loads(pickle.dumps(session))
    assert session.get_inputs()[0].shape == [4, 3]
    np.testing.assert_allclose(session.run(["y"], {"x": X})[0], 2 * X @ W + [1, 2], atol=1e-5)
    with pytest.raises(Exception, match=r"\b4\b"):
        session.run(None, {"x": X[:2]})


def test_external_data_from_memory_or_from_a_folder(tmp_path):
    path = tmp_path / "model.onnx"
    external = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(onnx.load_from_string(layer()), path, **external)
    data = (tmp_path / "weights").read_bytes()
    in_memory, in_folder = ours.SessionOptions(), ours.SessionOptions()
    in_memory.add_external_initializers_from_files_in_memory(["weights"], [data], [len(data)])
    key = "session.model_external_initializers_file_folder_path"
    in_folder.add_session_config_entry(key, str(tmp_path))
    for options in (in_memory, in_folder):
        (y,) = tw.InferenceSession(path.read_bytes(), options).run(["y"], {"x": X})
        np.testing.assert_allclose(y, X @ W + [1, 2], atol=1e-6)


def test_options_without_their_effect_warn(tmp_path):
    options = ours.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    with pytest.warns(UserWarning, match="holds the model unchanged"):
        tw.InferenceSession(layer(), options)
    assert (tmp_path / "optimised.onnx").read_bytes() == layer()
    options.optimized_model_filepath = str(tmp_path / "optimised.ort")
    with pytest.warns(UserWarning, match="is not written"):
        tw.InferenceSession(layer(), options)
    assert [path.name for path in tmp_path.iterdir()] == ["optimised.onnx"]
    with pytest.warns(UserWarning, match="set_denormal_as_zero has no effect") as caught:
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="CUDAExecutionProvider is not available"):
        tw.InferenceSession(layer(), providers=[("CUDAExecutionProvider", {})])


def test_an_input_whose_rank_the_file_omits_takes_any():
    model = make_model("(float[1] x) => (float[1] y) { y = Softmax(x) }")
    for value in (model.graph.input[0], model.graph.output[0]):
        value.type.tensor_type.ClearField("shape")
    session = tw.InferenceSession(model)
    assert session.get_inputs()[0].shape == []
    for x in (normal(5), normal(2, 3), normal(4, 7)):
        want = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
        np.testing.assert_allclose(session.run(None, {"x": x})[0], want, atol=1e-6)
