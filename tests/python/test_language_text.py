"""Tokenising, sampling, streaming, JSON and the commands."""

import json
import signal
import subprocess
from collections import Counter

import numpy as np
import pytest
from gguf_models import Model, byte_vocabulary, layerless, sentencepiece_vocabulary

import tilewright as tw

TEXT = "Thé  the\tcafé 漢字🙂👩‍🔬 it's 1234   \n\n x\u00a0\x00 "


@pytest.fixture(scope="module")
def lm(load_model):
    return load_model(layerless())


def names(tokens, vocabulary):
    return [vocabulary["tokens"][token] for token in tokens]


def test_byte_pairs_merge_by_rank_within_words(lm):
    found = names(lm.tokenize("the   the12é<|im_end|><think>"), byte_vocabulary())
    assert found == ["the", "ĠĠ", "Ġthe", "1", "2", "Ã©", "<|im_end|>", "<think>"]
    assert lm.tokenize("<|bos|><think>", special=False) == [*b"<|bos|>", 265]
    assert names(lm.tokenize("", add_bos=True), byte_vocabulary()) == ["<|bos|>"]
    assert lm.detokenize(lm.tokenize(TEXT + "<|im_end|>")) == TEXT + "<|im_end|>"
    assert lm.detokenize([0xE6, 0xBC, 65, 0xFF]) == "\ufffdA\ufffd"


def test_sentencepiece_merges_by_score_and_falls_back_on_bytes(load_model):
    vocabulary = sentencepiece_vocabulary()
    lm = load_model(layerless(vocabulary=vocabulary))
    assert names(lm.tokenize("the eth  é漢</s>t"), vocabulary) == [
        *["<s>", "▁the", "▁", "e", "th", "▁▁", "é"],
        *["<0xE6>", "<0xBC>", "<0xA2>", "</s>", "▁t"],
    ]
    assert lm.detokenize(lm.tokenize(TEXT + "</s> x", add_bos=False)) == TEXT + "</s> x"


def test_greedy_generation_follows_the_logits(lm):
    session, tokens = lm.session(), lm.tokenize("abc")
    for _ in range(10):
        tokens.append(int(session.feed(tokens[len(session.tokens) :]).argmax()))
    assert lm.generate("abc", max_tokens=10) == lm.detokenize(tokens[3:])
    assert lm.generate("abc", max_tokens=0) == ""


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 0.4},
        {"temperature": 1.0, "top_k": 4},
        {"temperature": 2.0, "top_p": 0.2},
        {"temperature": 1.0, "min_p": 0.4},
        {"temperature": 0.7, "top_k": 30, "top_p": 0.5, "min_p": 0.1},
    ],
)
def test_sampling_follows_the_filtered_distribution(lm, options):
    logits = lm.session().feed([97]).astype(np.float64)
    kept = np.argsort(-logits)[: options.get("top_k")]
    chances = np.exp(logits[kept]) / np.exp(logits[kept]).sum()
    in_nucleus = np.cumsum(chances) - chances < options.get("top_p", 2)
    kept = kept[in_nucleus & (chances >= options.get("min_p", 0) * chances[0])]
    weights = np.exp(logits[kept] / options["temperature"])
    expected = Counter()
    for token, chance in zip(kept, weights / weights.sum(), strict=True):
        text = lm.detokenize([token])
        expected["" if text.startswith("<|") else text] += chance
    draws = 4000
    seen = Counter(lm.generate("a", max_tokens=1, seed=seed, **options) for seed in range(draws))
    assert set(seen) <= set(expected)
    for text, chance in expected.items():
        assert abs(seen[text] - draws * chance) <= 4 * (draws * chance) ** 0.5 + 1, text


def test_a_stream_has_whole_characters_and_a_seed_repeats_it(lm):
    options = {"temperature": 3.0, "max_tokens": 400}
    texts = [list(lm.generate("a", stream=True, seed=seed, **options)) for seed in range(20)]
    assert [lm.generate("a", seed=seed, **options) for seed in range(20)] == list(
        map("".join, texts)
    )
    assert len(set(map("".join, texts))) == 20
    # But for é, each of these was put together from several tokens.
    assert {len(c.encode()) for text in texts for c in "".join(text) if c not in "é\ufffd"} > {1, 2}


def test_json_is_always_valid_and_finished(load_model):
    words = [
        "t r",
        "tr u",
        "tru e",
        "n u",
        "nu l",
        "nul l",
        '" :',
        '" ,',
        "\\ u",
        '{ "',
        "] }",
        "e -",
    ]
    lm = load_model(layerless(vocabulary=byte_vocabulary(words)))
    kinds = set()

    def note(value):
        kinds.add(type(value))
        for item in value.values() if type(value) is dict else value if type(value) is list else []:
            note(item)

    for seed in range(600):
        text = lm.generate("a", json=True, temperature=5.0, seed=seed, max_tokens=2 + seed % 90)
        note(json.loads(text, parse_constant=pytest.fail))
    assert kinds == {dict, list, str, int, float, bool, type(None)}
    with pytest.raises(tw.Error, match="JSON needs at least 2 tokens"):
        lm.generate("a", json=True, max_tokens=1)


def test_the_commands(tmp_path, tilewright, program):
    path = Model(layers=1, width=32, heads=1, cache_heads=1, hidden=32).write(tmp_path / "m.gguf")
    lm = tw.LanguageModel(path)

    def output(*words, stdin=""):
        line = [program, words[0], path, *words[1:]]
        return subprocess.run(line, input=stdin.encode(), capture_output=True, check=True).stdout

    expected = lm.generate("abc", max_tokens=9, temperature=1.0, top_k=9, seed=3) + "\n"
    flags = ["-n9", "--temperature=1", "--top-k=9", "--seed=3"]
    assert output("generate", "abc", *flags) == expected.encode()
    assert output("generate", *flags, stdin="abc") == expected.encode()
    json.loads(output("generate", "abc", "--json", "-n20"))

    messages, replies = [{"role": "system", "content": "S"}], ""
    for question in ("one", "two"):
        messages.append({"role": "user", "content": question})
        messages.append({"role": "assistant", "content": lm.chat(messages, max_tokens=5)})
        replies += messages[-1]["content"] + "\n"
    assert output("chat", "--system=S", "-n5", stdin="one\ntwo\n") == replies.encode()

    assert "architecture: llama, 1 layers of width 32" in tilewright("check m.gguf")
    assert "blk.0.ffn_down" in tilewright("show m.gguf")
    report = tilewright("bench m.gguf --seconds 0 --profile")
    assert all(part in report for part in ("prompt of 512", "generation of 128", "ffn_gate_ffn_up"))
    assert "is a language model" in tilewright("run m.gguf", status=1)


def test_the_commands_take_their_constraints_and_template_from_files(tmp_path, tilewright):
    layerless().write(tmp_path / "m.gguf")
    (tmp_path / "schema.json").write_text('{"const": "é"}', encoding="utf-8-sig")
    (tmp_path / "yes.gbnf").write_text('root ::= "yes"\r\n')
    (tmp_path / "no.jinja").write_text("{{ raise_exception('Not today') }}")
    assert tilewright("generate m.gguf a --schema schema.json").strip() == '"é"'
    assert tilewright("chat m.gguf a --grammar yes.gbnf") == "yes\n"
    assert tilewright("generate m.gguf a --regex one.two --stop two").startswith("one")
    assert "Not today" in tilewright("chat m.gguf a --chat-template no.jinja", status=1)


def test_chat_goes_on_past_a_full_context(tmp_path, program):
    line = [program, "chat", layerless().write(tmp_path / "m.gguf"), "--context=100", "--regex=ok"]
    questions = "a question\n" * 5 + "x" * 200 + "\nthe last\n"
    done = subprocess.run(line, input=questions, capture_output=True, text=True, check=True)
    assert done.stdout == "ok\n" * 6
    assert "Turns forgotten" in done.stderr and "but the context holds 100" in done.stderr


def test_ctrl_c_ends_a_reply_but_not_the_chat(tmp_path, program):
    path = layerless(keys={"context_length": 1 << 20}).write(tmp_path / "m.gguf")
    line = [program, "chat", path, "-n100000", "--regex=x{100000}"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as chat:
        for _ in range(2):
            chat.stdin.write(b"Go on\n")
            assert chat.stdout.read(1) == b"x"
            chat.send_signal(signal.SIGINT)
            assert len(chat.stdout.readline()) < 100000
    assert chat.returncode == 0
