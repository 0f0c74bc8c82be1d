"""Tilewright compiles models to fast native code."""

from tilewright._compile import compile
from tilewright._core import Error, Model, __version__

__all__ = ["Error", "Model", "__version__", "compile"]
