"""A GGUF file or a call that is wrong gets an error that names the cause."""

import os
import struct
import time

import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from gguf_models import Model, byte_vocabulary

import tilewright as tw

TINY = {"width": 32, "heads": 1, "cache_heads": 1, "hidden": 32}


def test_a_file_cut_short_anywhere(tmp_path):
    whole = Model(layers=1, **TINY).write(tmp_path / "whole.gguf").read_bytes()
    for length in [*range(4, 6000, 7), *range(6000, len(whole), 4999), len(whole) - 1]:
        (tmp_path / "cut.gguf").write_bytes(whole[:length])
        with pytest.raises(tw.Error, match=r"cut\.gguf': the file is cut short"):
            tw.LanguageModel(tmp_path / "cut.gguf")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a GGUF file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"GGUF" + struct.pack("<I", 1), "GGUF version 1"),
        (b"GGUF" + struct.pack(">I", 3), "big-endian"),
        (b"GGUF" + struct.pack("<IQQ", 3, 0, 0), "has no 'general.architecture'"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**63, 0), "cut short"),
        (b"GGUF" + struct.pack("<IQQQcI", 3, 0, 1, 1, b"k", 99), "unknown type 99"),
        (
            b"GGUF" + struct.pack("<IQQQcIqq", 3, 1, 0, 1, b"t", 2, 2**39, 2**39),
            "impossible extent",
        ),
    ],
)
def test_a_bad_header(content, message, tmp_path):
    (tmp_path / "bad.gguf").write_bytes(content)
    with pytest.raises(tw.Error, match=message):
        tw.LanguageModel(tmp_path / "bad.gguf")


def test_all_that_is_unsupported_is_listed_at_once(tmp_path, tilewright):
    model = Model("mamba", layers=1)
    model.stored["output.weight"] = (np.zeros((model.size, 74), np.uint8), Type.IQ2_XS)
    model.write(tmp_path / "m.gguf")
    for command in ("check m.gguf", "generate m.gguf hello"):
        message = tilewright(command, status=1)
        assert "the architecture 'mamba' is not supported (these are: llama, qwen2" in message
        assert "the tensor type IQ2_XS, as of 'output.weight', is not supported" in message


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keys": {"block_count": 2}}, "has no tensor 'blk.1.attn_norm.weight'"),
        (
            {"keys": {"feed_forward_length": 64}},
            r"must have shape \(64, 32\), but has shape \(32, ",
        ),
        ({"keys": {"attention.head_count": 0}}, "'llama.attention.head_count' cannot be 0"),
        ({"keys": {"attention.head_count_kv": 3}}, "1 heads of queries cannot share 3"),
        ({"keys": {"rope.freq_base": "high"}}, "'llama.rope.freq_base' must hold numbers"),
        ({"keys": {"rope.scaling.type": "odd"}}, "RoPE scaling 'odd' is not supported"),
        ({"keys": {"final_logit_softcapping": 30.0}}, "not supported: llama.final_logit_soft"),
        ({"experts": 2}, "a token cannot go to 3 of 2 experts"),
        ({"metadata": {"prism.hadamard.size": 32}}, "not supported: prism.hadamard.size"),
        ({"extra": {"blk.0.attn_sinks.weight": [1]}}, "'blk.0.attn_sinks.weight' has no place"),
        ({"vocabulary": byte_vocabulary() | {"pre": "odd"}}, "pre-tokeniser 'odd' is not"),
        ({"vocabulary": byte_vocabulary() | {"eos_token_id": 999}}, "is 999, but there are 266"),
    ],
)
def test_a_model_that_does_not_add_up(settings, message, tmp_path, tilewright):
    Model(layers=1, **TINY, **settings).write(tmp_path / "m.gguf")
    with pytest.raises(tw.Error, match=message):
        raise tw.Error(tilewright("check m.gguf", status=1))


def test_bad_calls(tmp_path):
    lm = tw.LanguageModel(Model(layers=0, **TINY).write(tmp_path / "m.gguf"), context=20)
    session = lm.session()
    session.feed([1] * 15)
    for call, message in [
        (lambda: lm.generate("x" * 21), "the text has 21 tokens, but the context holds 20"),
        (lambda: session.feed([1] * 6), "the text has 21 tokens, but the context holds 20"),
        (lambda: session.feed([]), "no tokens"),
        (lambda: session.feed([266]), "there is no token 266: the vocabulary has 266"),
        (lambda: session.feed(["a"]), "whole numbers"),
        (lambda: lm.detokenize([-1]), "there is no token -1"),
        (lambda: lm.tokenize("\ud800"), "valid Unicode"),
        (lambda: lm.generate("x", temperature=-1), "temperature must be zero or more"),
        (lambda: lm.generate("x", top_p=float("nan")), "top_p must be from 0 to 1"),
        (lambda: lm.generate("x", seed=-1), "the seed from 0 up"),
        (lambda: lm.generate("x", stop=[""]), "a stop string must be from 1 to"),
        (lambda: lm.generate("x", logit_bias={266: 1}), "logit_bias: there is no token 266"),
        (lambda: lm.generate("x", logprobs=21), "logprobs must be from 0 to 20"),
        (lambda: lm.generate("x", repetition_penalty=0), "repetition_penalty must be from"),
        (lambda: lm.generate("x", json=True, regex="a"), "only one of"),
        (lambda: lm.chat("x", tools=[{"name": "f"}]), "no place for tools"),
        (lambda: lm.chat("x", temprature=1), "unknown option 'temprature'"),
        (lambda: tw.LanguageModel(tmp_path / "m.gguf", cache_bytes=1), "the cache needs at least"),
        (lambda: lm.generate("x", heat=1), "unknown option 'heat'"),
        (lambda: lm.chat([{"role": "judge", "content": ""}]), "a role must be"),
        (lambda: lm.chat([{"role": "user"}]), '"role" and "content"'),
        (lambda: tw.LanguageModel(tmp_path / "m.gguf", context=0), "the context must be from 1"),
        (lambda: tw.compile(tmp_path / "m.gguf"), "Open it with LanguageModel"),
    ]:
        with pytest.raises(tw.Error, match=message):
            call()
    assert len(session.tokens) == 15
    session.feed([1] * 5)
    # Generation stops where the context is full.
    assert lm.generate("x" * 18) == lm.generate("x" * 18, max_tokens=3)


def test_a_file_that_changes_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path / "cache"))

    def logits(scale, age):
        path = Model(layers=0, keys={"logit_scale": scale}, **TINY).write(tmp_path / "m.gguf")
        os.utime(path, (0, 0))
        time.sleep(age)
        return tw.LanguageModel(path).session().feed([1])

    # The digest of a file that has settled is remembered, in an entry of its own.
    first = logits(1.0, age=3.1)
    assert len(list((tmp_path / "cache").glob("*.twcache"))) == 2
    assert np.array_equal(first, 2 * logits(2.0, age=3.1))
    assert np.array_equal(first, 4 * logits(4.0, age=0))
