"""The wheel's `tilewright` command, whose code is in the extension.

This module is outside the package, so that starting it imports neither the package nor NumPy.
"""

import ctypes
import os
import signal
import sys
from importlib.machinery import PathFinder


def main() -> int:
    extension = PathFinder.find_spec("_core", [os.path.dirname(__file__) + "/tilewright"])
    if extension is None:
        sys.exit("tilewright: the package has no extension for this Python. Install it again")
    # Python handles or ignores these, and they must end the command as they end the executable.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    words = (ctypes.c_char_p * (len(sys.argv) + 1))(*map(os.fsencode, sys.argv))
    return int(ctypes.CDLL(extension.origin).tilewright_main(len(sys.argv), words))
