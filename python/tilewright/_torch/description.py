"""The nodes of an FX graph, in the form that src/import/fx/importer.h reads."""

import json
import operator
from collections.abc import Iterable
from functools import cache
from typing import Any

import torch
from torch.fx import Node

from tilewright import _core
from tilewright._torch.formulas import SYMBOLIC, formula_of, hint_of
from tilewright._torch.layouts import is_dense, order_of

Json = dict[str, Any]

_TYPES = {
    getattr(torch, name): name
    for name in "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905
}


@cache
def mapped_operators() -> frozenset[str]:
    return frozenset(_core.aten_operator_names())


def operator_name(target: Any) -> str:
    """As in "add.Tensor", or "prims::iota.default" outside ATen."""
    if not isinstance(target, torch._ops.OpOverload):
        return f"{getattr(target, 'namespace', 'python')}::{getattr(target, '__name__', target)}"
    return f"{target._schema.name.removeprefix('aten::')}.{target._overloadname}"


def value_of(node: Node) -> Any:
    return node.meta.get("val")


def is_number(node: Node) -> bool:
    return isinstance(value_of(node), (*SYMBOLIC, int, float))


def is_item(node: Node) -> bool:
    return bool(node.target is operator.getitem)


def is_random(node: Node) -> bool:
    """Attention has the tag too, but we map it only without dropout. redraws.py gives seeds."""
    has_tag = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return has_tag and arguments_of(node).keys().isdisjoint(("dropout_p", "seed"))


def objection_to(value: Any) -> str | None:
    """Why we cannot hold it, if it is a tensor or has any."""
    if isinstance(value, list | tuple):
        return next(filter(None, map(objection_to, value)), None)
    if not isinstance(value, torch.Tensor):
        return None
    if value.device.type != "cpu":
        return f"its tensors are on the device '{value.device.type}', and not on the CPU"
    if value.layout != torch.strided or value.is_nested:
        return "its tensors are sparse or nested"
    return None if value.dtype in _TYPES else f"the type {value.dtype} is not supported"


def describe_value(value: Any) -> Json:
    if not isinstance(value, torch.Tensor):
        is_size = isinstance(value, torch.SymInt) and bool(value.node.expr.is_nonnegative)
        return {"formula": formula_of(value), "is_size": is_size}
    return {"type": _TYPES.get(value.dtype, "uint8"), "shape": [*map(formula_of, value.shape)]}


def describe_argument(argument: Any) -> Any:
    if isinstance(argument, list | tuple):
        return [*map(describe_argument, argument)]
    if not isinstance(argument, Node):
        return formula_of(argument) if isinstance(argument, int | float | str) else None
    if is_number(argument):
        return {"formula": formula_of(value_of(argument))}
    return {"tensor": argument.name}


class Description:
    """Inputs first, then nodes, then outputs."""

    def __init__(self) -> None:
        self.inputs: list[Json] = []
        self.constants: list[Json] = []
        self.nodes: list[Json] = []
        self.outputs: list[Json] = []
        self._guesses: dict[str, int] = {}
        self._results: dict[str, Json] = {}

    def note_sizes(self, sizes: Iterable[Any]) -> None:
        for size in sizes:
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                self._guesses[size.node.expr.name] = max(hint_of(size), 0)

    def add_input(self, name: str, value: Any, **details: Any) -> None:
        """A number comes as a tensor without dimensions."""
        described = describe_value(value)
        if isinstance(value, torch.Tensor):
            self.note_sizes(value.shape)
        else:
            self.note_sizes([value])
            described |= {"type": _TYPES[type_of_number(value)], "shape": []}
        self.inputs.append({"name": name, **described, **details})

    def add_whole_number(self, **details: Any) -> None:
        self.inputs.append(
            {"name": f"number {len(self.inputs)}", "type": "int64", "shape": [], **details}
        )

    def add_constant(self, name: str, tensor: torch.Tensor) -> None:
        self.constants.append({"name": name, **describe_value(tensor)})

    def add_output(self, name: str, node: Node, **details: Any) -> None:
        self.outputs.append({"name": name, "value": self._refer(node), **details})

    def add_node(self, node: Node, kept: Any = None) -> None:
        """Of several results, only those that a node in `kept` takes count as used."""
        if is_item(node):
            self._results[node.name] = {"tensor": node.args[0].name, "result": node.args[1]}
            return
        value = value_of(node)
        has_several = isinstance(value, list | tuple)
        results = [
            None if each is None else describe_value(each)
            for each in (value if has_several else [value])
        ]
        used = {
            user.args[1] for user in node.users if is_item(user) and (kept is None or user in kept)
        }
        for position, result in enumerate(results):
            if result and has_several and position not in used:
                result["used"] = False
        described = {
            "name": node.name,
            "operator": operator_name(node.target),
            "results": results,
            "arguments": {},
        }
        if described["operator"] in mapped_operators():
            described |= self._describe_call(node)
        self.nodes.append(described)

    def add_check(self, name: str, condition: Any, message: str) -> None:
        """`condition` is a formula of sizes."""
        arguments = {"self": {"formula": condition}, "assert_msg": message}
        call = {"operator": "_assert_scalar.default", "arguments": arguments, "results": []}
        self.nodes.append({"name": name, **call})

    def text(self) -> str:
        parts = {"inputs": self.inputs, "constants": self.constants, "nodes": self.nodes}
        return json.dumps(parts | {"outputs": self.outputs, "guesses": self._guesses})

    def _refer(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [*map(self._refer, argument)]
        if isinstance(argument, Node) and argument.name in self._results:
            return self._results[argument.name]
        return describe_argument(argument)

    def _describe_call(self, node: Node) -> Json:
        given = arguments_of(node)
        values = torch.fx.node.map_arg(given, value_of)
        described: Json = {"arguments": {name: self._refer(each) for name, each in given.items()}}
        if is_random(node):
            described["is_random"] = True
        if refusal := objection_to_call(node):
            return described | {"refusal": refusal}
        if "other" in given and value_of(node).dtype == torch.bool:
            described["common_type"] = _TYPES[_common_type(values["self"], values["other"])]
        if operator_name(node.target).startswith("as_strided"):
            described["arguments"]["order"] = order_of(values["self"])
            if not _fills_its_storage(values["self"]):
                described["refusal"] = "its input is a part of its storage"
        return described


def arguments_of(node: Node) -> dict[str, Any]:
    """By their names in the schema, with the defaults."""
    declared = node.target._schema.arguments
    named = {each.name: each.default_value for each in declared}
    return named | dict(zip(named, node.args, strict=False)) | dict(node.kwargs)


def type_of_number(number: Any) -> torch.dtype:
    if isinstance(number, torch.SymBool | bool):
        return torch.bool
    return torch.float64 if isinstance(number, torch.SymFloat | float) else torch.int64


def _common_type(first: Any, second: Any) -> torch.dtype:
    # A symbol would be fixed to its value.
    plain = {torch.bool: True, torch.int64: 1, torch.float64: 1.0}
    if not isinstance(second, torch.Tensor):
        second = plain[type_of_number(second)]
    return torch.result_type(first, second)


def objection_to_call(node: Node) -> str | None:
    values = torch.fx.node.map_arg(arguments_of(node), value_of)
    if objection := objection_to([value_of(node), *values.values()]):
        return objection
    if values.get("generator") is not None:
        return "it has a generator of its own"
    if any(isinstance(each, complex) for each in values.values()):
        return "complex numbers are not supported"
    too_large = any(isinstance(each, int) and each >= 1 << 63 for each in values.values())
    return "a number is too large for int64" if too_large else None


def _fills_its_storage(tensor: torch.Tensor) -> bool:
    sizes, strides = [*map(hint_of, tensor.shape)], [*map(hint_of, tensor.stride())]
    return hint_of(tensor.storage_offset()) == 0 and is_dense(sizes, strides, order_of(tensor))
