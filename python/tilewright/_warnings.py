import sys
import warnings
from pathlib import Path


class PerformanceWarning(UserWarning):
    """Heavy work stayed scalar. The message names the node and the reason."""

    __module__ = "tilewright"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(Path(__file__).parent):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_of_cliff(message: str) -> None:
    warn(f"{message}. explain() has more", PerformanceWarning)


def warn_of_no_effect(option: str, reason: str) -> None:
    warn(f"{option} has no effect in Tilewright: {reason}")
