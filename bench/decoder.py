"""Generate text with a decoder from onnxruntime-genai's builder, beside ONNX Runtime.

    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct \\
        -o FOLDER -p int4 -e cpu
    python bench/decoder.py FOLDER

Both engines run one loop, with a cache that is updated in place and with one that grows.
"""

import argparse
import json
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from timing import take_turns
from tokenizers import Tokenizer

import tilewright as tw
from tilewright import _session

QUESTIONS = [
    "What is the capital of France?",
    "Write a Python function that reverses a string.",
    "Why is the sky blue?",
    "List three uses of a compiler.",
]


@dataclass
class Decoder:
    engine: Any
    session: Any
    head_size: int
    in_place: bool

    def start(self, room: int) -> None:
        self.length = 0
        self.cache = {
            value.name: self.engine.OrtValue.ortvalue_from_numpy(
                np.zeros((1, value.shape[1], room * self.in_place, self.head_size), np.float32)
            )
            for value in self.session.get_inputs()
            if value.name.startswith("past")
        }

    def step(self, tokens: list[int]) -> int:
        """The likeliest token after these."""
        self.length += len(tokens)
        binding = self.session.io_binding()
        ids, mask = np.array([tokens]), np.ones((1, self.length), np.int64)
        binding.bind_cpu_input("input_ids", ids)
        binding.bind_cpu_input("attention_mask", mask)
        binding.bind_output("logits")
        for name, value in self.cache.items():
            binding.bind_ortvalue_input(name, value)
            present = name.replace("past_key_values", "present")
            if self.in_place:
                binding.bind_ortvalue_output(present, value)
            else:
                binding.bind_output(present)
        self.session.run_with_iobinding(binding)
        logits, *presents = binding.get_outputs()
        if not self.in_place:
            self.cache = dict(zip(self.cache, presents, strict=True))
        return int(logits.numpy()[0, -1].argmax())

    def generate(self, prompt: list[int], count: int) -> list[int]:
        self.start(len(prompt) + count)
        tokens = [self.step(prompt)]
        while len(tokens) < count:
            tokens.append(self.step(tokens[-1:]))
        return tokens

    def seconds_per_token(self, prompt: list[int], count: int) -> float:
        """Of the prompt if `count` is 0, and otherwise of that many tokens after it."""
        time.sleep(0.1)
        self.start(len(prompt) + count)
        start = time.perf_counter()
        token = self.step(prompt)
        if count:
            start = time.perf_counter()
        for _ in range(count):
            token = self.step([token])
        return (time.perf_counter() - start) / (count or len(prompt))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    tokenizer = Tokenizer.from_file(str(args.folder / "tokenizer.json"))
    size = json.loads((args.folder / "genai_config.json").read_text())["model"]["decoder"][
        "head_size"
    ]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    start = time.perf_counter()
    ours = tw.InferenceSession(args.folder / "model.onnx", options)
    print(f"Compiled in {time.perf_counter() - start:.1f} s")
    theirs = onnxruntime.InferenceSession(args.folder / "model.onnx", options)
    for in_place in (True, False):
        pair = [
            Decoder(_session, ours, size, in_place),
            Decoder(onnxruntime, theirs, size, in_place),
        ]
        print("\nA cache that", "is updated in place" if in_place else "grows")
        for question in QUESTIONS:
            chat = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
            mine, other = (each.generate(tokenizer.encode(chat).ids, 64) for each in pair)
            same = int(np.cumprod(np.equal(mine, other)).sum())
            print(f"  {same} of 64 tokens agree: {tokenizer.decode(mine)[:60]!r}")
        for length, count in [(64, 0), (1024, 0), (16, 32), (1024, 32)]:
            prompt = np.resize(tokenizer.encode(" ".join(QUESTIONS)).ids, length).tolist()
            turns = [partial(each.seconds_per_token, prompt, count) for each in pair]
            (seconds, _), (_, ratio) = take_turns(turns)
            work = "Decoding after" if count else "A prompt of"
            print(f"  {work} {length} tokens: {1 / seconds:.0f} tokens/s, {ratio:.2f}x", flush=True)


if __name__ == "__main__":
    main()
