"""The wheel's `tilewright` command, whose code is in the extension.

This module is outside the package, so that starting it imports neither the package nor NumPy.
"""

import ctypes
import os
import signal
import sys
from importlib.machinery import PathFinder
from typing import NoReturn

_PACKAGE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "tilewright")
_FLAGS_FOR_MODELS = ("--draft", "--lora", "--projector")


def _become_python(arguments: list[str]) -> NoReturn:
    """The variable puts the stand-in first for the program's own subprocesses too."""
    folders = [os.path.join(_PACKAGE, "_stand_in"), os.environ.get("PYTHONPATH", "")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    os.execv(sys.executable, [sys.executable, *arguments])


def _download_models(arguments: list[str]) -> None:
    """The model comes just after the command. A prompt may look like a name too, and stays."""
    for at, word in enumerate(arguments):
        flag = arguments[at - 1]
        name, equals, url = word.rpartition("=") if flag == "--lora" else ("", "", word)
        if not url.startswith("hf://") or (at != 2 and flag not in _FLAGS_FOR_MODELS):
            continue
        from tilewright import Error, _hub

        try:
            arguments[at] = name + equals + _hub.resolve_language_model(url)
        except Error as error:
            sys.exit(f"tilewright: {error}")


def main() -> int:
    if sys.argv[1:2] == ["exec"] and sys.argv[2:] not in ([], ["-h"], ["--help"]):
        _become_python(sys.argv[2:])
    extension = PathFinder.find_spec("_core", [_PACKAGE])
    if extension is None:
        sys.exit("tilewright: the package has no extension for this Python. Install it again")
    # Python handles or ignores these, and they must end the command as they end the executable.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    _download_models(sys.argv)
    words = (ctypes.c_char_p * (len(sys.argv) + 1))(*map(os.fsencode, sys.argv))
    return int(ctypes.CDLL(extension.origin).tilewright_main(len(sys.argv), words))
