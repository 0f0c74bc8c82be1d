"""The pictures in a chat's messages, in the forms that transformers and OpenAI take."""

import base64
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilewright import _core


def _from_url(url: object) -> bytes:
    if not isinstance(url, str) or not url.startswith("data:") or ";base64," not in url:
        raise _core.Error("a picture's URL must be a data URL in base64. No other is fetched")
    try:
        return base64.b64decode(url.partition(";base64,")[2])
    except ValueError as error:
        raise _core.Error(f"a picture's base64 is damaged: {error}") from None


def _file_of(part: Mapping[str, Any]) -> bytes:
    if "url" in part or part["type"] == "image_url":
        url = part.get("image_url", part)
        return _from_url(url.get("url") if isinstance(url, Mapping) else url)
    given = part.get("image", part.get("path"))
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    if isinstance(given, str) and given.startswith(("data:", "http://", "https://")):
        return _from_url(given)
    if isinstance(given, str | os.PathLike):
        try:
            return Path(given).read_bytes()
        except OSError as error:
            shown = os.fsdecode(given)[:200]
            raise _core.Error(f"cannot read the picture '{shown}': {error.strerror}") from None
    if not hasattr(given, "convert"):
        raise _core.Error('a part\'s "image" must be a path, the bytes of a file or a PIL image')
    from PIL import ImageOps

    upright = ImageOps.exif_transpose(given)
    file = io.BytesIO()
    # Converting would clip 16 bits, not scale them.
    in_png = upright if upright.mode.startswith("I;16") else upright.convert("RGBA")
    in_png.save(file, "PNG", compress_level=0)
    return file.getvalue()


def without_pictures(message: Any, files: list[bytes]) -> Any:
    """The message as a template takes it. The files of its pictures are added to `files`."""
    if isinstance(message, Mapping) and message.get("images"):
        raise _core.Error('a message\'s pictures must be parts of its "content", not "images"')
    if not isinstance(message, Mapping) or not isinstance(message.get("content"), list | tuple):
        return message
    parts = list(message["content"])
    for at, part in enumerate(parts):
        kind = part.get("type") if isinstance(part, Mapping) else None
        if kind in ("image", "image_url"):
            files.append(_file_of(part))
            parts[at] = {"type": "image"}
        elif kind != "text":
            raise _core.Error(f"a part's type must be text, image or image_url, not {kind!r}")
    return {**message, "content": parts}
