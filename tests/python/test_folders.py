"""Models as transformers saves them, and quantising as they load."""

import pickle

import gguf
import numpy as np
import pytest
from folders import write_folder
from gguf_models import Model, relative_error

import tilewright as tw


@pytest.fixture(scope="module")
def model():
    # The rows of one of its matrices are no whole blocks of Q4_K.
    return Model("qwen3", ("F16",), layers=1, hidden=96)


def test_a_folder_gives_what_its_gguf_file_gives(model, load_model, tmp_path, tilewright):
    ours, file = tw.LanguageModel(write_folder(model, tmp_path)), load_model(model)
    text = "the  thé 12<|im_end|>"
    assert ours.tokenize(text.replace("é", "e\u0301")) == file.tokenize(text)
    assert vars(ours.chat(text, max_tokens=20, logprobs=2)) == vars(
        file.chat(text, max_tokens=20, logprobs=2)
    )
    assert "architecture: qwen3" in tilewright("check .")


@pytest.mark.parametrize(("scheme", "kind"), [("q8_0", "Q8_0"), ("q4_k", "Q4_1")])
def test_quantizing_is_as_close_as_ggmls(model, load_model, tmp_path, scheme, kind):
    tokens = model.text(40)

    def error_of(lm):
        session = lm.session()
        return relative_error(
            np.stack([session.feed([token]) for token in tokens]), model.logits(tokens)
        )

    peer = Model("qwen3", ("F16",), layers=1, hidden=96)
    for name, (values, _) in model.stored.items():
        if values.ndim == 2:
            own = gguf.GGMLQuantizationType[kind if name.startswith("blk.") else "Q8_0"]
            peer.stored[name] = (gguf.quantize(values.astype(np.float32), own), own)
    lm = tw.LanguageModel(write_folder(model, tmp_path), quantize=scheme)
    assert 0.5 < error_of(lm) / error_of(load_model(peer)) < 1.05
    assert error_of(pickle.loads(pickle.dumps(lm))) == error_of(load_model(model, quantize=scheme))
    with pytest.raises(tw.Error, match="quantize needs a model in floats"):
        load_model(peer, quantize=scheme)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "mamba"}, "config.json: the model type 'mamba' is not supported"),
        ({"hidden_act": "relu"}, "'hidden_act' of \"relu\" is not supported"),
        ({"quantization_config": {"bits": 4}}, "'quantization_config' of"),
        ({"rope_scaling": {"type": "dynamic"}}, "the RoPE scaling 'dynamic' is not supported"),
        ({"hidden_size": "wide"}, "'hidden_size' must be a whole number"),
        ({"rms_norm_eps": []}, "config.json: .*must be number"),
        ({"num_hidden_layers": 2}, "no tensor 'blk.1.attn_norm.weight'"),
    ],
)
def test_a_config_that_we_cannot_follow(model, tmp_path, config, message):
    with pytest.raises(tw.Error, match=message):
        tw.LanguageModel(write_folder(model, tmp_path, **config))


@pytest.mark.parametrize("name", ["model-0.safetensors", "tokenizer.json", "config.json"])
def test_a_file_cut_short(model, tmp_path, name):
    whole = (write_folder(model, tmp_path) / name).read_bytes()
    for length in (0, 5, 100, len(whole) - 1):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(tw.Error, match=name):
            tw.LanguageModel(tmp_path)
