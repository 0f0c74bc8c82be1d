"""Tilewright against llama.cpp on GGUF files: speed, start, memory, tokens and perplexity.

python bench/language_models.py FILE... [--threads 1 2] [--parts speed start quality]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import llama_cpp
import numpy as np
from numpy.typing import NDArray

import tilewright as tw

PERPLEXITY_TOKENS = 512
# Long enough for the last contender's spinning threads to fall asleep.
REST_SECONDS = 0.05
MIXED_TEXT = (
    "Crème brûlée, naïve façade. 你好，世界！こんにちは 🙂👩‍🔬 3.14159 2024   a \t b\n\n  It's"  # noqa: RUF001
)

# Two streams per thread read faster than one, or than more.
READ_ALL = """
@T.prim_func
def read(A: T.Buffer((16, 2, {0}, 16), "int32"), B: T.Buffer((16, 16), "int32")):
    for i in T.parallel(16):
        S = T.alloc_buffer((16,), "int32")
        for k in T.vectorized(16):
            S[k] = 0
        for j in range({0}):
            for k in T.vectorized(16):
                S[k] = S[k] + A[i, 0, j, k] + A[i, 1, j, k]
        for k in T.vectorized(16):
            B[i, k] = S[k]
"""

FIRST_TOKEN = """
import json, sys, time
start = time.perf_counter()
import tilewright as tw
model = tw.LanguageModel(sys.argv[1])
pieces = model.generate("The capital of France is", max_tokens=32, stream=True)
next(pieces, None)
seconds = time.perf_counter() - start
list(pieces)
status = dict(line.split(":") for line in open("/proc/self/status"))
print(json.dumps([seconds, *(int(status[key].split()[0]) * 1024 for key in ("VmRSS", "VmHWM"))]))
"""


def load_peer(path: Path, threads: int, **options: bool) -> llama_cpp.Llama:
    return llama_cpp.Llama(
        str(path), n_ctx=1024, n_threads=threads, n_threads_batch=threads, verbose=False, **options
    )


def seconds_of(work: Callable[[], object]) -> float:
    time.sleep(REST_SECONDS)
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def streamer(size: int, threads: int) -> Callable[[], None]:
    """Reads as many bytes as a token does, eight times, from huge pages."""
    rows = size // (16 * 2 * 64)
    data = {"A": np.ones((16, 2, rows, 16), np.int32)}
    kernel = tw.compile(tw.parse(READ_ALL.format(rows)), threads=threads, constants=data)
    sums = np.empty((16, 16), np.int32)

    def stream() -> None:
        for _ in range(8):
            kernel(sums)

    return stream


def speed(path: Path, threads: int, arguments: argparse.Namespace) -> None:
    model = tw.LanguageModel(path, threads=threads, target=arguments.target)
    peers = [load_peer(path, threads, flash_attn=flash) for flash in (False, True)]
    random = np.random.default_rng(0)
    stream = streamer(path.stat().st_size, threads)

    def ours(batches: list[list[int]]) -> None:
        session = model.session()
        for batch in batches:
            session.feed(batch)

    def theirs(peer: llama_cpp.Llama, batches: list[list[int]]) -> None:
        peer.reset()
        for batch in batches:
            peer.eval(batch)

    def race(calls: int, length: int) -> tuple[float, ...]:
        """Medians of our rate, llama.cpp's with its better attention, and our bandwidth share."""
        count = calls * length
        rows = []
        for _ in range(arguments.rounds):
            # They are new each time, so that no pages can be reused.
            batches = random.integers(100, 10000, (calls, length)).tolist()
            mine = count / seconds_of(partial(ours, batches))
            bound = 8 / seconds_of(stream)
            other = count / min(seconds_of(partial(theirs, peer, batches)) for peer in peers)
            rows.append((mine, other, mine / bound))
        return tuple(map(statistics.median, zip(*rows, strict=True)))

    ours([[*range(24)]])
    for peer in peers:
        theirs(peer, [[*range(24)]])
    prompt = race(1, arguments.prompt)
    decoding = race(arguments.decode, 1)
    print(
        f"{path.name}, {threads} threads: prompt {prompt[0]:.0f} against {prompt[1]:.0f} tokens/s "
        f"({prompt[0] / prompt[1]:.2f}x); decoding {decoding[0]:.1f} against {decoding[1]:.1f} "
        f"({decoding[0] / decoding[1]:.2f}x), {decoding[2]:.0%} of "
        f"{decoding[0] / decoding[2] * path.stat().st_size / 1e9:.1f} GB/s",
        flush=True,
    )


def start(path: Path) -> None:
    """Each start is a new process, timed from before the import. The file is in the page cache."""
    path.read_bytes()
    with tempfile.TemporaryDirectory() as cache:
        for name in ("cold", "warm", "warm"):
            command = [sys.executable, "-c", FIRST_TOKEN, str(path)]
            output = subprocess.check_output(command, env=os.environ | {"TILEWRIGHT_CACHE": cache})
            seconds, resident, peak = json.loads(output)
            print(
                f"{path.name} ({path.stat().st_size / 1e6:.0f} MB), {name}: first token after "
                f"{seconds:.2f} s; {resident / 1e6:.0f} MB resident, {peak / 1e6:.0f} MB at most"
            )


def perplexity(logits: NDArray[np.float32], tokens: list[int]) -> float:
    rows = logits[:-1].astype(np.float64)
    rows -= rows.max(1, keepdims=True)
    losses = np.log(np.exp(rows).sum(1)) - rows[np.arange(len(rows)), tokens[1:]]
    return float(np.exp(losses.mean()))


def quality(path: Path) -> None:
    """On four stretches of Python's own reference manual."""
    from pydoc_data.topics import topics

    model, peer = tw.LanguageModel(path), load_peer(path, os.cpu_count() or 1, logits_all=True)
    manual = "\n".join(topics.values())
    for text in (MIXED_TEXT, manual):
        if model.tokenize(text) != peer.tokenize(text.encode(), special=True):
            raise SystemExit(f"{path.name}: the tokens differ from llama.cpp's")
    all_tokens = model.tokenize(manual)
    results = []
    for first in range(0, 40000, 10000):
        tokens = all_tokens[first : first + PERPLEXITY_TOKENS]
        session = model.session()
        peer.reset()
        peer.eval(tokens)
        ours = np.stack([session.feed([token]) for token in tokens])
        results.append([perplexity(ours, tokens), perplexity(peer.scores[: len(tokens)], tokens)])
    mine, other = np.exp(np.log(results).mean(0))
    print(
        f"{path.name}: {len(all_tokens)} tokens are equal; perplexity {mine:.3f} against "
        f"{other:.3f} ({mine / other - 1:+.2%})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--prompt", type=int, default=512, help="tokens to feed at once")
    parser.add_argument("--decode", type=int, default=128, help="tokens to feed one by one")
    parser.add_argument("--target", default="cpu")
    parts = ["speed", "start", "quality"]
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    arguments = parser.parse_args()
    features = llama_cpp.llama_print_system_info().decode()
    print(f"llama-cpp-python {llama_cpp.__version__}, {features}")
    if "AVX2 = 1" not in features and "NEON = 1" not in features:
        raise SystemExit("This llama.cpp has no vector kernels. Install it from source.")
    for path in arguments.files:
        for threads in arguments.threads if "speed" in arguments.parts else []:
            speed(path, threads, arguments)
        if "start" in arguments.parts:
            start(path)
        if "quality" in arguments.parts:
            quality(path)


if __name__ == "__main__":
    main()
