"""Programs of `torch.export` as sources, whose parameters are constants."""

import os
from pathlib import Path
from typing import Any

import torch
from torch._export.utils import _get_decomp_for_cia
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils import _pytree

from tilewright import _core
from tilewright._torch.decompositions import decompositions
from tilewright._torch.description import (
    Description,
    is_number,
    mapped_operators,
    objection_to,
    operator_name,
    value_of,
)
from tilewright._torch.formulas import formula_of, symbols_in

aten = torch.ops.aten
# These check what the types and shapes of our inputs already say.
_IMPLIED = (aten._assert_tensor_metadata.default, aten.sym_constrain_range_for_size.default)


def open_program(source: Any, options: _core.Options) -> _core.Source:
    if isinstance(source, torch.nn.Module):
        raise _core.Error(
            'give a module to torch.compile with backend="tilewright", or give its '
            "torch.export.export here"
        )
    is_file = not isinstance(source, ExportedProgram)
    program = _decompose(_load(source) if is_file else source)
    described = Description()
    constants = _add_inputs(program, described)
    for node in program.graph.nodes:
        if node.target is aten._assert_scalar.default:
            condition, message = torch.fx.node.map_arg(node.args, value_of)
            described.add_check(node.name, formula_of(condition), message)
        elif (
            node.op == "call_function"
            and node.target not in _IMPLIED
            and (not is_number(node) or node.target is aten._local_scalar_dense.default)
        ):
            described.add_node(node)
    _add_outputs(program, described)
    return _core.open_fx(described.text(), constants, Path(source).stem if is_file else "", options)


def _load(path: Any) -> ExportedProgram:
    try:
        with open(path, "rb") as file:
            return torch.export.load(file)
    except OSError as error:
        raise _core.Error(f"cannot read '{os.fsdecode(path)}': {error.strerror}") from None
    except Exception as error:
        raise _core.Error(f"PyTorch cannot load '{os.fsdecode(path)}': {error}") from error


def _decompose(program: ExportedProgram) -> ExportedProgram:
    """A program keeps compositions whole unless it is told otherwise. torch.compile never does."""
    targets = {node.target for node in program.graph.nodes}
    compositions = {
        each: _get_decomp_for_cia(each)
        for each in targets
        if isinstance(each, torch._ops.OpOverload)
        and each._can_decompose()
        and operator_name(each) not in mapped_operators()
    }
    return program.run_decompositions(compositions | decompositions())


def _add_inputs(program: ExportedProgram, described: Description) -> dict[str, Any]:
    """Returns the constants."""
    constants = {}
    stored = {**program.state_dict, **program.constants}
    inputs = program.graph.find_nodes(op="placeholder")
    for node, spec in zip(inputs, program.graph_signature.input_specs, strict=True):
        value = value_of(node)
        if objection := objection_to(value):
            raise _core.Error(f"cannot take '{spec.target or node.name}': {objection}")
        if spec.kind != InputKind.USER_INPUT and isinstance(value, torch.Tensor):
            constants[node.name] = stored[spec.target].detach()
            described.add_constant(node.name, constants[node.name])
        elif isinstance(value, torch.Tensor | torch.SymInt):
            described.add_input(node.name, value)
            _check_ranges(program, node, described)
    return constants


def _check_ranges(program: ExportedProgram, node: Node, described: Description) -> None:
    """The program was traced for sizes within these. As in PyTorch, a least of 2 stands for 0."""
    value = value_of(node)
    is_tensor = isinstance(value, torch.Tensor)
    for axis, size in enumerate(value.shape if is_tensor else [value]):
        limits = symbols_in(size) and program.range_constraints.get(size.node.expr)
        if not limits:
            continue
        what = f"axis {axis} of '{node.name}'" if is_tensor else f"'{node.name}'"
        name = f"range of {node.name}"
        if limits.lower > 2:
            condition = ["le", int(limits.lower), formula_of(size)]
            described.add_check(name, condition, f"{what} must be at least {limits.lower}")
        if limits.upper.is_Integer:
            condition = ["le", formula_of(size), int(limits.upper)]
            described.add_check(name, condition, f"{what} must be at most {limits.upper}")


def _add_outputs(program: ExportedProgram, described: Description) -> None:
    for spec in program.graph_signature.output_specs:
        if spec.kind != OutputKind.USER_OUTPUT:
            raise _core.Error(
                f"the program changes '{spec.target}' in place, but a model keeps no state. "
                "Call eval() before you export it, or return the new value"
            )
    results = program.graph.output_node().args[0]
    for name, result in zip(_name_outputs(program), results, strict=True):
        if isinstance(result, Node) and isinstance(value_of(result), torch.Tensor):
            described.add_output(name, result)
        elif result is not None:
            raise _core.Error(f"the output '{name}' is no tensor. Return it as one")


def _name_outputs(program: ExportedProgram) -> list[str]:
    """After the keys and positions that lead to each: "logits", "states_0", "output_1"."""
    structure = program.call_spec.out_spec
    whole = _pytree.tree_unflatten([torch.empty(0)] * structure.num_leaves, structure)
    names = []
    for path, _ in _pytree.tree_flatten_with_path(whole)[0]:
        steps = [
            str(getattr(step, "key", getattr(step, "name", getattr(step, "idx", ""))))
            for step in path
        ]
        names.append("_".join(steps if steps and not steps[0].isdigit() else ["output", *steps]))
    return names
