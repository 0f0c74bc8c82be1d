import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from tilewright import _core

Messages = str | Iterable[Mapping[str, str]]


class _Options(TypedDict, total=False):
    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    seed: int
    json: bool


@contextmanager
def _expecting(rule: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, KeyError):
        raise _core.Error(rule) from None


def _generation_options(given: _Options) -> _core.GenerationOptions:
    options = _core.GenerationOptions()
    for name, value in given.items():
        if name not in _Options.__optional_keys__:
            known = ", ".join(_Options.__annotations__)
            raise _core.Error(f"unknown option '{name}'. The options are: {known}")
        with _expecting(
            "max_tokens, top_k and seed must be whole numbers, the seed from 0 up; temperature, "
            f"top_p and min_p numbers; and json a bool, but they are {given}"
        ):
            setattr(options if hasattr(options, name) else options.sampling, name, value)
    return options


def _pieces(generation: _core.Generation) -> Iterator[str]:
    while (piece := generation.next()) is not None:
        yield piece


def _deliver(generation: _core.Generation, stream: bool) -> str | Iterator[str]:
    return _pieces(generation) if stream else "".join(_pieces(generation))


class Session:
    """A text so far, with its key-value cache. `LanguageModel.session` makes one."""

    def __init__(self, session: _core.Session) -> None:
        self._session = session
        self._lock = threading.Lock()

    @property
    def tokens(self) -> list[int]:
        """All that have been fed."""
        with self._lock:
            return self._session.tokens()

    def feed(self, tokens: Iterable[int]) -> NDArray[np.float32]:
        """Add tokens to the text, and return the logits of the one to come next."""
        with self._lock, _expecting("tokens must be a list of whole numbers"):
            return self._session.feed(list(tokens))


class LanguageModel:
    """A compiled GGUF file. Several threads may use it at once.

    `context` is the most tokens in a text, by default the number that the model was trained for.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        threads: int | None = None,
        target: str = "cpu",
        context: int | None = None,
    ) -> None:
        with _expecting("give a path, a string for target, whole numbers for threads and context"):
            self._model = _core.LanguageModel(path, target, threads, context)

    def __reduce__(self) -> str | tuple[object, ...]:
        return self._model.compiled().__reduce__()

    @property
    def context(self) -> int:
        """The most tokens in a text."""
        return self._model.context()

    def tokenize(
        self, text: str, add_bos: bool | None = None, *, special: bool = True
    ) -> list[int]:
        """By default the file says whether BOS comes first.

        With `special=False`, the name of a control token is taken as plain text.
        """
        with _expecting("the text must be a string of valid Unicode, and the flags bools"):
            return self._model.tokenize(text, add_bos, special)

    def detokenize(self, tokens: Iterable[int]) -> str:
        """Undo `tokenize`. U+FFFD stands for bytes that make no character."""
        with _expecting("tokens must be a list of whole numbers"):
            return self._model.detokenize(list(tokens))

    def session(self) -> Session:
        """A new, empty text to feed tokens to."""
        return Session(self._model.session())

    @overload
    def generate(
        self, prompt: str, *, stream: Literal[False] = False, **options: Unpack[_Options]
    ) -> str: ...
    @overload
    def generate(
        self, prompt: str, *, stream: Literal[True], **options: Unpack[_Options]
    ) -> Iterator[str]: ...
    def generate(
        self, prompt: str, *, stream: bool = False, **options: Unpack[_Options]
    ) -> str | Iterator[str]:
        """The text that follows `prompt`; with `stream=True`, its pieces as they come.

        The options are `max_tokens=512`, `temperature=0` (the likeliest token), `top_k=0` (all),
        `top_p=1`, `min_p=0`, `seed=0`, and `json=False`.
        """
        with _expecting("the prompt must be a string of valid Unicode"):
            generation = self._model.generate(prompt, _generation_options(options))
        return _deliver(generation, stream)

    @overload
    def chat(
        self, messages: Messages, *, stream: Literal[False] = False, **options: Unpack[_Options]
    ) -> str: ...
    @overload
    def chat(
        self, messages: Messages, *, stream: Literal[True], **options: Unpack[_Options]
    ) -> Iterator[str]: ...
    def chat(
        self, messages: Messages, *, stream: bool = False, **options: Unpack[_Options]
    ) -> str | Iterator[str]:
        """The assistant's reply to a question, or to dicts of "role" and "content".

        It takes the options of `generate`. Earlier turns are not computed again.
        """
        with _expecting(
            'messages must be a string, or dicts with the strings "role" and "content"'
        ):
            turns = (
                [("user", messages)]
                if isinstance(messages, str)
                else [(message["role"], message["content"]) for message in messages]
            )
            generation = self._model.chat(turns, _generation_options(options))
        return _deliver(generation, stream)

    def embed(self, text: str) -> NDArray[np.float32]:
        """A vector of unit length: the mean of the tokens' final states, or as the file asks."""
        with _expecting("the text must be a string of valid Unicode"):
            return self._model.embed(text)
