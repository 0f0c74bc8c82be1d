"""ONNX Runtime's exceptions, each of which is a `tilewright.Error` too."""

# ruff: noqa: N818

from collections.abc import Iterator
from contextlib import contextmanager

from tilewright._core import Error

__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
]


class DeviceReset(Error): ...


class EPFail(Error): ...


class EngineError(Error): ...


class Fail(Error): ...


class InvalidArgument(Error): ...


class InvalidGraph(Error): ...


class InvalidProtobuf(Error): ...


class ModelLoadCanceled(Error): ...


class ModelLoaded(Error): ...


class ModelRequiresCompilation(Error): ...


class NoModel(Error): ...


class NoSuchFile(Error): ...


class NotFound(Error): ...


class NotImplemented(Error): ...


class RuntimeException(Error): ...


# Which of these ONNX Runtime raises depends on the operator, so a client may catch any of them.


class CannotCompile(Fail, InvalidGraph, NotImplemented): ...


class CannotRun(Fail, InvalidArgument, RuntimeException, RuntimeError): ...


class BadValue(InvalidArgument, ValueError):
    """Where ONNX Runtime raises a plain ValueError."""


class BadRequest(InvalidArgument, RuntimeError):
    """Where ONNX Runtime raises a plain RuntimeError."""


@contextmanager
def raised_as(kind: type[Error]) -> Iterator[None]:
    """Gives a plain Error this type. A subclass, such as InternalError, keeps its own."""
    try:
        yield
    except Error as error:
        if type(error) is not Error:
            raise
        raise kind(str(error)) from None
