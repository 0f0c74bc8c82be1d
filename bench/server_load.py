"""`tilewright serve` in turns with llama.cpp's server: throughput, and time to the first token.

python bench/server_load.py LLAMA_SERVER FILE... [--callers 8] [--threads 2]
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from servers import TILEWRIGHT, Server, serving

# llama.cpp's defaults, for both.
SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}
# Those of SmolLM2's tokeniser, which all of gguf_files.py's models have.
NO_END = {str(token): -100 for token in range(17)}
SHORT_PROMPT, LONG_PROMPT, REPLY = 8, 256, 96


def request(prompt: int, reply: int) -> dict[str, object]:
    """The prompt is new each time, so that neither server can reuse anything."""
    tokens = random.choices(range(100, 30000), k=prompt)
    return {"prompt": tokens, "max_tokens": reply, "logit_bias": NO_END, **SAMPLING}


def tokens_per_second(callers: int, server: Server) -> float:
    bodies = [request(SHORT_PROMPT, REPLY) for _ in range(callers)]
    start = time.perf_counter()
    with ThreadPoolExecutor(callers) as pool:
        replies = list(pool.map(partial(server.answer, "/v1/completions"), bodies))
    count: int = sum(reply["usage"]["completion_tokens"] for reply in replies)
    return count / (time.perf_counter() - start)


def first_token_milliseconds(writers: int, server: Server) -> float:
    """For a long prompt, while others are being written to."""
    body = {"stream": True}
    others = [server.send("/v1/completions", request(1, 900) | body) for _ in range(writers)]
    streams = [other.getresponse() for other in others]
    for stream in streams:
        stream.readline()
    start = time.perf_counter()
    server.answer("/v1/completions", request(LONG_PROMPT, 1))
    seconds = time.perf_counter() - start
    for stream, other in zip(streams, others, strict=True):
        stream.close()
        other.close()
    return 1000 * seconds


def race(measure: Callable[[Server], float], servers: list[Server], rounds: int) -> list[float]:
    def turn(server: Server) -> float:
        # The last one must notice that its clients have gone, and this one page its weights in.
        time.sleep(1)
        server.answer("/v1/completions", request(SHORT_PROMPT, 4))
        return measure(server)

    rows = [[turn(server) for server in servers] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="the program llama-server")
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--callers", type=int, default=8)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--target", default="cpu")
    arguments = parser.parse_args()
    callers, threads = arguments.callers, ["--threads", arguments.threads]
    measures = {
        "tokens/s, 1 caller": partial(tokens_per_second, 1),
        f"tokens/s, {callers} callers": partial(tokens_per_second, callers),
        "ms to the first token, alone": partial(first_token_milliseconds, 0),
        f"ms to the first token, among {callers}": partial(first_token_milliseconds, callers - 1),
    }
    slots = ["--parallel", callers, "--ctx-size", 1024 * callers]
    for path in arguments.files:
        with (
            serving(TILEWRIGHT, "serve", path, *threads, "--target", arguments.target) as ours,
            serving(arguments.peer, "-m", path, *threads, *slots, "-fa", "on") as flash,
            serving(arguments.peer, "-m", path, *threads, *slots, "-fa", "off") as plain,
        ):
            for name, measure in measures.items():
                mine, *others = race(measure, [ours, flash, plain], arguments.rounds)
                best = max(others) if name.startswith("tokens") else min(others)
                print(f"{path.name}, {name}: {mine:.1f} against {best:.1f}", flush=True)


if __name__ == "__main__":
    main()
