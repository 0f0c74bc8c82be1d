"""What a GGUF model computes, against NumPy and the gguf package."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gguf_models import (
    FAMILIES,
    FLOAT_ERROR,
    FORMATS,
    QUANTIZED,
    QUANTIZED_ERROR,
    Model,
    of_family,
    one_by_one,
    relative_error,
)

import tilewright as tw


def round_to_bytes(x):
    runs = x.reshape(-1, 32)
    scales = np.abs(runs).max(1, keepdims=True, initial=1e-30) / 127
    return (np.round(runs / scales) * scales).reshape(-1)


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_is_read_exactly(kind, load_model):
    model = Model(formats=(kind,), layers=0, width=512, tied=True)
    lm = load_model(model)
    for token in b"Az~":
        state = model.states([token])[0]
        np.testing.assert_allclose(lm.embed(chr(token)), state / np.linalg.norm(state), atol=1e-6)
        inputs = round_to_bytes(state) if kind in QUANTIZED else state
        expected = model.linear(inputs, "token_embd")
        np.testing.assert_allclose(lm.session().feed([token]), expected, atol=3e-5, rtol=1e-5)


@pytest.mark.parametrize("architecture", FAMILIES)
def test_each_architecture(architecture, load_model):
    model = of_family(architecture)
    lm = load_model(model)
    # Long enough for several calls, and for a second chunk of keys.
    tokens = model.text(541)
    logits = one_by_one(lm, tokens)
    expected = model.logits(tokens)
    assert max(map(relative_error, logits, expected)) < FLOAT_ERROR
    # The first model would answer from the pages that it has.
    session = load_model(model).session()
    for end in (2, 15, 16, 45, 250, 510, 514, 541):
        assert np.array_equal(session.feed(tokens[len(session.tokens) : end]), logits[end - 1])
    assert session.tokens == tokens


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gemma4"])
def test_a_cache_of_bytes(architecture, load_model):
    model = of_family(architecture)
    tokens = model.text(530)
    logits = one_by_one(load_model(model, cache_type="q8_0", threads=1), tokens)
    assert FLOAT_ERROR < max(map(relative_error, logits, model.logits(tokens))) < QUANTIZED_ERROR
    assert np.array_equal(load_model(model, cache_type="q8_0").session().feed(tokens), logits[-1])
    contexts = [
        load_model(model, cache_type=kind, cache_bytes=400_000).context for kind in ("f16", "q8_0")
    ]
    assert contexts[1] > 1.6 * contexts[0]


def test_layers_that_guess_further_tokens_are_left_out(load_model):
    model = of_family(
        "qwen35", keys={"nextn_predict_layers": 1}, extra={"blk.2.nextn.enorm.weight": [1]}
    )
    lm = load_model(model)
    model.layers -= 1
    assert relative_error(lm.session().feed([1, 2]), model.logits([1, 2])[-1]) < FLOAT_ERROR


def test_mixed_formats_give_the_same_bits_however_they_run(load_model):
    model = Model(
        formats=("Q6_K", "Q8_0", "Q4_K", "Q4_K", "Q5_0", "Q4_0", "Q4_0", "Q6_K", "IQ4_NL"), layers=1
    )
    tokens = model.text(205)
    logits = one_by_one(load_model(model, threads=1), tokens)
    assert relative_error(logits, model.logits(tokens)) < QUANTIZED_ERROR
    others = [load_model(model, threads=3)]
    try:
        others.append(load_model(model, threads=2, target="x86-64-v3"))
    except tw.Error as error:
        assert "cannot run" in str(error)
    for lm in others:
        assert np.array_equal(lm.session().feed(tokens), logits[-1])
        assert np.array_equal(one_by_one(lm, tokens), logits)


def test_quantized_experts_give_the_same_bits_however_they_run(load_model):
    model = Model(
        formats=("Q8_0", "Q4_K", "MXFP4", "Q3_K", "Q2_K"), layers=1, hidden=256, experts=7
    )
    tokens = model.text(120)
    logits = one_by_one(load_model(model, threads=1), tokens)
    # Rounding sends a token to another expert now and then.
    assert np.median(list(map(relative_error, logits, model.logits(tokens)))) < QUANTIZED_ERROR
    session = load_model(model, threads=3).session()
    for end in (3, 8, 120):
        assert np.array_equal(session.feed(tokens[len(session.tokens) : end]), logits[end - 1])


def test_a_split_file_is_read_from_all_its_parts(tmp_path, load_model):
    model = Model(layers=1)
    model.write(tmp_path / "m.gguf", split_max_tensors=5)
    first, second, third = sorted(tmp_path.glob("m-*.gguf"))
    expected = load_model(model).session().feed([1, 2])
    assert np.array_equal(tw.LanguageModel(first).session().feed([1, 2]), expected)
    with pytest.raises(tw.Error, match="Open the first"):
        tw.LanguageModel(second)
    third.rename(second)
    with pytest.raises(tw.Error, match=r"00002-of-00003\.gguf': it is not part 2"):
        tw.LanguageModel(first)


@pytest.fixture(scope="module", params=["lfm2", "qwen35"])
def hybrid(tmp_path_factory, request):
    model = of_family(request.param)
    return model, model.write(tmp_path_factory.mktemp("hybrid") / "model.gguf")


def test_reusing_a_prefix_changes_nothing(hybrid):
    text = "".join(map(chr, np.random.default_rng(0).integers(33, 127, 450)))
    # Longer, a little shorter, much shorter, the same again, and another start.
    prompts = [text[:300], text, text[:430], text[:60], text[:60], text[5:100]]
    lm = tw.LanguageModel(hybrid[1])
    for prompt in prompts:
        fresh = tw.LanguageModel(hybrid[1])
        assert lm.generate(prompt, max_tokens=12) == fresh.generate(prompt, max_tokens=12)


def test_a_recurrent_model_goes_on_from_its_snapshots(hybrid):
    lm = tw.LanguageModel(hybrid[1])

    def reused(prompt):
        return lm.generate(prompt, max_tokens=1).usage.cached_tokens

    system = "abcdefghij" * 10
    first = system + "Who? Assistant: <"
    assert reused(first) == 0
    # The next turn of a chat, whose template drops what opened the reply.
    assert reused(first[:-1] + "Me. Why?") == len(first) - 9
    # The second text to leave the system message marks the place for the third.
    assert [reused(system + letter * 20) for letter in "xy"] == [0, len(system)]


def test_several_threads_share_a_model(hybrid):
    lm = tw.LanguageModel(hybrid[1], threads=2)
    prompts = [f"{i} is a number" for i in range(12)]
    expected = [lm.generate(prompt, max_tokens=20) for prompt in prompts]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda text: lm.generate(text, max_tokens=20), prompts)) == expected


def test_embed_is_the_mean_state(hybrid):
    model, path = hybrid
    lm = tw.LanguageModel(path)
    text = "so many words " * 16
    mean = model.states(lm.tokenize(text)).mean(0)
    assert relative_error(lm.embed(text), mean / np.linalg.norm(mean)) < FLOAT_ERROR


def test_embed_takes_the_last_state_if_the_file_says_so(load_model):
    model = Model(layers=0, keys={"pooling_type": 3})
    last = model.states(list(b"abc"))[-1]
    assert relative_error(load_model(model).embed("abc"), last / np.linalg.norm(last)) < 1e-6
