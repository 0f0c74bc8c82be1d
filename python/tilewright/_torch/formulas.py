"""PyTorch's symbolic sizes, as the formulas of src/import/fx/importer.h."""

from typing import Any

import sympy
import torch

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

# By the name of SymPy's class. Any other keeps that name, and the importer refuses it.
_OPERATIONS = {
    "Add": "add",
    "And": "and",
    "CeilToInt": "ceil",
    "CleanDiv": "floordiv",
    "Equality": "eq",
    "FloatPow": "pow",
    "FloatTrueDiv": "div",
    "FloorDiv": "floordiv",
    "FloorToInt": "floor",
    "IntTrueDiv": "div",
    "LessThan": "le",
    "Max": "max",
    "Min": "min",
    "Mod": "mod",
    "Mul": "mul",
    "Not": "not",
    "Or": "or",
    "PythonMod": "mod",
    "RoundToInt": "round",
    "StrictLessThan": "lt",
    "ToFloat": "float",
    "TruncToInt": "trunc",
    "Unequality": "ne",
    "ceiling": "ceil",
    "floor": "floor",
}
_MIRRORED = {"GreaterThan": "le", "StrictGreaterThan": "lt"}


def formula_of(number: Any) -> Any:
    if isinstance(number, SYMBOLIC):
        return _translate(number.node.expr)
    return {"float": repr(number)} if isinstance(number, float) else number


def symbols_in(value: Any) -> set[Any]:
    """Those of a number, of a tensor's shape, or of a list of such."""
    if isinstance(value, SYMBOLIC):
        return set(value.node.expr.free_symbols)
    if isinstance(value, torch.Tensor):
        return symbols_in(tuple(value.shape))
    return set().union(*map(symbols_in, value)) if isinstance(value, list | tuple) else set()


def hint_of(size: Any) -> int:
    """The value that it had when it was traced, and 0 if it comes from data."""
    return int((size.node.hint or 0) if isinstance(size, SYMBOLIC) else size)


def _translate(expression: Any) -> Any:
    if expression.is_Symbol:
        return expression.name
    if expression in (sympy.true, sympy.false) and not expression.is_Number:
        return bool(expression)
    if expression.is_Number:
        return formula_of(int(expression) if expression.is_Integer else float(expression))
    name, operands = type(expression).__name__, [*map(_translate, expression.args)]
    if name in ("Pow", "PowByNatural") and isinstance(operands[1], int) and 0 < operands[1] < 9:
        return ["mul", *operands[:1] * operands[1]]
    if name == "OpaqueUnaryFn_sqrt":
        return ["pow", operands[0], formula_of(0.5)]
    if name == "Identity":
        return operands[0]
    if name in _MIRRORED:
        return [_MIRRORED[name], *reversed(operands)]
    return [_OPERATIONS.get(name, name), *operands]
