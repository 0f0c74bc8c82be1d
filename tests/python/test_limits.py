"""The limits of docs/production.md, and where external data may lie."""

import os

import numpy as np
import onnx
import pytest
from models import make_model, normal
from onnx import helper

import tilewright as tw

OPSETS = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]


def negation(shape):
    return make_model(f"(float[{','.join(map(str, shape))}] x) => (float[] y) {{ y = Neg(x) }}")


def test_rank():
    x = normal(*[1] * 31, 2)
    np.testing.assert_array_equal(tw.compile(negation(x.shape)).run({"x": x})["y"], -x)
    with pytest.raises(tw.Error, match="33 dimensions, and the limit is 32"):
        tw.compile(negation([1] * 33))


@pytest.mark.parametrize("shape", [[2**50], [2**32, 2**32], [2**62] * 3])
def test_tensor_size(shape):
    with pytest.raises(tw.Error, match=r"too large|cannot have an extent"):
        tw.compile(negation(shape))


def field(number, content):
    """Protobuf's own writer refuses deep nesting."""
    size, length = len(content), b""
    while size >= 128:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def test_nesting_of_graphs():
    graph = b""
    for _ in range(5000):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    with pytest.raises(tw.Error, match="nested more than 64 deep"):
        tw.compile(field(7, graph))


def with_functions(depth, calls):
    """Each function calls the next one `calls` times."""
    model = make_model("(float[2] x) => (float[2] y) { y = local.f0(x) }")
    model.opset_import.append(OPSETS[1])
    for level in range(depth):
        op, domain = (f"f{level + 1}", "local") if level + 1 < depth else ("Neg", "")
        nodes = [
            helper.make_node(op, [f"v{i}"], [f"v{i + 1}"], domain=domain) for i in range(calls)
        ]
        model.functions.append(
            helper.make_function("local", f"f{level}", ["v0"], [f"v{calls}"], nodes, OPSETS)
        )
    return model


def test_nesting_of_functions():
    assert tw.compile(with_functions(100, 1)).run({"x": np.float32([1, 2])})["y"][1] == -2
    with pytest.raises(tw.Error, match="nested more than 100 deep"):
        tw.compile(with_functions(101, 1))


def test_node_count():
    # The message names no node, since none has been compiled.
    with pytest.raises(tw.Error, match=r"^the model expands to more than 1000000 nodes"):
        tw.compile(with_functions(80, 2))


def external(name, shape, location, offset=0):
    tensor = onnx.TensorProto(name=name, data_type=onnx.TensorProto.FLOAT, dims=shape)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


@pytest.mark.skipif(
    os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 8 << 30,
    reason="needs 8 GB of memory",
)
def test_a_model_over_two_gigabytes(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "0")
    rows = 2**19 + 100
    data = np.memmap(tmp_path / "data", np.float32, "w+", shape=(rows + 1, 1024))
    data[-2:] = normal(2, 1024)
    source = make_model("(int64[n] i) => (float[n,1024] y) { r = Gather(table, i) y = Add(r, b) }")
    source.graph.initializer.append(external("table", [rows, 1024], "data"))
    source.graph.initializer.append(external("b", [1024], "data", rows * 4096))
    (tmp_path / "model.onnx").write_bytes(source.SerializeToString())
    y = tw.compile(tmp_path / "model.onnx").run({"i": np.array([0, rows - 1])})["y"]
    np.testing.assert_array_equal(y, data[[0, -2]] + data[-1])


@pytest.fixture
def snapshot(tmp_path):
    """A Hugging Face cache's layout: a folder of links to files named by their digests."""
    source = make_model("(float[4] x) => (float[4] y) { y = Add(x, w) }")
    source.graph.initializer.append(external("w", [4], "model.onnx_data"))
    folder = tmp_path / "snapshots" / "main" / "onnx"
    folder.mkdir(parents=True)
    (tmp_path / "blobs").mkdir()
    for name, content in [("onnx", source.SerializeToString()), ("onnx_data", normal(4).tobytes())]:
        (tmp_path / "blobs" / name).write_bytes(content)
        (folder / f"model.{name}").symlink_to(f"../../../blobs/{name}")
    return folder


def test_the_links_of_a_hugging_face_cache_are_followed(snapshot):
    y = tw.compile(snapshot / "model.onnx").run({"x": normal(4)})["y"]
    np.testing.assert_array_equal(y, 2 * normal(4))


def test_a_link_cannot_lead_elsewhere(snapshot, tmp_path):
    (tmp_path / "private").write_bytes(bytes(16))
    (snapshot / "model.onnx_data").unlink()
    (snapshot / "model.onnx_data").symlink_to(tmp_path / "private")
    with pytest.raises(tw.Error, match="outside the model's folder"):
        tw.compile(snapshot / "model.onnx")
