"""Cuts a graph into the fewest pieces for us, and leaves the rest to PyTorch.

Each node gets a turn. PyTorch has the even ones, and a piece each odd one:

    x  ->  mm  ->  relu  ->  digamma  ->  sum  ->  view
    0      1       1         2            3

A view has no turn. It is repeated in each piece that reads it. For its other readers, and as an
output, PyTorch makes it of the piece's result. So outputs share memory as they do in eager mode.
"""

from typing import Any

import torch
from torch.fx import Graph, Node

from tilewright import _core
from tilewright._torch.description import (
    Description,
    is_item,
    is_number,
    operator_name,
    value_of,
)
from tilewright._torch.formulas import symbols_in
from tilewright._torch.piece import is_mutation

aten = torch.ops.aten


def is_view(node: Node) -> bool:
    if is_item(node):
        return is_view(node.args[0])
    return bool(getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default)


def _makes_tensors(node: Node) -> bool:
    values = value_of(node)
    return any(
        isinstance(each, torch.Tensor)
        for each in (values if isinstance(values, list | tuple) else [values])
    )


def _is_traced_call(node: Node) -> bool:
    """The wrappers that PyTorch adds after tracing do not say what they make."""
    is_call = node.op == "call_function" and _makes_tensors(node)
    return is_call and (not is_item(node) or _is_traced_call(node.args[0]))


def _find_refusals(graph: Graph) -> dict[str, str]:
    """For each call that makes tensors and that PyTorch must run, its operator and the reason."""
    described = Description()
    for node in graph.nodes:
        if _is_traced_call(node):
            described.add_node(node)
        elif isinstance(value_of(node), torch.Tensor) or is_number(node):
            described.add_input(node.name, value_of(node))
    return _core.find_refusals(described.text())


class Partition:
    def __init__(self, graph: Graph) -> None:
        self.nodes: list[Node] = [*graph.nodes]
        self.turns: dict[Node, int] = {}
        # When PyTorch can have each value. For a view it needs the sizes too, so that may be later.
        self.outer_turns: dict[Node, int] = {}
        # For each call that we lack, its operator and the reason.
        self.refusals: list[str] = []
        self._ours: set[Node] = set()
        self._first_uses: dict[Any, Node] = {}
        refusals = _find_refusals(graph)
        last_call = last_turn = 0
        for node in self.nodes:
            for symbol in symbols_in(value_of(node)):
                self._first_uses.setdefault(symbol, node)
            # A mutation waits for every reader of the old values. It starts no piece of its own.
            earliest = last_turn if is_mutation(node) else 0
            ready = max([earliest, *(self.outer_turns[each] for each in node.all_input_nodes)])
            if self._can_take(node, refusals) and (not is_mutation(node) or last_turn % 2 == 1):
                self._ours.add(node)
                turn = max([earliest, *(self.turns[each] for each in self._needs_of(node))])
                self.turns[node] = turn if is_view(node) else turn | 1
            else:
                self.turns[node] = ready + ready % 2
            if self.is_left_to_pytorch(node):
                # Such calls may have effects, whose order must hold.
                last_call = self.turns[node] = max(self.turns[node], last_call)
            self.outer_turns[node] = max(self.turns[node], 0 if self.is_in_a_piece(node) else ready)
            if self.is_in_a_piece(node) or self.is_left_to_pytorch(node):
                last_turn = max(last_turn, self.turns[node])
            if node.name in refusals and not is_view(node) and not _is_a_kernel(node):
                self.refusals.append(refusals[node.name])

    def is_in_a_piece(self, node: Node) -> bool:
        return node in self._ours and not is_view(node)

    def is_left_to_pytorch(self, node: Node) -> bool:
        """Arithmetic on sizes does not count."""
        is_call = node.op == "call_function" and not is_number(node) and not is_item(node)
        return is_call and node not in self._ours

    def pieces(self) -> dict[int, tuple[list[Node], list[Node]]]:
        """By turn: the inputs and the nodes, each in the graph's order."""
        turns = {self.turns[each] for each in self._ours if not is_view(each)}
        return {turn: self._gather(turn) for turn in sorted(turns)}

    def _can_take(self, node: Node, refusals: dict[str, str]) -> bool:
        if not _is_traced_call(node) or node.name in refusals:
            return False
        if is_mutation(node):
            return bool(node.args[0].op == "placeholder")
        return not is_item(node) or node.args[0] in self._ours

    def _needs_of(self, node: Node) -> list[Node]:
        """A piece works out sizes by itself, so it needs only the nodes that bring in symbols."""
        sources = node.all_input_nodes
        symbols = symbols_in([value_of(each) for each in (node, *sources)])
        origins = {self._first_uses[symbol] for symbol in symbols} - {node}
        return [*(each for each in sources if not is_number(each)), *origins]

    def _gather(self, turn: int) -> tuple[list[Node], list[Node]]:
        pending = [node for node in self._ours if self.turns[node] == turn and not is_view(node)]
        members = set(pending)
        inputs: set[Node] = set()
        while pending:
            for source in self._needs_of(pending.pop()):
                if source in members:
                    continue
                if source in self._ours and is_view(source):
                    members.add(source)
                    pending.append(source)
                else:
                    inputs.update(
                        source.users if isinstance(value_of(source), list | tuple) else [source]
                    )
        return self._in_order(inputs), self._in_order(members)

    def _in_order(self, chosen: set[Node]) -> list[Node]:
        return [each for each in self.nodes if each in chosen]


def _is_a_kernel(node: Node) -> bool:
    """One of `torch_operator`'s, which is ours already."""
    return operator_name(node.target).startswith("tilewright::")
