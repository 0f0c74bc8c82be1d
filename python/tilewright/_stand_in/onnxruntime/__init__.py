"""Tilewright, in the place of ONNX Runtime."""

import os
import sys

from tilewright._session import *  # noqa: F403
from tilewright._session.environment import MATCHED_RELEASE

from . import capi  # noqa: F401

__version__ = version = MATCHED_RELEASE
package_name = "onnxruntime"
cuda_version = None

# The real package's tools, such as onnxruntime.quantization, are plain Python. If it is installed,
# they are found there, and run their models here. Our own capi is loaded by now.
sys.modules[__name__].__path__[:0] = [
    folder
    for folder in (os.path.join(entry, "onnxruntime") for entry in sys.path)
    if os.path.isdir(os.path.join(folder, "quantization"))
][:1]
