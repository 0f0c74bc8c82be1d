"""Exports for browsers in Chromium, whose WebGPU runs on SwiftShader, if Selenium is installed."""

import importlib
import os
from collections import Counter
from pathlib import Path

import javascript
import numpy as np
import pytest
from gguf_models import of_family, relative_error
from models import assert_close, make_model, normal, reference
from test_conformance import cases, judge
from test_gpu_models import CONTROL, VISION
from test_gpu_products import attention
from web_cases import CASES, assert_case_holds

import tilewright as tw

pytest.importorskip("selenium", reason="needs selenium")
pytestmark = pytest.mark.programs("chromium", "chromedriver")


@pytest.fixture(scope="module")
def chromium():
    with javascript.chromium() as engine:
        yield engine


@pytest.mark.parametrize("name", CASES)
def test_numbers_agree_with_the_cpu(chromium, name):
    assert_case_holds(chromium, "wgsl", CASES[name])


@pytest.mark.parametrize("target", ["wgsl", "wasm"])
def test_padded_convolutions_on_open_sizes(chromium, target):
    with chromium.load(VISION, target) as run:
        for shape in [(1, 3, 5, 9), (2, 3, 22, 17), (1, 3, 8, 8)]:
            feeds = {"image": normal(*shape)}
            assert_close(run(feeds)["scores"], reference(VISION, feeds)[0], 2e-5)


def test_fused_attention(chromium):
    model = attention("float", 2, "length", 32)
    feeds = {x: normal(1, 2, 50, 32, seed=ord(x)) for x in "qkv"}
    with chromium.load(model, "wgsl") as run:
        assert_close(run(feeds)["y"], reference(model, feeds)[0], 2e-5)


# Quantised weights round their inputs to bytes, and the codes that move add up over a long text.
@pytest.mark.parametrize(
    ("family", "weights", "context", "tolerance"),
    [("smollm3", "Q8_0", 16, 0.02), ("lfm2", "F16", 250, 1e-3), ("qwen35", "F16", 40, 1e-3)],
)
def test_a_language_model_keeps_its_text_on_the_device(
    family, weights, context, tolerance, tmp_path
):
    path = of_family(family, (weights,)).write(tmp_path / "lm.gguf")
    lm = tw.LanguageModel(path, context=context)
    lm.export(tmp_path / "out", target="wgsl", name="lm")
    tokens = np.random.default_rng(0).integers(5, 200, context).tolist()
    pieces = [tokens[:3], tokens[3:4], tokens[4:-1], tokens[-1:]]
    script = """
        const lm = await (await import("/out/tw_lm.mjs")).load();
        const feed = (tokens) => lm.feed(tokens).then((logits) => [...logits], (e) => e.message);
        const results = await Promise.all([...arguments[0], [1], [-1], "text"].map(feed));
        const { length } = lm;
        await lm.clear();
        return [length, await feed(Int32Array.from(arguments[0][0])), ...results];"""
    with (
        javascript.site(tmp_path) as address,
        javascript.open_chromium(*javascript.SWIFTSHADER) as browser,
    ):
        browser.set_script_timeout(110)
        browser.get(address)
        length, again, *results, full, unknown, text = browser.execute_script(script, pieces)
    session = lm.session()
    for piece, got in zip(pieces, results, strict=True):
        assert relative_error(np.array(got), session.feed(piece)) < tolerance
    assert (length, again) == (context, results[0])
    assert f"the context holds {context}" in full
    assert "there is no token -1" in unknown
    assert "must be an array" in text


def test_control_flow_and_a_failed_check(chromium):
    with chromium.load(CONTROL, "wgsl") as run:
        with pytest.raises(javascript.ScriptError, match=r"Gather.*\b9\b"):
            run({"ids": np.array([1, 9]), "count": np.array(1)})
        for ids, count in [([3], 1), ([8, -2, 0, 1, 4], 7)]:
            feeds = {"ids": np.array(ids), "count": np.array(count)}
            for got, want in zip(run(feeds).values(), reference(CONTROL, feeds), strict=True):
                assert_close(got, want)


def test_a_loop_stacks_parts_that_are_no_whole_words(chromium):
    model = make_model(
        """(int8[3] x, int64 count) => (int8 last, int8 all) {
            last, all = Loop<body = step (int64 i, bool go, int8[3] old)
                                    => (bool more, int8[3] new, int8[3] part) {
                more = Identity(go)  new = Add(old, x)  part = Neg(new)
            }>(count, "", x) }"""
    )
    with chromium.load(model, "wgsl") as run:
        stacked = run({"x": np.int8([1, 2, 3]), "count": np.array(6)})["all"]
    np.testing.assert_array_equal(stacked, -np.outer(range(2, 8), [1, 2, 3]))


def test_weights_past_the_default_limit_of_a_binding(chromium):
    rows = (128 << 20) // 3000 + 99
    table = np.arange(rows * 750, dtype=np.int32).reshape(rows, 750)
    model = make_model("(int64[n] ids) => (int32 y) { y = Gather(table, ids) }", {"table": table})
    ids = np.array([0, rows - 100, rows - 99, rows - 1])
    with chromium.load(model, "wgsl") as run:
        np.testing.assert_array_equal(run({"ids": ids})["y"], table[ids])


@pytest.mark.parametrize(
    ("flags", "engine"), [(javascript.SWIFTSHADER, "WebGPU"), (["--disable-gpu"], "WebAssembly")]
)
def test_the_example_page_labels_a_picture(flags, engine, tmp_path, monkeypatch):
    image = pytest.importorskip("PIL.Image")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    colours = make_model(
        """(float[n,3,224,224] image) => (float y) {
            mean = GlobalAveragePool(image)  flat = Flatten(mean)  y = Softmax(flat) }"""
    )
    example = importlib.import_module("label_in_browser")
    example.write_site(tmp_path, colours.SerializeToString(), ["red", "<green>", "blue"])
    image.new("RGB", (300, 200), (0, 255, 0)).save(tmp_path / "green.png")
    with javascript.site(tmp_path) as address, javascript.open_chromium(*flags) as browser:
        browser.implicitly_wait(60)
        browser.get(address)
        browser.find_element("css selector", "input:enabled").send_keys(str(tmp_path / "green.png"))
        assert browser.find_element("css selector", "li").text == "<green>: 97.6%"
        assert browser.find_element("id", "status").text.endswith(f"with {engine}.")


@pytest.mark.parametrize("target", ["wgsl", "wasm"])
def test_onnx_cases(chromium, target):
    """Every eighth, unless TILEWRIGHT_CASE_STEP says otherwise."""
    names = sorted(cases())[:: int(os.environ.get("TILEWRIGHT_CASE_STEP", "8"))]

    def run_there(model, feeds):
        with chromium.load(model, target, threads=1) as run:
            return run(feeds)

    def outcome_of(name):
        try:
            return judge(name, run_there)
        except javascript.ScriptError as error:
            # An export cannot compile again when a guess of a rank turns out wrong.
            return (
                "refused" if "this code is for the other one" in str(error) else f"wrong: {error}"
            )

    outcomes = {name: outcome_of(name) for name in names}
    print(Counter(outcome.split(":")[0] for outcome in outcomes.values()))
    assert not (wrong := [f"{name} is {x}" for name, x in outcomes.items() if x[:5] == "wrong"]), (
        "\n".join(wrong)
    )
    assert list(outcomes.values()).count("passed") > 0.7 * len(names)
