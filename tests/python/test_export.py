"""Exports, as Python and the command write and run them."""

import json
import platform
import shutil

import numpy as np
import onnx
import pytest
from models import assert_close, make_model, normal, one_node, reference

import tilewright as tw

SOURCE = make_model(
    """(float[n,3,h,w] x) => (float[n,8,?,?] y, int64[1,?] found) {
        c = Conv(x, weights)
        y = Relu(c)
        flat = Reshape(x, all)
        found = NonZero(flat)
    }""",
    {"weights": normal(8, 3, 3, 3), "all": [-1]},
)
KERNEL = """
@T.prim_func
def scale(a: T.handle, B: T.Buffer((4,), "float32"), repeats: T.int32, out: T.handle):
    n = T.int64()
    A = T.match_buffer(a, (n + 1, 4), "float32")
    Out = T.match_buffer(out, (n * repeats, 4), "float32")
    for i, j in T.grid(n * repeats, 4):
        Out[i, j] = A[i // repeats + 1, j] * B[j]
"""
X = normal(2, 3, 9, 7)
FOREIGN = "x86-64-v3" if platform.machine() == "aarch64" else "aarch64"


@pytest.fixture(scope="module")
def model():
    return tw.compile(SOURCE)


@pytest.fixture(scope="module")
def original(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    model.export(folder, name="net")
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "net")


@pytest.mark.parametrize("threads", [1, 3])
def test_an_export_gives_the_same_bits_at_every_size(model, folder, threads):
    loaded = tw.load(folder, threads=threads)
    assert (loaded.inputs, loaded.outputs) == (model.inputs, model.outputs)
    for shape in [(1, 3, 3, 3), (0, 3, 5, 5), (3, 3, 70, 61)]:
        feeds = {"x": np.maximum(normal(*shape), 0)}
        np.testing.assert_equal(loaded.run(feeds), model.run(feeds))
    assert_close(loaded.run({"x": X})["y"], reference(SOURCE, {"x": X})[0])


def test_a_loaded_export_checks_its_arguments_and_fills_out(model, folder):
    loaded = tw.load(folder)
    with pytest.raises(tw.Error, match=r"must have shape \(n, 3, h, w\), but has shape \(2, 2,"):
        loaded.run({"x": X[:, :2]})
    with pytest.raises(tw.Error, match=r"output 'y' is float32 of shape \(2, 8, 7, 5\), but"):
        loaded.run({"x": X}, out={"y": np.zeros((2, 8, 7, 4), np.float32)})
    out = np.zeros((2, 8, 7, 5), np.float32)
    loaded.run({"x": X}, out={"y": out})
    np.testing.assert_array_equal(out, model.run({"x": X})["y"])


def test_every_cast_links_without_a_compilers_own_library(tmp_path):
    types = {"float16": 10, "float32": 1, "float64": 11, "int8": 3, "int64": 7, "uint64": 13}
    feeds = {name: np.arange(1, 38).astype(name) for name in types}
    nodes = [f"{a}_{b} = Cast<to = {types[b]}>({a})" for a in types for b in types]
    for name in ["float16", "float64"]:
        nodes += [f"{name}_{op} = {op}({name})" for op in ["Sqrt", "Floor", "Round", "Exp"]]
        nodes += [f"{name}_mod = Mod<fmod = 1>({name}, {name}_Sqrt)"]
        nodes += [f"{name}_dot = MatMul({name}, {name})"]
    model = tw.compile(one_node("\n".join(nodes), [feeds]))
    for target in ["x86-64-v3", "aarch64", "cpu"]:
        model.export(tmp_path, target=target)
    np.testing.assert_equal(tw.load(tmp_path).run(feeds), model.run(feeds))


def test_a_kernel_keeps_its_constants_as_they_were(tmp_path):
    a, b = normal(6, 4), normal(4)
    want = np.repeat(a[1:], 3, axis=0) * b
    kernel = tw.compile(tw.parse(KERNEL), constants={"B": b})
    b[:] = 0
    kernel.export(tmp_path)
    loaded = tw.load(tmp_path)
    out = np.zeros((15, 4), np.float32)
    loaded(a, 3, out)
    np.testing.assert_array_equal(out, want)
    with pytest.raises(tw.Error, match="the output 'Out' overlaps 'A'"):
        loaded(out[:6], 3, out)


def test_the_command_exports_and_runs(tilewright, tmp_path):
    onnx.save(SOURCE, tmp_path / "my-net.v2.onnx")
    np.save(tmp_path / "x.npy", X)
    tilewright("export my-net.v2.onnx -o out")
    assert (tmp_path / "out" / "libtw_my_net_v2.a").exists()
    assert tilewright("run out x.npy") == tilewright("run my-net.v2.onnx x.npy")
    assert "median" in tilewright("bench out --shape x=1,3,8,8 --seconds 0")
    assert "already an export" in tilewright("export out -o again", 1)

    (tmp_path / "k.py").write_text(KERNEL)
    np.savez(tmp_path / "k.npz", A=normal(3, 4), B=normal(4))
    tilewright("export k.py -o kernel")
    assert tilewright("run kernel k.npz repeats=2") == tilewright("run k.py k.npz repeats=2")


def test_exporting_again_changes_new_loads_alone(folder):
    before = tw.load(folder)
    tw.compile(make_model("(float[n] x) => (float[n] y) { y = Neg(x) }")).export(folder, name="net")
    assert tw.load(folder).run({"x": np.float32([2])})["y"] == -2
    assert_close(before.run({"x": X})["y"], reference(SOURCE, {"x": X})[0])


def test_the_same_model_gives_the_same_files(model, original, tmp_path):
    model.export(tmp_path, name="net")
    for file in original.iterdir():
        assert file.read_bytes() == (tmp_path / file.name).read_bytes(), file.name


def test_a_users_files_are_not_overwritten(model, tmp_path):
    (tmp_path / "main.c").write_text("precious")
    with pytest.raises(tw.Error, match=r"'main\.c' would be overwritten"):
        model.export(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "../x"}, "cannot be part of a name in C. Try 'x'"),
        ({"name": 3}, "a string as the name"),
        ({"target": "sparc"}, "unknown target 'sparc'"),
        ({"target": ["x86-64-v3", "aarch64"]}, "once for each architecture"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(model, tmp_path, options, message):
    with pytest.raises(tw.Error, match=message):
        model.export(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_model_that_compiles_as_it_runs_is_refused(tmp_path):
    source = make_model("(float[a,b] x, int64[1] axes) => (float[] y) { y = Unsqueeze(x, axes) }")
    with pytest.raises(tw.Error, match=r"cannot be exported.*'axes'"):
        tw.compile(source).export(tmp_path)


@pytest.mark.parametrize("name", ["export.json", "libtw_net.so", "tw_net.weights"])
def test_a_truncated_or_missing_file_is_named(folder, name):
    content = (folder / name).read_bytes()
    for length in [0, 10, len(content) // 2, len(content) - 2]:
        (folder / name).write_bytes(content[:length])
        with pytest.raises(tw.Error, match=name):
            tw.load(folder)
    (folder / name).unlink()
    with pytest.raises(tw.Error, match=f"{name}.*No such file"):
        tw.load(folder)


def test_a_later_format_is_refused(folder):
    manifest = json.loads((folder / "export.json").read_text())
    (folder / "export.json").write_text(json.dumps(manifest | {"format": 2}))
    with pytest.raises(tw.Error, match=r"its format is 2, and this version .* reads format 1"):
        tw.load(folder)


def test_source_for_a_gpu_is_refused(tmp_path):
    source = make_model("(float[2] x) => (float[2] y) { y = Neg(x) }")
    tw.compile(source).export(tmp_path, target="wgsl")
    with pytest.raises(tw.Error, match="holds GPU source"):
        tw.load(tmp_path)


def test_another_architecture_is_refused(model, tmp_path):
    model.export(tmp_path, target=FOREIGN)
    with pytest.raises(tw.Error, match="cannot run on this"):
        tw.load(tmp_path)
