"""Several kernels under one name, as TVM's `IRModule` holds them."""

import textwrap
from collections.abc import Iterator, Mapping

from tilewright import _core


class IRModule(Mapping[str, _core.PrimFunc]):
    """`PrimFunc`s by name. Where one kernel is expected, it stands for its only one, or `main`."""

    def __init__(self, functions: Mapping[str, _core.PrimFunc]) -> None:
        self._functions = dict(functions)
        self._is_scheduled = False
        for name, func in self._functions.items():
            if not isinstance(func, _core.PrimFunc):
                raise _core.Error(f"'{name}' must be a PrimFunc, but is a {type(func).__name__}")

    def __getitem__(self, name: str) -> _core.PrimFunc:
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def script(self) -> str:
        bodies = [
            func.script().replace(f"def {func.name}(", f"def {name}(", 1)
            for name, func in self.items()
        ]
        return "@I.ir_module\nclass Module:\n" + textwrap.indent("\n".join(bodies), "    ")

    __repr__ = script

    def show(self) -> None:
        print(self.script())

    def _entry(self) -> _core.PrimFunc | _core.Schedule:
        if len(self) != 1 and "main" not in self:
            raise _core.Error(
                f"the module has no 'main'. Choose one of ({', '.join(self)}), as in module[name]"
            )
        func = self["main"] if "main" in self else next(iter(self.values()))
        return _core.Schedule(func) if self._is_scheduled else func


IRModule.__module__ = "tilewright"


def module_of(schedule: _core.Schedule) -> IRModule:
    module = IRModule({schedule.func.name: schedule.func})
    module._is_scheduled = True
    return module


class Trace(str):
    """Python that repeats a schedule's primitives."""

    def show(self) -> None:
        print(self)
