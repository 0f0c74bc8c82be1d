"""What a language model writes."""

import json
import threading
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilewright import _core


@dataclass(frozen=True)
class Usage:
    """Counts of tokens. It can be indexed by their names too."""

    prompt_tokens: int
    completion_tokens: int
    #: Those of the prompt that were not computed again.
    cached_tokens: int = field(compare=False)

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __getitem__(self, name: str) -> int:
        return {**vars(self), "total_tokens": self.total_tokens}[name]  # type: ignore[no-any-return]


class Logprob(NamedTuple):
    token: int
    logprob: float
    #: The likeliest tokens in its place, in order.
    top: dict[int, float]


class Reply(str):
    """All that the model wrote; but with tools or a constraint, its answer alone."""

    answer: str
    thoughts: str
    #: As they go back into a message: {"id", "type", "function": {"name", "arguments"}}.
    tool_calls: list[dict[str, Any]]
    logprobs: list[Logprob]
    #: "stop", "length" or "tool_calls"; and None while a stream goes on.
    finish_reason: str | None
    usage: Usage


def reply_of(generation: _core.Generation) -> Reply:
    own = generation.reply()
    reply = Reply(own.text)
    reply.answer, reply.thoughts = own.answer, own.thoughts
    reply.tool_calls = json.loads(own.calls())
    reply.logprobs = [
        Logprob(score.token, score.logprob, {each.token: each.logprob for each in score.likeliest})
        for score in own.scores
    ]
    reply.finish_reason = own.finish() or None
    reply.usage = Usage(*own.usage())
    return reply


class Stream(Generator[str, None, None]):
    """The pieces of a reply as they come, each of whole characters."""

    def __init__(self, generation: _core.Generation) -> None:
        self._generation = generation
        self._lock = threading.Lock()

    def send(self, value: None) -> str:
        with self._lock:
            while not self._generation.is_finished():
                if piece := self._generation.next():
                    return piece
        raise StopIteration

    def throw(self, *error: Any) -> str:
        """Stop writing, and raise the error. `close` does so too."""
        with self._lock:
            self._generation.stop()
        return super().throw(*error)

    @property
    def reply(self) -> Reply:
        """All the pieces so far, and at the end why it ended."""
        with self._lock:
            return reply_of(self._generation)
