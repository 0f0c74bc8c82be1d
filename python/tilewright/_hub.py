"""Models by name, from the Hugging Face Hub."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from tilewright import _core

_SCHEME = "hf://"
_Source = TypeVar("_Source")


_CHECKPOINT = [
    "*config.json",
    "tokenizer.json",
    "chat_template.*",
    "model*.safetensors*",
    "adapter_model.safetensors",
]


@contextmanager
def _hub_for(url: str, what: str) -> Iterator[Any]:
    try:
        import huggingface_hub
    except ImportError:
        raise _core.Error(f"'{url}' needs huggingface_hub: pip install 'tilewright[hub]'") from None
    try:
        yield huggingface_hub
    except Exception as error:  # Its HTTP library's errors have no base in common with its own.
        raise _core.Error(f"cannot get {what} for '{url}': {error}") from error


def _download(url: str, repository: str, file: str, revision: str | None) -> Path:
    with _hub_for(url, f"'{file}'") as hub:
        return Path(hub.hf_hub_download(repository, file, revision=revision))


def resolve_language_model(source: _Source) -> _Source | str:
    """As `resolve`, but a name without a file stands for its folder."""
    if not isinstance(source, str) or not (
        name := re.fullmatch(_SCHEME + "([^/]+/[^/]+)/?", source)
    ):
        return resolve(source)
    repository, _, revision = name[1].partition("@")
    with _hub_for(source, "the files") as hub:
        return str(
            hub.snapshot_download(repository, revision=revision or None, allow_patterns=_CHECKPOINT)
        )


def resolve(source: _Source) -> _Source | str:
    """The local path of "hf://OWNER/NAME[@REVISION]/FILE". Any other source stays as it is."""
    if not isinstance(source, str) or not source.startswith(_SCHEME):
        return source
    parts = source.removeprefix(_SCHEME).split("/")
    if len(parts) < 3 or not all(parts):
        raise _core.Error(
            f"'{source}' must have the form hf://OWNER/NAME/FILE, "
            "or for a language model hf://OWNER/NAME"
        )
    repository, _, revision = "/".join(parts[:2]).partition("@")
    file = "/".join(parts[2:])
    path = _download(source, repository, file, revision or None)
    # A snapshot's folder is named after its commit, from which the other files must come too.
    commit = path.parents[len(parts) - 3].name
    if split := re.fullmatch(r"(.*)-00001-of-(\d{5})\.gguf", file):
        for part in range(2, int(split[2]) + 1):
            _download(source, repository, f"{split[1]}-{part:05}-of-{split[2]}.gguf", commit)
    if _core.kind_of(path) == _core.SourceKind.MODEL:
        for location in _core.external_files(path):
            # Compiling refuses data outside the model's folder.
            if not posixpath.isabs(location) and ".." not in location.split("/"):
                beside = posixpath.normpath(posixpath.join(posixpath.dirname(file), location))
                _download(source, repository, beside, commit)
    return str(path)
