"""Models by name, from the Hugging Face Hub."""

import posixpath
from pathlib import Path
from typing import TypeVar

from tilewright import _core

_SCHEME = "hf://"
_Source = TypeVar("_Source")


def _download(url: str, repository: str, file: str, revision: str | None) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise _core.Error(f"'{url}' needs huggingface_hub: pip install 'tilewright[hub]'") from None
    try:
        return Path(hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # Its HTTP library's errors have no base in common with its own.
        raise _core.Error(f"cannot get '{file}' for '{url}': {error}") from error


def resolve(source: _Source) -> _Source | str:
    """The local path of "hf://OWNER/NAME[@REVISION]/FILE". Any other source stays as it is."""
    if not isinstance(source, str) or not source.startswith(_SCHEME):
        return source
    parts = source.removeprefix(_SCHEME).split("/")
    if len(parts) < 3 or not all(parts):
        raise _core.Error(f"'{source}' must have the form hf://OWNER/NAME/FILE")
    repository, _, revision = "/".join(parts[:2]).partition("@")
    file = "/".join(parts[2:])
    path = _download(source, repository, file, revision or None)
    if _core.kind_of(path) == _core.SourceKind.MODEL:
        # A snapshot's folder is named after its commit, from which the data must come too.
        commit = path.parents[len(parts) - 3].name
        for location in _core.external_files(path):
            # Compiling refuses data outside the model's folder.
            if not posixpath.isabs(location) and ".." not in location.split("/"):
                beside = posixpath.normpath(posixpath.join(posixpath.dirname(file), location))
                _download(source, repository, beside, commit)
    return str(path)
