"""Expressions that only remember how they were written."""

from collections.abc import Callable


def _operator(pattern: str) -> Callable[..., "Spelling"]:
    return lambda *operands: Spelling(pattern.format(*map(repr, operands)))


class Spelling:
    """An expression such as `T.Buffer((n,), "float32")`, kept as text."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text

    def __call__(self, *args: object, **kwargs: object) -> "Spelling":
        spelled = [*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]
        return Spelling(f"{self}({', '.join(spelled)})")

    # Without this, Python would iterate through __getitem__ for ever.
    __iter__ = None
    __getitem__ = _operator("{}[{}]")
    __neg__ = _operator("(-{})")
    __add__, __radd__ = _operator("({} + {})"), _operator("({1} + {0})")
    __sub__, __rsub__ = _operator("({} - {})"), _operator("({1} - {0})")
    __mul__, __rmul__ = _operator("({} * {})"), _operator("({1} * {0})")
    __mod__, __rmod__ = _operator("({} % {})"), _operator("({1} % {0})")
    __floordiv__, __rfloordiv__ = _operator("({} // {})"), _operator("({1} // {0})")
    __truediv__, __rtruediv__ = _operator("({} / {})"), _operator("({1} / {0})")
    __lt__, __le__ = _operator("({} < {})"), _operator("({} <= {})")
    __gt__, __ge__ = _operator("({} > {})"), _operator("({} >= {})")
