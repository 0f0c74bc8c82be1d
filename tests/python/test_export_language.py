"""A language model's C library, against the same model in this process."""

import ctypes as c
import json
import subprocess

import numpy as np
import pytest
from adapters import Adapter
from exports import INVALID_ARGUMENT, OK, Library
from folders import write_folder
from gguf_models import Model, byte_vocabulary, layerless, of_family, sentencepiece_vocabulary

import tilewright as tw

Callback = c.CFUNCTYPE(c.c_int, c.c_void_p, c.POINTER(c.c_char), c.c_int64)


class Sampling(c.Structure):
    _fields_ = [
        ("max_tokens", c.c_int64),
        ("temperature", c.c_double),
        ("top_k", c.c_int64),
        ("top_p", c.c_double),
        ("min_p", c.c_double),
        ("repetition_penalty", c.c_double),
        ("seed", c.c_uint64),
    ]


class Reply(c.Structure):
    _fields_ = [
        ("text", c.c_void_p),
        *(
            (name, c.c_int64)
            for name in ("bytes", "prompt_tokens", "completion_tokens", "is_cut_off")
        ),
    ]


class Exported(Library):
    def __init__(self, lm, folder):
        lm.export(folder, name="lm")
        super().__init__(folder, "lm")
        assert self.call("load", bytes(self.weights), None, c.byref(self.model)) == OK
        assert self.call("create_session", self.model, c.byref(self.context)) == OK

    def tokenize(self, text, flags=0):
        data, tokens, count = text.encode(), (c.c_int64 * 1000)(), c.c_int64()
        assert (
            self.call(
                "tokenize",
                self.model,
                data,
                c.c_int64(len(data)),
                flags,
                tokens,
                c.c_int64(1000),
                c.byref(count),
            )
            == OK
        )
        return tokens[: count.value]

    def feed(self, tokens):
        self.logits = c.POINTER(c.c_float)()
        return self.call(
            "feed",
            self.context,
            (c.c_int64 * len(tokens))(*tokens),
            c.c_int64(len(tokens)),
            c.byref(self.logits),
        )

    def generate(self, prompt, most_pieces=None, **options):
        self.pieces, self.reply = [], Reply()

        def take(_, text, size):
            self.pieces.append(text[:size].decode())
            return len(self.pieces) == most_pieces

        return self.call(
            "generate",
            self.context,
            prompt,
            c.byref(Sampling(**options)),
            Callback(take),
            None,
            c.byref(self.reply),
        )


@pytest.mark.parametrize("family", ["gemma3", "qwen35moe"])
def test_it_has_the_same_logits_and_writes_the_same_text(family, load_model, tmp_path):
    model = of_family(family, ("Q8_0",))
    adapter = Adapter(model, 2, ["attn_v"]).write_gguf(tmp_path / "adapter.gguf")
    lm = load_model(model, lora=adapter, cache_type="q8_0", context=600)
    library, session = Exported(lm, tmp_path / "out"), lm.session()
    for count in (1, 7, 520, 1):
        assert library.feed(model.text(count)) == OK
        assert library.logits[: model.size] == session.feed(model.text(count)).tolist()
    long = "the thé " * 30
    for prompt, options in [
        (long, {}),
        (long, {"temperature": 0.9, "seed": 5}),
        (
            long[:50],
            {"temperature": 2, "top_k": 40, "top_p": 0.9, "min_p": 0.05, "repetition_penalty": 1.3},
        ),
        ("x" * 590, {}),
    ]:
        expected = lm.generate(prompt, max_tokens=40, **options)
        assert library.generate(prompt.encode(), max_tokens=40, **options) == OK
        reply = library.reply
        assert "".join(library.pieces) == c.string_at(reply.text, reply.bytes).decode() == expected
        assert reply.completion_tokens == expected.usage.completion_tokens
        assert reply.is_cut_off == (expected.finish_reason == "length")
    assert library.generate(b"the", most_pieces=2) == OK and len(library.pieces) == 2
    for call, message in [
        (lambda: library.feed([model.size]), "there is no token"),
        (lambda: library.feed([0] * 601), "the context holds 600"),
        (lambda: library.generate(b""), "no tokens"),
        (lambda: library.generate(b"\xff"), "not valid UTF-8"),
        (lambda: library.generate(b"a", top_p=np.nan), "top_p is out of range"),
    ]:
        assert call() == INVALID_ARGUMENT and message in library.message


MERGES = [
    "Ġ Ġ",
    "t h",
    "th e",
    "Ġ the",
    "1 2",
    "12 3",
    "123 4",
    "' s",
    "' S",
    "Ċ Ċ",
    ". Ċ",
    "( t",
    "Ã ©",
    "e T",
]
PARTS = [
    *"thT12é漢🙂.(/\n\r\t\u00a0\u017f",
    " ",
    "  ",
    "the",
    "1234",
    "'s",
    "'S",
    "</s>",
    "<|im_end|>",
    "<think>",
]
# Marks of several classes, letters that NFC replaces, and the parts of a Korean syllable.
COMBINING = [*"ae\u0301\u0302\u0323\u0344\u212b\u0958\u1100\u1161\u11a8\uac00\u1ead"]


def compare_tokens(lm, library, parts):
    random = np.random.default_rng(0)
    for _ in range(1000):
        text = "".join(random.choice(parts, random.integers(0, 20)))
        assert library.tokenize(text) == lm.tokenize(text), repr(text)
        assert library.tokenize(text, 3) == lm.tokenize(text, False, special=False), repr(text)


@pytest.mark.parametrize(
    "pre", ["smollm", "llama-bpe", "qwen35", "gpt-4o", "default", "phi3", "gemma4"]
)
def test_it_has_the_same_tokens(pre, load_model, tmp_path):
    pieces = sentencepiece_vocabulary()
    others = {
        "phi3": pieces,
        "gemma4": pieces | {"model": "gemma4", "merges": ["t h", "▁ t", "h e", "▁t he"]},
    }
    words = others.get(pre, byte_vocabulary(MERGES) | {"pre": pre})
    lm = load_model(layerless(architecture="phi3", vocabulary=words))
    compare_tokens(lm, Exported(lm, tmp_path), PARTS)


def test_a_folders_own_pattern_and_normal_form(tmp_path):
    write_folder(Model("qwen3", layers=0, vocabulary=byte_vocabulary(MERGES)), tmp_path)

    def load_with(pattern):
        saved = json.loads((tmp_path / "tokenizer.json").read_text())
        steps = saved["pre_tokenizer"]["pretokenizers"]
        steps[0] = {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": pattern}}
        steps[1]["use_regex"] = False
        (tmp_path / "tokenizer.json").write_text(json.dumps(saved))
        return tw.LanguageModel(tmp_path)

    lm = load_with(r"(?i:'s|t(?=h))|[^]\r\n\pL\d]?+\p{L}{2,}|\d{1,2}|\s+(?!\S)|\x20*")
    compare_tokens(lm, Exported(lm, tmp_path / "out"), PARTS + COMBINING * 2)
    with pytest.raises(
        tw.Error, match=r"pattern cannot be exported, because of what it has at '\+"
    ):
        load_with("(ab)+").export(tmp_path / "other")


@pytest.mark.programs("cc", "qemu-aarch64", "aarch64-linux-gnu-gcc")
def test_the_example_chats_on_both_architectures(tilewright, tmp_path):
    lm = tw.LanguageModel(
        Model(layers=1, width=64, hidden=64).write(tmp_path / "m.gguf"), quantize="q8_0", context=70
    )
    for target, compiler, runner in [
        ("cpu", "cc", []),
        ("aarch64", "aarch64-linux-gnu-gcc", ["qemu-aarch64"]),
    ]:
        tilewright(f"export m.gguf -o {target} --target {target} --quantize q8_0 --context 70")
        build = (
            "-std=c99 -Wall -Wextra -pedantic -Werror -static main.c libtw_m.a -pthread -o example"
        )
        subprocess.run([compiler, *build.split()], cwd=tmp_path / target, check=True)
        said = subprocess.check_output(
            [*runner, "./example", "tw_m.weights", "Why?"], cwd=tmp_path / target
        )
        assert said.decode() == lm.chat("Why?") + "\n"
    assert "tw_m_run" not in subprocess.check_output(
        ["nm", "-D", tmp_path / "cpu/libtw_m.so"], text=True
    )
    with pytest.raises(tw.Error, match="only C can call"):
        tw.load(tmp_path / "cpu")
