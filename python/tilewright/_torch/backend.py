"""The back end of `torch.compile`, which finds it by the package's entry point."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch._inductor import config as inductor_config
from torch.fx import GraphModule, Node

from tilewright import _core
from tilewright._sources import make_options
from tilewright._torch.decompositions import decompositions
from tilewright._torch.outer_graph import Role, build_outer_graph
from tilewright._torch.partition import Partition
from tilewright._torch.piece import Settings
from tilewright._torch.redraws import save_seeds
from tilewright._warnings import PerformanceWarning, warn


def compile_graph(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """`mode` has no effect: Inductor's modes are for tuning and for CUDA."""
    compiler = _Compiler(_read_settings(options or {}))
    return aot_autograd(
        fw_compiler=compiler.forward,
        bw_compiler=compiler.backward,
        inference_compiler=compiler.inference,
        partition_fn=_split_passes,
        decompositions=decompositions,
        keep_inference_input_mutations=True,
    )(module, examples)


def _split_passes(*arguments: Any, **options: Any) -> Any:
    passes = min_cut_rematerialization_partition(*arguments, **options)
    save_seeds(*passes)
    return passes


def _read_settings(options: Mapping[str, Any]) -> Settings:
    known = [each.name for each in fields(Settings)]
    for name in options.keys() - known:
        raise _core.Error(f"unknown option '{name}'. The options are: {', '.join(known)}")
    settings = Settings(**{"freeze": inductor_config.freezing, **options})
    _core.require_cpu_target(make_options(settings.target, None, None))
    return settings


class _Compiler:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._warned: set[str] = set()

    def inference(self, module: GraphModule, _examples: Any) -> Any:
        return self._compile(
            module, Role(_find_parameters(module) if self._settings.freeze else set())
        )

    def forward(self, module: GraphModule, _examples: Any) -> Any:
        return self._compile(module, Role(saved_from=TracingContext.get().fw_metadata.num_forward))

    def backward(self, module: GraphModule, _examples: Any) -> Any:
        return self._compile(module, Role(reads_saved=True))

    def _compile(self, module: GraphModule, role: Role) -> Any:
        partition = Partition(module.graph)
        for refusal in partition.refusals:
            name, _, reason = refusal.partition(": ")
            if name not in self._warned:
                self._warned.add(name)
                warn(f"{name} runs in PyTorch: {reason}", PerformanceWarning)
        return make_boxed_func(build_outer_graph(module, partition, role, self._settings).forward)


def _find_parameters(module: GraphModule) -> set[Node]:
    """The parameters and buffers that the graph does not change itself."""
    known = TracingContext.get().fw_metadata
    inputs = module.graph.find_nodes(op="placeholder")
    return {
        inputs[at] for at in known.static_input_indices if not known.input_info[at].mutates_data
    }
