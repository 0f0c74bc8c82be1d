"""From a session's arguments to a compiled model."""

import os
import tempfile
from pathlib import Path

from tilewright import _core
from tilewright._compile import require_model_or_kernel
from tilewright._hub import resolve
from tilewright._session import errors
from tilewright._session.descriptions import describe
from tilewright._session.environment import global_pool
from tilewright._session.options import SessionOptions
from tilewright._sources import ModelSource, Shapes, is_kernel, make_options, open_source
from tilewright._warnings import warn

_EXTERNAL_FOLDER = "session.model_external_initializers_file_folder_path"


def _bytes_of(source: ModelSource) -> bytes:
    if isinstance(source, str | os.PathLike):
        return Path(source).read_bytes()
    return (
        bytes(source)
        if isinstance(source, bytes | bytearray | memoryview)
        else source.SerializeToString()
    )


def _open(source: ModelSource, options: SessionOptions, shapes: Shapes | None) -> _core.Source:
    wanted = (
        options.intra_op_num_threads if options.use_per_session_threads else global_pool.threads
    )
    threads = None if isinstance(wanted, int) and wanted <= 0 else wanted
    folder = options.entries.get(_EXTERNAL_FOLDER, "")
    if options.external_files or folder:
        settings = make_options("cpu", threads, shapes)
        opened = _core.open_onnx(_bytes_of(source), options.external_files, b"", settings, folder)
    else:
        opened = open_source(source, threads=threads, shapes=shapes)
    return opened.with_initializers(options.initializers) if options.initializers else opened


def _fixed_shapes(opened: _core.Source, options: SessionOptions) -> Shapes:
    """The inputs in which no extent stays open."""
    shapes = {}
    for each in describe(_core.declarations(opened)[0], options.fixed_extents):
        extents = [extent for extent in each.shape if isinstance(extent, int)]
        if extents and extents == each.shape:
            shapes[each.name] = extents
    return shapes


def _save_unchanged(source: ModelSource, options: SessionOptions) -> None:
    """Clients that ask for the optimised model load it on their next start, so they get a model."""
    target = Path(options.optimized_model_filepath)
    beside = _core.external_files(source) if isinstance(source, str | os.PathLike) else None
    has_parts = (
        beside
        or options.external_files
        or options.initializers
        or _EXTERNAL_FOLDER in options.entries
    )
    if (
        has_parts
        or target.suffix == ".ort"
        or options.entries.get("session.save_model_format") == "ORT"
    ):
        warn(f"'{target}' is not written: Tilewright keeps compiled models in its cache")
        return
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(_bytes_of(source))
            draft.replace(target)
    except OSError as error:
        raise errors.Fail(f"cannot write '{target}': {error.strerror}") from None
    warn(f"'{target}' holds the model unchanged: Tilewright keeps compiled models in its cache")


def load(source: ModelSource, options: SessionOptions) -> _core.Model:
    source = resolve(source)
    if is_kernel(source):
        raise errors.InvalidProtobuf("a session takes an ONNX model. Give a kernel to compile")
    if options.is_load_cancelled:
        raise errors.ModelLoadCanceled("the options cancel the loading")
    is_absent = isinstance(source, str | os.PathLike) and not os.path.exists(source)
    with errors.raised_as(errors.NoSuchFile if is_absent else errors.InvalidProtobuf):
        require_model_or_kernel(source)
        opened = _open(source, options, None)
    with errors.raised_as(errors.CannotCompile):
        if options.fixed_extents:
            opened = _open(source, options, _fixed_shapes(opened, options))
        model: _core.Model = opened.compile()
    if options.optimized_model_filepath:
        _save_unchanged(source, options)
    return model
