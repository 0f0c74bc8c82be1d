import subprocess
import sys
from pathlib import Path

import pytest
from missing import require_programs

from tilewright import LanguageModel, _core


def pytest_runtest_setup(item):
    for mark in item.iter_markers("programs"):
        require_programs(*mark.args)


@pytest.fixture(autouse=True)
def bugs(monkeypatch):
    """An InternalError is an Error too, so a test that expects a refusal would pass on a bug."""
    raised = []
    monkeypatch.setattr(_core.InternalError, "__init__", lambda _, *message: raised.append(message))
    yield
    assert not raised


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def load_model(tmp_path_factory):
    """Takes a model of gguf_models."""
    return lambda model, **options: LanguageModel(
        model.write(tmp_path_factory.mktemp("gguf") / "model.gguf"), **options
    )


@pytest.fixture(scope="session")
def program():
    """The command, from the build folder or the environment that the package came from."""
    places = [Path(_core.__file__).parents[2], Path(sys.executable).parent]
    return next(place / "tilewright" for place in places if (place / "tilewright").is_file())


@pytest.fixture
def tilewright(tmp_path, program):
    """Runs the command in the test's folder. Returns its output, or its message if it must fail."""

    def run(line, status=0):
        done = subprocess.run(
            [program, *line.split()], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert done.returncode == status and "internal error" not in done.stderr, done.stderr
        return done.stderr if status else done.stdout

    return run
