"""Classes that clients import, or name in annotations, but that cannot be used."""

from typing import NoReturn

from tilewright._session import errors


class _Unsupported(type):
    def __call__(cls, *arguments: object, **keywords: object) -> NoReturn:
        raise errors.NotImplemented(f"Tilewright has no {cls.__name__}")


class AdapterFormat(metaclass=_Unsupported): ...


class LoraAdapter(metaclass=_Unsupported): ...


class ModelCompiler(metaclass=_Unsupported): ...


class OrtEpDevice(metaclass=_Unsupported): ...


class OrtHardwareDevice(metaclass=_Unsupported): ...


class SparseTensor(metaclass=_Unsupported): ...
