"""Why a reply ends, what changes its logits, and that guessing ahead changes nothing."""

import numpy as np
import pytest
from gguf_models import Model, byte_vocabulary, layerless, reciter, sentencepiece_vocabulary

import tilewright as tw

SMALL = {"layers": 1, "width": 32, "heads": 1, "cache_heads": 1, "hidden": 32}
NEVER_ENDS = {byte_vocabulary()["eos_token_id"]: -np.inf}


@pytest.fixture(scope="module")
def lm(load_model):
    return load_model(layerless())


def test_a_reply_says_why_it_ended_and_what_it_used(load_model):
    lm = load_model(reciter(["One", " two", " three"]), context=8)
    for prompt, options, text, reason, count in [
        ("abc", {}, "One two three", "stop", 3),
        ("abc", {"max_tokens": 2}, "One two", "length", 2),
        ("abcdefg", {}, "One two", "length", 2),
        ("abc", {"stop": ["four", "e t"]}, "On", "stop", 2),
        ("abc", {"stop": "three!"}, "One two three", "stop", 3),
    ]:
        stream = lm.generate(prompt, stream=True, **options)
        assert stream.reply.finish_reason is None
        assert "".join(stream) == text
        for reply in (lm.generate(prompt, **options), stream.reply):
            assert isinstance(reply, str) and (reply, reply.finish_reason) == (text, reason)
            assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (
                len(prompt),
                count,
            )


def test_json_that_had_to_be_closed_says_so(load_model):
    lm = load_model(reciter(['{"price":', " 12", "99", "0}"]))
    whole, closed = lm.generate("a", json=True), lm.generate("a", json=True, max_tokens=3)
    assert (whole, whole.finish_reason) == ('{"price": 12990}', "stop")
    assert closed.endswith("}") and closed.finish_reason == "length"


@pytest.mark.parametrize("name", ["<|eot_id|>", "<|endoftext|>", "<end_of_turn>", "<|end|>"])
def test_a_turn_ends_at_tokens_that_the_file_does_not_name(load_model, name):
    assert load_model(reciter(["Hi", name, "More"])).generate("a") == "Hi"


def test_the_file_can_ask_for_an_end_token_after_each_text(load_model):
    lm = load_model(layerless(vocabulary=sentencepiece_vocabulary() | {"add_eos_token": True}))
    assert lm.detokenize(lm.tokenize("t")) == "<s>t</s>"


@pytest.mark.parametrize(
    "options",
    [
        {"repetition_penalty": 1.8},
        {"presence_penalty": 0.7},
        {"frequency_penalty": 0.3},
        {"repetition_penalty": 0.8, "presence_penalty": -0.5, "frequency_penalty": 0.4},
    ],
)
def test_penalties_bias_and_log_probabilities(lm, options):
    prompt, bias = "abcdefghijklmnopqrstuvwxyz", NEVER_ENDS | {65: 1.5}
    reply = lm.generate(prompt, max_tokens=80, logit_bias=bias, logprobs=3, **options)
    assert reply != lm.generate(prompt, max_tokens=80, logit_bias=bias)
    assert len(reply.logprobs) == 80
    tokens, written = lm.tokenize(prompt), []
    for token, logprob, top in reply.logprobs:
        logits = lm.session().feed(tokens + written).astype(np.float64)
        own = logits - np.log(np.exp(logits).sum())
        assert logprob == pytest.approx(own[token], abs=1e-5)
        assert list(top) == np.argsort(-own)[:3].tolist()
        seen, factor = tokens + written, options.get("repetition_penalty", 1)
        logits[seen] = np.where(logits[seen] > 0, logits[seen] / factor, logits[seen] * factor)
        times = np.bincount(np.array(written, int), minlength=len(logits))
        logits -= options.get("presence_penalty", 0) * (times > 0)
        logits -= options.get("frequency_penalty", 0) * times
        logits[list(bias)] += list(bias.values())
        assert token == logits.argmax()
        written.append(token)


def test_no_seed_gives_a_new_text_each_time(lm):
    options = {"temperature": 2.0, "max_tokens": 30, "logit_bias": NEVER_ENDS}
    assert len({lm.generate("a", seed=None, **options) for _ in range(3)}) == 3
    assert len({lm.generate("a", **options) for _ in range(3)}) == 1


def test_conversations_do_not_evict_each_other(load_model):
    lm = load_model(Model(**SMALL))
    for cached in (0, 99):
        for letter in "abc":
            assert lm.generate(letter * 100, max_tokens=3).usage.cached_tokens == cached


def test_guessing_ahead_changes_no_bit(tmp_path):
    path = Model(**SMALL).write(tmp_path / "model.gguf")
    # It is sure of itself, so that it guesses; and about right, as it has the same weights.
    near = Model(**SMALL, keys={"logit_scale": 0.05, "rope.freq_base": 500.0})
    plain = tw.LanguageModel(path)
    others = [tw.LanguageModel(path), tw.LanguageModel(path, draft=near.write(tmp_path / "d.gguf"))]
    for more in [{}, {"temperature": 0.1, "seed": 4}, {"regex": "(ab|cd)*"}, {"stop": "aa"}]:
        options = {"max_tokens": 150, "logprobs": 1, "logit_bias": NEVER_ENDS, **more}
        expected = plain.generate("abcd abcd", speculate=False, **options)
        for lm in others:
            reply = lm.generate("abcd abcd", **options)
            assert (reply, vars(reply)) == (expected, vars(expected))


def test_a_draft_must_have_the_same_tokens(tmp_path, load_model):
    other = layerless(vocabulary=sentencepiece_vocabulary()).write(tmp_path / "other.gguf")
    with pytest.raises(tw.Error, match="must have the model's tokens"):
        load_model(layerless(), draft=other)
