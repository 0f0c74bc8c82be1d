"""Keeps a server busy with clients good and bad, and checks each answer and its memory.

python bench/server_soak.py FILE [--minutes 10] [--clients 32]
"""

import argparse
import contextlib
import json
import random
import re
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

from servers import TILEWRIGHT, Server, serving

CHAT = "/v1/chat/completions"
MANUAL = "\n".join(topics.values())
SCHEMA = {"type": "object", "properties": {"topic": {"type": "string"}}, "required": ["topic"]}
#: How much more memory the last third of the time may take than the one before it.
MOST_GROWTH = 1.03


def question(seed: int) -> dict[str, Any]:
    draw = random.Random(seed)
    start = draw.randrange(len(MANUAL) - 2000)
    text = "Sum this up:\n" + MANUAL[start : start + draw.choice([50, 200, 400, 2000])]
    body = {"messages": [{"role": "user", "content": text}], "seed": seed}
    form = {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}
    return body | {"max_tokens": draw.randrange(1, 100)} | (form if seed % 4 == 0 else {})


def require(condition: bool, what: object) -> None:
    if not condition:
        raise RuntimeError(f"a wrong answer: {what!r:.500}")


class Client:
    def __init__(self, server: Server, known: list[str], seed: int) -> None:
        self.server, self.known, self.random = server, known, random.Random(seed)

    def ask_again(self) -> None:
        seed = self.random.randrange(len(self.known))
        *events, done, _ = self.server.call(CHAT, question(seed) | {"stream": True})[1].split(
            b"\n\n"
        )
        deltas = [json.loads(event[len("data: ") :])["choices"][0]["delta"] for event in events]
        text = "".join(delta.get("content", "") for delta in deltas)
        require(done == b"data: [DONE]" and text == self.known[seed], text)

    def ask_anew(self) -> None:
        reply = self.server.answer(CHAT, question(self.random.getrandbits(60)))
        require(reply["choices"][0]["finish_reason"] in ("stop", "length"), reply)

    def embed(self) -> None:
        reply = self.server.answer("/v1/embeddings", {"input": [str(self.random.random())] * 3})
        require(len(reply["data"]) == 3, reply)

    def hang_up(self) -> None:
        more = {"max_tokens": 2000, "stream": self.random.random() < 0.5}
        with contextlib.closing(
            self.server.send(CHAT, question(self.random.getrandbits(60)) | more)
        ):
            time.sleep(self.random.expovariate(0.5))

    def send_a_bad_body(self) -> None:
        bodies = [b"{", self.random.randbytes(5000), b"[" * 100_000, b" " * (9 << 20)]
        long = {"messages": [{"role": "user", "content": MANUAL}]}
        wrong = [long, question(1) | {"regex": "(("}, question(1) | {"top_p": "high"}]
        status, text = self.server.call(CHAT, self.random.choice([*bodies, *wrong]))
        require(status in (400, 413) and "error" in json.loads(text), text)

    def speak_no_http(self) -> None:
        half = b"POST /v1/completions HTTP/1.1\r\nContent-Length: 99\r\n\r\n{"
        with socket.create_connection(("127.0.0.1", self.server.port)) as connection:
            connection.sendall(self.random.choice([half, self.random.randbytes(300)]))
            time.sleep(self.random.random())

    def run(self, deadline: float) -> Counter[str]:
        good = [self.ask_again, self.ask_again, self.ask_anew, self.ask_anew, self.embed]
        done: Counter[str] = Counter()
        while time.monotonic() < deadline:
            act = self.random.choice(
                [*good, self.hang_up, self.send_a_bad_body, self.speak_no_http]
            )
            act()
            done[act.__name__] += 1
        return done


def resident_megabytes(server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--clients", type=int, default=32)
    arguments = parser.parse_args()
    with serving(TILEWRIGHT, "serve", arguments.file) as server:
        replies = [server.answer(CHAT, question(seed)) for seed in range(40)]
        known = [reply["choices"][0]["message"]["content"] for reply in replies]
        deadline = time.monotonic() + 60 * arguments.minutes
        sizes: list[float] = []
        with ThreadPoolExecutor(arguments.clients) as pool:
            clients = [Client(server, known, seed) for seed in range(arguments.clients)]
            runs = [pool.submit(client.run, deadline) for client in clients]
            while time.monotonic() < deadline:
                time.sleep(1)
                sizes.append(resident_megabytes(server))
                if len(sizes) % 60 == 0:
                    print(
                        f"minute {len(sizes) // 60}: at most {max(sizes[-60:]):.0f} MB", flush=True
                    )
            print(dict(sum((run.result() for run in runs), Counter[str]())))
        time.sleep(1)
        metrics = server.call("/metrics")[1].decode()
        print(*re.findall(r"^tilewright_\w+_total.*", metrics, re.MULTILINE), sep="\n")
    third = len(sizes) // 3
    if "\ntilewright_cache_held_bytes 0\n" not in metrics or server.process.returncode != 0:
        raise SystemExit("the server still holds pages, or did not end well")
    if max(sizes[-third:]) > MOST_GROWTH * max(sizes[third:-third]):
        raise SystemExit("the memory keeps growing")


if __name__ == "__main__":
    main()
