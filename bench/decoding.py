"""What guessing ahead gains, and what it and constraints cost, on an instruction-tuned model.

python bench/decoding.py FILE [--draft FILE] [--parts speculation constraints]
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tilewright as tw

STORY = (
    "The ferry left the harbour at six, before the fog had lifted. Marta stood at the rail with a "
    "flask of tea and counted the buoys, as her father had taught her. There were fourteen between "
    "the pier and the open sea, and each had a bell of its own. At the ninth the engine coughed "
    "twice and stopped. Nobody spoke. The captain came down the ladder with a spanner in his hand, "
    "nodded to Marta, and went below. Ten minutes later they were moving again, and the gulls had "
    "found them."
)
CODE = """def summarise(rows):
    total = 0
    largest = None
    for row in rows:
        if row["price"] is None:
            continue
        total += row["price"] * row["count"]
        if largest is None or row["price"] > largest["price"]:
            largest = row
    average = total / len(rows) if rows else 0
    return {"total": total, "average": average, "largest": largest}"""
TASKS: dict[str, tuple[str, dict[str, Any]]] = {
    "copying": (f"Repeat this text word for word:\n\n{STORY}", {}),
    "editing prose": (f"Repeat this text, but with the name Ingrid for Marta:\n\n{STORY}", {}),
    "editing code": (f"Rename `total` to `amount` in this function:\n\n```python\n{CODE}\n```", {}),
    "an essay": ("Write a long essay about the history of glass.", {}),
    "a sampled story": ("Write a long story about a lighthouse.", {"temperature": 0.8}),
    "new code": ("Write a Python class for a bounded queue, with tests.", {}),
}
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "born": {"type": "string", "format": "date"},
        "hobbies": {"type": "array", "items": {"type": "string"}, "maxItems": 4},
        "biography": {"type": "string", "maxLength": 200},
    },
    "required": ["name", "age", "born", "hobbies", "biography"],
}
CONSTRAINTS: dict[str, dict[str, Any]] = {
    "a loose schema": {"schema": {"type": "array", "items": {"type": "object"}, "minItems": 30}},
    "a strict schema": {"schema": {"type": "array", "items": PERSON, "minItems": 5}},
    "a regular expression": {"regex": r"([A-Z][a-z]+ [A-Z][a-z]+, \d{1,2}: [a-z ,]+\.\n){30}"},
    "a grammar": {"grammar": 'root ::= ("- " word (" " word)* "\\n"){30}\nword ::= [^ \\n]+'},
}
TOKENS = 160


def timed(lm: tw.LanguageModel, question: str, **options: Any) -> tuple[float, tw.Reply]:
    """Seconds for each token. The prompt's pages are there already, so this is decoding alone."""
    lm.chat(question, max_tokens=1)
    start = time.perf_counter()
    reply = lm.chat(question, max_tokens=TOKENS, stream=False, **options)
    return (time.perf_counter() - start) / reply.usage.completion_tokens, reply


def speculation(lm: tw.LanguageModel, rounds: int) -> Iterator[str]:
    for name, (question, options) in TASKS.items():
        gains = []
        for _ in range(rounds):
            plain, expected = timed(lm, question, speculate=False, **options)
            guessed, reply = timed(lm, question, **options)
            if reply != expected:
                raise SystemExit(f"{name}: guessing has changed the text")
            gains.append(plain / guessed)
        yield f"{name}: {statistics.median(gains):.2f}x of {1 / plain:.0f} tokens/s"


def constraints(lm: tw.LanguageModel, rounds: int) -> Iterator[str]:
    """The time includes reading the constraint, which each call does anew."""
    question = "Write a long list of invented people in JSON, with their ages and biographies."
    for name, constraint in CONSTRAINTS.items():
        costs = []
        for _ in range(rounds):
            free, _ = timed(lm, question, speculate=False)
            bound, _ = timed(lm, question, speculate=False, **constraint)
            costs.append(bound / free - 1)
        yield f"{name}: {statistics.median(costs):+.1%} on {1000 * free:.1f} ms a token"


def main() -> None:
    parts = {"speculation": speculation, "constraints": constraints}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--draft", type=Path)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    given = parser.parse_args()
    lm = tw.LanguageModel(given.file, threads=given.threads, target=given.target, draft=given.draft)
    for part in given.parts:
        for line in parts[part](lm, given.rounds):
            print(line, flush=True)


if __name__ == "__main__":
    main()
