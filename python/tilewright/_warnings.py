import sys
import warnings
from pathlib import Path


class PerformanceWarning(UserWarning):
    """Heavy work stayed scalar. The message names the node and the reason."""

    __module__ = "tilewright"


def warn_of_cliff(message: str) -> None:
    """Warn at the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        frame, level = frame.f_back, level + 1
    warnings.warn(f"{message}. explain() has more", PerformanceWarning, stacklevel=level)
