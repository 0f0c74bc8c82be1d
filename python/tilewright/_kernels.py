import os
from pathlib import Path

from tilewright import _core
from tilewright._sources import make_options


def parse(source: str | os.PathLike[str], *, function: str | None = None) -> _core.PrimFunc:
    """Read TensorIR script, given as text or as a `pathlib.Path`.

    If it holds several functions, `function` names one; the default is `main`.
    """
    if not isinstance(source, str | os.PathLike) or not isinstance(function, str | None):
        raise _core.Error(
            "parse takes text or a path, and a function's name, but got "
            f"a {type(source).__name__} and {function!r}"
        )
    if isinstance(source, str):
        return _core.parse(source.encode(errors="replace"), b"<script>", 1, function or "", {})
    try:
        text = Path(source).read_bytes()
    except ValueError:
        raise _core.Error(f"expected a valid path, but got {source!r}") from None
    except OSError as error:
        raise _core.Error(f"cannot read '{os.fspath(source)}': {error.strerror}") from None
    return _core.parse(text, os.fsencode(source), 1, function or "", {})


def auto_schedule(
    func: _core.PrimFunc, target: str = "cpu", *, threads: int | None = None
) -> _core.Schedule:
    """The schedule that `compile` would choose, to read or to carry on from."""
    return _core.choose_schedule(func, make_options(target, threads, None))
