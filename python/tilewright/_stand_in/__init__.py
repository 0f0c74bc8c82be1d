"""This folder holds a package named onnxruntime, which wins once the folder leads Python's path."""

import importlib
import sys
from pathlib import Path

from tilewright import _core
from tilewright._session import InferenceSession

_FOLDER = Path(__file__).parent


def replace_onnxruntime() -> None:
    """From here on, `import onnxruntime` gives Tilewright's stand-in.

    Call it before anything imports the real package. Calling it again does nothing.
    """
    if (loaded := sys.modules.get("onnxruntime")) is not None:
        if getattr(loaded, "InferenceSession", None) is InferenceSession:
            return
        raise _core.Error(
            "it is too late to replace onnxruntime, which has been imported already. Call "
            "replace_onnxruntime() before importing the packages that use it, or start the "
            "program with `tilewright exec`"
        )
    # Unlike an import hook, the path also reaches the processes that multiprocessing spawns.
    sys.path.insert(0, str(_FOLDER))
    sys.modules.pop("onnxruntime", None)
    importlib.import_module("onnxruntime")
