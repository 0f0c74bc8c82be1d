"""Checking, showing and timing any source, as the command line does."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypedDict, Unpack

from numpy.typing import ArrayLike

from tilewright import _core
from tilewright._language import LanguageModel
from tilewright._sources import ModelSource, Ops, Shapes, is_kernel, open_source, split_inputs

Subject = ModelSource | _core.PrimFunc | _core.Schedule | _core.Model | _core.Kernel | LanguageModel


class _Options(TypedDict, total=False):
    threads: int | None
    target: str
    shapes: Shapes | None
    winograd: bool
    ops: Ops | None
    constants: Mapping[str, ArrayLike] | None
    context: int | None


@dataclass(frozen=True)
class Report:
    """What `check` finds. As a string, it is what the command prints."""

    inputs: list[tuple[str, str, list[int | str]]]
    outputs: list[tuple[str, str, list[int | str]]]
    blockers: list[str]
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class KernelTime:
    """A row of a profile: a kernel as `show` calls it, and the nodes fused into it.

    If it has several `stages`, each comes as the name of its result and its seconds. They are
    sampled, so a short one may be missing.
    """

    name: str
    nodes: list[str]
    seconds: float
    flops: float
    stages: list[tuple[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Timing:
    """`seconds` is the median. `tokens` is the length of a prompt or a generation, or else 0."""

    tokens: int
    runs: int
    seconds: float
    fastest_seconds: float
    kernels: list[KernelTime]


def _compiled_in(subject: Subject, options: _Options) -> _core.Compiled | None:
    for name in options.keys() - _Options.__optional_keys__:
        raise _core.Error(
            f"unknown option '{name}'. The options are: {', '.join(_Options.__annotations__)}"
        )
    compiled = subject._model.compiled() if isinstance(subject, LanguageModel) else subject
    if not isinstance(compiled, _core.Compiled):
        return None
    if options:
        raise _core.Error(f"it is compiled already, so {', '.join(options)} cannot change")
    return compiled


def _source_of(subject: Subject, options: _Options) -> _core.Source:
    compiled = _compiled_in(subject, options)
    return _core.source_of(compiled) if compiled else open_source(subject, **options)


def check(source: Subject, **options: Unpack[_Options]) -> Report:
    """List the inputs, the outputs and all that blocks compiling, without compiling.

    `source` is what `compile` takes, the path of a GGUF file or of an export, or something
    compiled. The options are those of `compile`, and a language model's `context`.
    """
    return Report(*_source_of(source, options).check())


def show(source: Subject, stage: str | None = None, **options: Unpack[_Options]) -> str:
    """The source at a stage: "graph", "plan", "schedule", "lowered", "llvm", "asm" or "source".

    The last is for a GPU, and its default; a CPU's is the graph. "why" gives what the rules chose
    and refused. The rest is as for `check`.
    """
    return _source_of(source, options).show("" if stage is None else stage)


def bench(
    source: Subject,
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    seconds: float = 2,
    profile: bool = False,
    trace: str | os.PathLike[str] | None = None,
    **options: Unpack[_Options],
) -> dict[str, Timing]:
    """Time a source, under the key "run", or a language model under "prompt" and "generation".

    Inputs that are left out are random, and `shapes` gives their open extents. A kernel's scalars
    and sizes go among the `inputs`. `trace` gets a timeline that Perfetto opens. The rest is as for
    `check`.
    """
    if not isinstance(inputs, Mapping | None) or not isinstance(trace, str | os.PathLike | None):
        raise _core.Error("inputs must be a dict from names to arrays, and trace a path")
    shapes = options.pop("shapes", None)
    compiled = _compiled_in(source, options)
    if compiled is None:
        if not is_kernel(source):
            options["shapes"] = shapes
        compiled = open_source(source, **options).compile()
    arrays, scalars = split_inputs(inputs, isinstance(compiled, _core.Kernel))
    results = _core.bench(
        compiled, arrays, scalars, shapes or {}, seconds, bool(profile), trace or ""
    )
    return {
        workload: Timing(tokens, runs, median, fastest, [KernelTime(*row) for row in rows])
        for workload, tokens, runs, median, fastest, rows in results
    }
