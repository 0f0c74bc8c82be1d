"""The same files in llama.cpp, if llama-cpp-python is installed."""

import numpy as np
import pytest
from adapters import Adapter
from gguf_models import (
    FAMILIES,
    FORMATS,
    Model,
    byte_vocabulary,
    of_family,
    relative_error,
    sentencepiece_vocabulary,
)

import tilewright as tw

llama_cpp = pytest.importorskip("llama_cpp", reason="needs llama-cpp-python")


def compare(model, path, tolerance, adapter=None):
    tokens = model.text(60)
    lora = adapter and str(adapter.write_gguf(path.with_name("adapter.gguf")))
    # This type makes llama.cpp take the scaling from the file.
    peer = llama_cpp.Llama(
        str(model.write(path)),
        lora_path=lora,
        n_ctx=1024,
        logits_all=True,
        verbose=False,
        rope_scaling_type=-1,
        yarn_ext_factor=-1.0,
        n_threads=1,
        n_threads_batch=1,
    )
    peer.eval(tokens)
    session = tw.LanguageModel(path, lora=lora).session()
    ours = np.stack([session.feed([token]) for token in tokens])
    theirs, exact = (
        peer.scores[: len(tokens)],
        (adapter.merged() if adapter else model).logits(tokens),
    )
    assert relative_error(ours, theirs) < tolerance
    # Both round their inputs, and we must not be the one that rounds more coarsely.
    assert relative_error(ours, exact) < 1.15 * relative_error(theirs, exact)


@pytest.mark.parametrize("architecture", FAMILIES)
def test_each_architecture(architecture, tmp_path):
    model = of_family(architecture)
    compare(model, tmp_path / "model.gguf", 3e-3)


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format(kind, tmp_path):
    tolerance = {"F32": 3e-3, "F16": 3e-3, "BF16": 1e-2}.get(kind, 4e-2)
    compare(Model(formats=(kind,), layers=1), tmp_path / "model.gguf", tolerance)


def test_an_adapter(tmp_path):
    model = of_family("llama")
    compare(
        model, tmp_path / "model.gguf", 3e-3, Adapter(model, 4, ["attn_q", "attn_k", "ffn_down"])
    )


MERGES = ["Ġ Ġ", "t h", "th e", "Ġ the", "1 2", "12 3", "123 4", "' s", "' S", "Ċ Ċ", ". Ċ", "( t"]


@pytest.mark.parametrize(
    "pre",
    [
        "smollm",
        "llama-bpe",
        "qwen2",
        "qwen35",
        "tekken",
        "gpt-4o",
        "gpt-2",
        "dbrx",
        "default",
        None,
    ],
)
def test_tokens(pre, tmp_path):
    vocabulary = byte_vocabulary(MERGES) | {"pre": pre} if pre else sentencepiece_vocabulary()
    path = Model(layers=0, vocabulary=vocabulary).write(tmp_path / "model.gguf")
    lm = tw.LanguageModel(path)
    peer = llama_cpp.Llama(str(path), vocab_only=True, verbose=False)
    parts = [*"th12é漢🙂.(\n\t\u00a0", " ", "  ", "the", "1234", "'s", "'S", "</s>", "<|im_end|>"]
    random = np.random.default_rng(0)
    for _ in range(500):
        text = "".join(random.choice(parts, random.integers(1, 20)))
        assert lm.tokenize(text) == peer.tokenize(text.encode(), special=True), repr(text)
