"""Ctrl-C stops long work, and a process that is killed leaves no files for good."""

import contextlib
import resource
import signal
import subprocess

import numpy as np
import onnx
import pytest
from gguf_models import Model
from models import f32, from_nodes, i64, normal

import tilewright as tw


@contextlib.contextmanager
def interrupted():
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def test_a_loop_stops_and_the_model_runs_again():
    nodes = """y = Loop(n, "", x) <body = b (int64 i, bool c, float a) => (bool d, float s) {
        s = Add(a, x) d = Identity(c) }>"""
    feeds = {"x": f32(1), "n": i64(3)}
    model = tw.compile(from_nodes(nodes, feeds))
    with interrupted():
        model.run(feeds | {"n": i64(2**62)})
    assert model.run(feeds)["y"] == 4


def test_a_long_prompt_stops_and_the_text_goes_on(tmp_path):
    lm = tw.LanguageModel(Model(layers=4).write(tmp_path / "m.gguf"), context=200_000)
    tokens = list(range(200)) * 1000
    session = lm.session()
    with interrupted():
        session.feed(tokens)
    fed = session.tokens
    assert fed == tokens[: len(fed)] != tokens
    np.testing.assert_array_equal(session.feed([7]), lm.session().feed([*fed, 7]))
    with interrupted():
        lm.generate("ab" * 50_000)


def test_a_process_that_dies_while_it_writes_leaves_nothing(program, tmp_path, monkeypatch):
    source = from_nodes("y = MatMul(x, w)", {"x": normal(1, 1024)}, {"w": normal(1024, 1024)})
    onnx.save(source, tmp_path / "m.onnx")
    for variable in ("TILEWRIGHT_CACHE", "TMPDIR"):
        (tmp_path / variable).mkdir()
        monkeypatch.setenv(variable, str(tmp_path / variable))

    def run(*arguments, most_bytes=None):
        """The system kills it at the write that goes past the limit."""

        def limit():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

        command = [program, *arguments]
        done = subprocess.run(command, cwd=tmp_path, preexec_fn=most_bytes and limit, check=False)
        assert done.returncode == (-signal.SIGXFSZ if most_bytes else 0)

    run("bench", "m.onnx", most_bytes=2**20)
    run("export", "m.onnx", "-o", "out", most_bytes=100)
    assert list((tmp_path / "TMPDIR").iterdir()), "the linker was not at work"
    run("export", "m.onnx", "-o", "out", most_bytes=2**20)
    run("export", "m.onnx", "-o", "out")
    run("bench", "m.onnx", "--seconds", "0")
    assert not list((tmp_path / "TMPDIR").iterdir())
    assert len([x for x in (tmp_path / "TILEWRIGHT_CACHE").iterdir() if x.is_file()]) == 1
    assert len(list((tmp_path / "out").iterdir())) == 7
    assert np.isfinite(tw.load(tmp_path / "out").run({"x": normal(1, 1024)})["y"]).all()
