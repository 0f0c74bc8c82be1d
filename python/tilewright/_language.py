import json
import os
import reprlib
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from tilewright import _core
from tilewright._hub import resolve_language_model
from tilewright._pictures import without_pictures
from tilewright._replies import Reply, Stream, reply_of

Messages = str | Iterable[Mapping[str, Any]]
_Location = str | os.PathLike[str]
Tools = Iterable[Mapping[str, Any]] | None


class _Options(TypedDict, total=False):
    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    seed: int | None
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float] | None
    stop: str | Iterable[str] | None
    json: bool
    schema: Mapping[str, Any] | str | None
    grammar: str | None
    regex: str | None
    logprobs: int | None
    speculate: bool
    lora: str | Literal[False] | None


_WHOLE = "a whole number"
_RULES = dict.fromkeys(_Options.__annotations__, "a number") | {
    "max_tokens": _WHOLE,
    "top_k": _WHOLE,
    "logprobs": _WHOLE,
    "seed": "None or a whole number, the seed from 0 up",
    "logit_bias": "a dict from tokens to numbers",
    "stop": "a string or a list of strings",
    "json": "a bool",
    "speculate": "a bool",
    "schema": "a JSON Schema",
    "grammar": "a string",
    "regex": "a string",
    "lora": "the name of an adapter, or False",
}
# Many templates read these, so they are no mistake where one does not.
_COMMON_VARIABLES = {"enable_thinking", "reasoning_effort", "date_string", "add_generation_prompt"}


@contextmanager
def _expecting(rule: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, KeyError):
        raise _core.Error(rule) from None


def _plain(value: Any) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, np.generic):
        return value.item()
    return dict(value) if isinstance(value, Mapping) else list(value)


def _plain_or_none(value: object) -> object:
    """A message may carry objects of the application's own, which no template reads."""
    try:
        return _plain(value)
    except TypeError:
        return None


def _in_core_form(name: str, value: Any) -> object:
    if name == "stop":
        return [value] if isinstance(value, str) else list(value)
    if name == "schema" and not isinstance(value, str):
        return json.dumps(value, default=_plain)
    if name == "logprobs" and isinstance(value, bool):
        return 0 if value else None
    return "" if name == "lora" and value is False else value


def _generation_options(given: Mapping[str, Any]) -> _core.GenerationOptions:
    options = _core.GenerationOptions()
    for name, value in given.items():
        if name not in _RULES:
            raise _core.Error(f"unknown option '{name}'. The options are: {', '.join(_RULES)}")
        if value is None and name in ("logit_bias", "stop", "schema", "grammar", "regex", "lora"):
            continue
        owners = (options, options.sampling, options.format)
        with _expecting(f"{name} must be {_RULES[name]}, but is {reprlib.repr(value)}"):
            setattr(
                next(each for each in owners if hasattr(each, name)),
                name,
                _in_core_form(name, value),
            )
    return options


def _chat(
    messages: Messages, tools: Tools, variables: Mapping[str, Any], choice: str, *, looks: bool
) -> _core.Chat:
    turns = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    with _expecting(
        "messages, tools and variables must be JSON's values, and tool_choice a string"
    ):
        pictures: list[bytes] = []
        if looks and not isinstance(turns, Mapping):
            turns = [without_pictures(turn, pictures) for turn in turns]
        return _core.Chat(
            json.dumps(turns, default=_plain_or_none, skipkeys=True),
            json.dumps(tools, default=_plain),
            json.dumps(variables, default=_plain),
            choice,
            pictures,
        )


def _whole_path(path: _Location) -> str:
    return os.path.abspath(os.fsdecode(resolve_language_model(path)))


def _deliver(generation: _core.Generation, stream: bool) -> Reply | Stream:
    if stream:
        return Stream(generation)
    try:
        generation.finish()
    finally:
        # A traceback would keep it alive, and other calls would go on writing it.
        generation.stop()
    return reply_of(generation)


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
    """A compiled GGUF file, Hugging Face folder, or "hf://OWNER/NAME[/FILE.gguf]".

    Several threads may use it at once, and their calls are batched. `quantize` is "q8_0" or "q4_k".
    `context` is the most tokens in a text, by default the number that the model was trained for.
    `chat_template` is Jinja to run in place of the file's, `draft` a smaller model with the same
    tokens to guess ahead with, and `cache_bytes` a bound on the key-value cache, which takes about
    half as much with `cache_type="q8_0"`. `lora` is an adapter, or a dict of them by the names that
    calls choose with. `projector` is a GGUF file's tower for pictures, and `image_tokens` the most
    that one picture may take.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        threads: int | None = None,
        target: str = "cpu",
        context: int | None = None,
        chat_template: str | None = None,
        draft: str | os.PathLike[str] | None = None,
        cache_bytes: int | None = None,
        quantize: str | None = None,
        cache_type: str = "f16",
        lora: _Location | Mapping[str, _Location] | None = None,
        projector: _Location | None = None,
        image_tokens: int = 2048,
    ) -> None:
        named = lora if isinstance(lora, Mapping) else {} if lora is None else {"default": lora}
        with _expecting(
            "path, draft, projector and each adapter must be paths, target, quantize and "
            "cache_type strings, chat_template the text of a template, and threads, context, "
            "cache_bytes and image_tokens whole numbers"
        ):
            self._settings: dict[str, Any] = {
                "chat_template": chat_template,
                "draft": draft and _whole_path(draft),
                "cache_bytes": cache_bytes,
                "quantize": quantize,
                "cache_type": cache_type,
                "projector": projector and _whole_path(projector),
                "lora": {name: _whole_path(adapter) for name, adapter in named.items()},
                "image_tokens": image_tokens,
            }
            settings = _core.LanguageSettings(**self._settings)
            self._model = _core.LanguageModel(
                resolve_language_model(path), target, threads, context, settings
            )

    def __reduce__(self) -> str | tuple[object, ...]:
        from tilewright._pickles import language_model_3

        compiled_with: Any = self._model.compiled().__reduce__()[1]
        return language_model_3, (*compiled_with, self._settings)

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

    def session(self, *, lora: str | Literal[False] | None = None) -> Session:
        """A new, empty text to feed tokens to."""
        with _expecting(f"lora must be {_RULES['lora']}"):
            return Session(self._model.session("" if lora is False else lora))

    @overload
    def generate(
        self, prompt: str, *, stream: Literal[False] = False, **options: Unpack[_Options]
    ) -> Reply: ...
    @overload
    def generate(
        self, prompt: str, *, stream: Literal[True], **options: Unpack[_Options]
    ) -> Stream: ...
    def generate(
        self, prompt: str, *, stream: bool = False, **options: Unpack[_Options]
    ) -> Reply | Stream:
        """The text that follows `prompt`; with `stream=True`, its pieces as they come.

        By default it takes the likeliest token, 512 times at most. The manual lists the options.
        """
        with _expecting("the prompt must be a string of valid Unicode"):
            generation = self._model.generate(prompt, _generation_options(options))
        return _deliver(generation, stream)

    @overload
    def chat(
        self,
        messages: Messages,
        *,
        tools: Tools = None,
        tool_choice: str = "auto",
        stream: Literal[False] = False,
        **options: Any,
    ) -> Reply: ...
    @overload
    def chat(
        self,
        messages: Messages,
        *,
        tools: Tools = None,
        tool_choice: str = "auto",
        stream: Literal[True],
        **options: Any,
    ) -> Stream: ...
    def chat(
        self,
        messages: Messages,
        *,
        tools: Tools = None,
        tool_choice: str = "auto",
        stream: bool = False,
        **options: Any,
    ) -> Reply | Stream:
        """The assistant's reply to a question, or to dicts of "role" and "content".

        It takes the options of `generate`, and the variables of `render`. `tool_choice` is "auto",
        "none", "required" or a tool's name. Earlier turns are not computed again.
        """
        variables = {
            name: options.pop(name)
            for name in list(options)
            if name not in _RULES and (name in _COMMON_VARIABLES or self._model.reads(name))
        }
        chat = _chat(messages, tools, variables, tool_choice, looks=True)
        return _deliver(self._model.chat(chat, _generation_options(options)), stream)

    def render(self, messages: Messages, tools: Tools = None, **variables: Any) -> str:
        """The prompt that `chat` would build.

        The variables go to the template. Two are Tilewright's own: `now` pins the date and time
        that it reads, and `continue_final_message=True` leaves the last message open.
        """
        return self._model.render(_chat(messages, tools, variables, "auto", looks=False))

    def embed(self, text: str) -> NDArray[np.float32]:
        """A vector of unit length: the mean of the tokens' final states, or as the file asks."""
        with _expecting("the text must be a string of valid Unicode"):
            return self._model.embed(text)

    def export(
        self,
        folder: _Location,
        *,
        target: str | Sequence[str] | None = None,
        name: str | None = None,
    ) -> None:
        """Write a folder with a C library that tokenises and generates, and needs no Tilewright.

        For a GPU's language, it has source that turns tokens into logits.
        """
        self._model.compiled().export(folder, target=target, name=name)
