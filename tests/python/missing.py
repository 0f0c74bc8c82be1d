"""What to do about a program or a driver that `make test` installs, and that is not there."""

import os
import shutil

import pytest


def lacks(reason):
    """Skips the test. In CI that would hide it for good, so there it fails."""
    if os.environ.get("TILEWRIGHT_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


def require_programs(*programs):
    if absent := [program for program in programs if not shutil.which(program)]:
        lacks(f"needs {', '.join(absent)}")
