"""`check`, `show` and `bench` take every kind of source, and say what the command says."""

import json

import numpy as np
import onnx
import pytest
from gguf_models import Model
from models import make_model, normal

import tilewright as tw

KERNEL = """
@T.prim_func
def main(a: T.handle, gain: T.float32, b: T.handle):
    n = T.int64()
    A = T.match_buffer(a, (n,), "float32")
    B = T.match_buffer(b, (n,), "float32")
    for i in range(n):
        B[i] = A[i] * gain
"""
OPEN = {"m.onnx": tw.compile, "k.py": tw.compile, "lm.gguf": tw.LanguageModel}
INPUTS = {"m.onnx": {"x": normal(3, 64)}, "k.py": {"n": 100, "gain": 0.5}, "lm.gguf": None}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = "(float[n,64] x) => (float[n,8] y) { y = MatMul(x, w) }"
    onnx.save(make_model(graph, {"w": normal(64, 8)}), "m.onnx")
    (tmp_path / "k.py").write_text(KERNEL)
    Model(layers=0).write(tmp_path / "lm.gguf")


@pytest.mark.parametrize("name", OPEN)
def test_a_file_and_its_compiled_form_read_as_on_the_command_line(name, tilewright):
    for source in (name, OPEN[name](name)):
        assert str(tw.check(source)) == tilewright(f"check {name}")
        assert tw.show(source, "plan") == tilewright(f"show {name} --stage plan")


@pytest.mark.parametrize("name", OPEN)
def test_every_kind_has_a_profile(name):
    timings = tw.bench(name, INPUTS[name], seconds=0, profile=True)
    assert list(timings) == (["prompt", "generation"] if name == "lm.gguf" else ["run"])
    for timing in timings.values():
        assert timing.runs > 0 and 0 < timing.fastest_seconds <= timing.seconds
        assert timing.kernels


def test_a_profile_counts_the_arithmetic_and_a_trace_is_json(tmp_path):
    timings = tw.bench("m.onnx", shapes={"x": (3, 64)}, seconds=0, profile=True, trace="t.json")
    assert sum(kernel.flops for kernel in timings["run"].kernels) == 2 * 3 * 64 * 8
    assert json.loads((tmp_path / "t.json").read_text())


def test_a_report_lists_the_arrays_and_every_blocker():
    report = tw.check("m.onnx")
    assert report.inputs == [("x", "float32", ["n", 64])] and not report.blockers
    assert report.outputs == [("y", "float32", ["n", 8])]
    model = make_model("(float[2] x) => (float[2] y, float[2] z) { y = Foo(x) z = Bar(x) }")
    blockers = tw.check(model).blockers
    assert len(blockers) == 2 and "Foo" in "".join(blockers) and "Bar" in "".join(blockers)


def test_an_export_is_checked_and_timed_but_has_no_stages():
    tw.compile("m.onnx").export("out")
    assert tw.check("out").inputs == tw.check("m.onnx").inputs
    assert tw.bench("out", INPUTS["m.onnx"], seconds=0)["run"].runs > 0
    with pytest.raises(tw.Error, match="export"):
        tw.show("out")
    with pytest.raises(tw.Error, match="takes no target"):
        tw.bench("out", target="x86-64-v3")


def test_every_face_tells_a_files_kind_alike(tmp_path, tilewright):
    (tmp_path / "k.py").rename("K.PY")
    a, b = normal(5), np.zeros(5, np.float32)
    tw.compile("K.PY")(a, 2, b)
    np.testing.assert_array_equal(b, 2 * a)
    assert "gain" in tilewright("check K.PY")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tw.check("m.onnx", thread=2), "unknown option 'thread'"),
        (lambda: tw.show("m.onnx", "tiles"), "tiles"),
        (lambda: tw.show(tw.compile("m.onnx"), threads=1), "compiled already"),
        (lambda: tw.bench("m.onnx", [normal(3, 64)]), "must be a dict"),
        (lambda: tw.compile("lm.gguf"), "Open it with LanguageModel"),
        (lambda: tw.compile(KERNEL), "text with parse"),
        (lambda: tw.bench("k.py", {"gain": np.ones((), np.float32)}), "must be a number"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(tw.Error, match=message):
        call()


@pytest.mark.parametrize("ending", ["\0x", "\ud800"])
def test_a_path_that_no_file_can_have_is_not_cut_short(ending, tmp_path):
    for call in [
        lambda: tw.compile("m.onnx" + ending),
        lambda: tw.check("m.onnx" + ending),
        lambda: tw.parse(tmp_path / ("k.py" + ending)),
        lambda: tw.LanguageModel("lm.gguf" + ending),
        lambda: tw.bench("k.py", INPUTS["k.py"], seconds=0, trace="t" + ending),
    ]:
        with pytest.raises(tw.Error, match="valid path"):
            call()


def test_the_command_takes_a_language_models_context(tilewright):
    assert tilewright("check lm.gguf --context 7") == str(tw.check("lm.gguf", context=7))
    assert tilewright("check lm.gguf --context 7") != tilewright("check lm.gguf")
