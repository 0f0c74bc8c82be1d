"""LoRA, against NumPy on the merged weights."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from adapters import Adapter
from gguf_models import FLOAT_ERROR, Model, of_family, one_by_one, relative_error
from servers import serving

import tilewright as tw

ALL = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapters")
    model = Model(formats=("F16",), hidden=100)
    adapters = {"wide": Adapter(model, 20, ALL), "narrow": Adapter(model, 3, ["attn_q", "attn_v"])}
    paths = {
        "wide": adapters["wide"].write_folder(folder / "wide"),
        "narrow": adapters["narrow"].write_gguf(folder / "narrow.gguf"),
    }
    return model.write(folder / "base.gguf"), paths, adapters


def test_each_call_picks_its_adapter(files):
    base, paths, adapters = files
    lm = tw.LanguageModel(base, lora=paths)
    tokens = adapters["wide"].model.text(70)
    plain = one_by_one(tw.LanguageModel(base), tokens)
    assert np.array_equal(one_by_one(lm, tokens), plain)
    for name, adapter in adapters.items():
        logits = one_by_one(lm, tokens, lora=name)
        assert relative_error(logits, adapter.merged().logits(tokens)) < FLOAT_ERROR
        assert relative_error(logits, plain) > 0.05
        alone = pickle.loads(pickle.dumps(tw.LanguageModel(base, lora=paths[name])))
        assert np.array_equal(alone.session().feed(tokens), logits[-1])
        assert np.array_equal(alone.session(lora=False).feed(tokens), plain[-1])


def test_calls_with_different_adapters_run_together(files):
    names = [None, "wide", "narrow"] * 3

    def run(lm, name):
        return lm.generate("the same start " * 5, max_tokens=30, lora=name)

    expected = [run(tw.LanguageModel(files[0], lora=files[1]), name) for name in names]
    assert len(set(expected)) == 3
    lm = tw.LanguageModel(files[0], lora=files[1])
    with ThreadPoolExecutor(len(names)) as pool:
        assert list(pool.map(lambda name: run(lm, name), names)) == expected


def test_a_fused_layer_takes_adapters_for_its_parts(tmp_path, load_model):
    model = of_family("phi3")
    adapter = Adapter(model, 4, ["attn_k", "ffn_down"])
    logits = (
        load_model(model, lora=adapter.write_gguf(tmp_path / "a.gguf")).session().feed([5, 6, 7])
    )
    assert relative_error(logits, adapter.merged().logits([5, 6, 7])[-1]) < FLOAT_ERROR


def test_the_server_takes_an_adapter_as_a_model(files, program, tilewright):
    base, paths, _ = files
    lm = tw.LanguageModel(base, lora=paths)
    with serving(
        program, base, *(f"--lora={name}={path}" for name, path in paths.items())
    ) as server:
        listed = json.loads(server.call("/v1/models")[1])["data"]
        assert [each["id"] for each in listed] == ["base", "narrow", "wide"]
        request = {"prompt": "Hi", "temperature": 0}
        for name in ("base", "narrow", "wide"):
            answer = json.loads(server.call("/v1/completions", request | {"model": name})[1])
            expected = lm.generate("Hi", max_tokens=16, lora=name != "base" and name)
            assert (answer["model"], answer["choices"][0]["text"]) == (name, expected)
        status, message = server.call("/v1/completions", request | {"model": "wid"})
        assert status == 404 and "base, narrow, wide" in message
    assert "only serve takes" in tilewright(f"generate {base} Hi --lora a={paths['wide']}", 1)


def test_adapters_that_do_not_fit(files, tmp_path):
    base, paths, adapters = files
    model = adapters["wide"].model
    for path, message in [
        (base, "it is no LoRA adapter"),
        (Adapter(Model(), 2, ["ffn_up"]).write_gguf(tmp_path / "a"), "for another model"),
        (Adapter(Model("qwen3"), 2, ["attn_q"]).write_gguf(tmp_path / "b"), "architecture 'qwen3'"),
        (Adapter(model, 2, ["token_embd"]).write_gguf(tmp_path / "c"), "token_embd.* has no place"),
        (
            Adapter(model, 2, ["attn_v"]).write_folder(tmp_path / "d", alpha_pattern={"v": 1}),
            "alpha_pattern",
        ),
        (adapters["narrow"].write_folder(tmp_path / "e", use_dora=True), "DoRA"),
        (adapters["narrow"].write_folder(tmp_path / "f", init_lora_weights="pissa"), "pissa"),
        (tmp_path, "adapter_config.json"),
    ]:
        with pytest.raises(tw.Error, match=message):
            tw.LanguageModel(base, lora=path)
    with pytest.raises(tw.Error, match=r"no adapter 'other' \(these are loaded: narrow, wide"):
        tw.LanguageModel(base, lora=paths).chat("Hi", lora="other")
    with pytest.raises(tw.Error, match="cannot choose among adapters"):
        tw.LanguageModel(base, lora={"wide": paths["wide"]}).export(tmp_path / "out")
    with pytest.raises(tw.Error, match="it is an adapter"):
        tw.LanguageModel(paths["narrow"])


def test_an_alpha_of_zero_turns_an_adapter_off(files, tmp_path):
    base, _, adapters = files
    idle = adapters["narrow"].write_folder(tmp_path / "idle", lora_alpha=0)
    logits = [tw.LanguageModel(base, lora=each).session().feed([5, 6]) for each in (idle, None)]
    np.testing.assert_array_equal(*logits)
