"""Cuts a graph into the fewest pieces for us, and leaves the rest to PyTorch.

Each node gets a turn. PyTorch has the even ones, and a piece each odd one:

    x  ->  mm  ->  relu  ->  digamma  ->  sum  ->  view
    0      1       1         2            3

A view has no turn. It is repeated in each piece that reads it. For its other readers, and as an
output, PyTorch makes it of the piece's result. So outputs share memory as they do in eager mode.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from tilewright import _core
from tilewright._torch.description import (
    Description,
    is_item,
    is_number,
    objection_to,
    operator_name,
    value_of,
)
from tilewright._torch.formulas import symbols_in
from tilewright._torch.layouts import Order, channels_last, in_order, order_of
from tilewright._torch.piece import Piece, Settings

aten = torch.ops.aten


def _is_view(node: Node) -> bool:
    if is_item(node):
        return _is_view(node.args[0])
    return bool(getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default)


def _makes_tensors(node: Node) -> bool:
    values = value_of(node)
    return any(
        isinstance(each, torch.Tensor)
        for each in (values if isinstance(values, list | tuple) else [values])
    )


def _find_refusals(graph: Graph) -> dict[str, str]:
    """For each call that makes tensors and that PyTorch must run, its operator and the reason."""
    described = Description()
    for node in graph.nodes:
        if node.op == "call_function" and (_makes_tensors(node) or is_number(node)):
            if is_number(node):
                described.add_input(node.name, value_of(node))
            else:
                described.add_node(node)
        elif isinstance(value_of(node), torch.Tensor) or is_number(node):
            described.add_input(node.name, value_of(node))
    return _core.find_refusals(described.text())


def _find_images(graph: Graph) -> set[Node]:
    """The values that come from convolutions, and so are made with their channels last."""
    images: set[Node] = set()
    for node in graph.nodes:
        value = value_of(node)
        value = value[0] if isinstance(value, list | tuple) and value else value
        follows = not _is_view(node) and not images.isdisjoint(node.all_input_nodes)
        is_image = isinstance(value, torch.Tensor) and value.dim() > 2
        if is_image and (follows or node.target is aten.convolution.default):
            images.add(node)
    return images


class Partition:
    def __init__(self, module: GraphModule) -> None:
        self._module = module
        refusals = _find_refusals(module.graph)
        self._turns: dict[Node, int] = {}
        self._ours: set[Node] = set()
        self._first_uses: dict[Any, Node] = {}
        self.left_to_pytorch: list[str] = []
        last_call = 0
        for node in module.graph.nodes:
            for symbol in symbols_in(value_of(node)):
                self._first_uses.setdefault(symbol, node)
            is_ours = (
                node.op == "call_function" and _makes_tensors(node) and node.name not in refusals
            )
            if is_ours and (not is_item(node) or node.args[0] in self._ours):
                self._ours.add(node)
                turn = max(map(self._turns.__getitem__, self._needs_of(node)), default=0)
                self._turns[node] = turn if _is_view(node) else turn | 1
                continue
            turn = max(map(self._turns.__getitem__, node.all_input_nodes), default=0)
            self._turns[node] = turn + turn % 2
            if node.op == "call_function" and not is_number(node) and not is_item(node):
                # They may have effects, whose order must hold.
                last_call = self._turns[node] = max(self._turns[node], last_call)
            if node.name in refusals and not _is_view(node) and not _is_a_kernel(node):
                self.left_to_pytorch.append(refusals[node.name])

    def _needs_of(self, node: Node) -> list[Node]:
        """A piece works out sizes by itself, from their symbols."""
        sources = node.all_input_nodes
        symbols = symbols_in([value_of(each) for each in (node, *sources)])
        origins = [self._first_uses[symbol] for symbol in sorted(symbols, key=str)]
        return [each for each in sources if not is_number(each)] + [
            each for each in origins if each is not node
        ]

    def _is_in_a_piece(self, node: Node) -> bool:
        return node in self._ours and not _is_view(node)

    def _gather(self, turn: int) -> tuple[list[Node], list[Node]]:
        """The inputs and the nodes of a piece, each in the graph's order."""
        pending = [node for node in self._ours if self._turns[node] == turn and not _is_view(node)]
        members, inputs = set(pending), set()
        while pending:
            for source in self._needs_of(pending.pop()):
                if source in self._ours and _is_view(source) and source not in members:
                    members.add(source)
                    pending.append(source)
                elif source not in members:
                    inputs.update(self._holders_of(source))
        nodes = self._module.graph.nodes
        return [each for each in nodes if each in inputs], [
            each for each in nodes if each in members
        ]

    @staticmethod
    def _holders_of(node: Node) -> list[Node]:
        return list(node.users) if isinstance(value_of(node), list | tuple) else [node]

    def build(
        self, settings: Settings, frozen: set[Node], saved_from: int | None, reads_saved: bool
    ) -> GraphModule:
        """The outputs from `saved_from` on go only to our backward pass, so any layout will do."""
        nodes = list(self._module.graph.nodes)
        pieces = {
            turn: self._gather(turn)
            for turn in sorted({self._turns[each] for each in self._ours if not _is_view(each)})
        }
        results = list(nodes[-1].args[0])
        # What PyTorch runs or reads, or the caller sees.
        seen = {each for each in results[:saved_from] if isinstance(each, Node)}
        wanted = {each for each in results if isinstance(each, Node)}
        wanted.update(each for inputs, _ in pieces.values() for each in inputs)
        for node in reversed(nodes[:-1]):
            has_effects = (
                node.op == "call_function"
                and node not in self._ours
                and not is_number(node)
                and not is_item(node)
            )
            if has_effects or (node in wanted and not self._is_in_a_piece(node)):
                wanted.update(node.all_input_nodes, [node])
                seen.update(node.all_input_nodes)
        free = _find_images(self._module.graph) - seen

        graph, made = Graph(), dict[Node, Node]()
        for node in nodes:
            if node.op == "placeholder":
                made[node] = graph.node_copy(node)
        # A saved image has not the layout that was traced, which PyTorch's views count on.
        for node in made.keys() & seen:
            value = value_of(node)
            if (
                reads_saved
                and isinstance(value, torch.Tensor)
                and value.dim() > 2
                and not objection_to(value)
            ):
                made[node] = graph.call_function(in_order, (made[node], order_of(value)))
        for turn in range(max(self._turns.values()) + 1):
            if turn in pieces:
                inputs, members = pieces[turn]
                outputs = {
                    node: self._order_for(node, node in free)
                    for node in members
                    if node in wanted and not _is_view(node)
                }
                self._add_piece(graph, made, inputs, members, outputs, frozen, settings)
            for node in nodes[:-1]:
                if self._turns[node] == turn and node in wanted and node not in made:
                    made[node] = graph.node_copy(node, made.__getitem__)
        graph.node_copy(nodes[-1], made.__getitem__)
        return GraphModule(self._module, graph)

    @staticmethod
    def _order_for(node: Node, is_free: bool) -> Order:
        value = value_of(node)
        return channels_last(value.dim()) if is_free and value.dim() > 2 else order_of(value)

    def _add_piece(
        self,
        graph: Graph,
        made: dict[Node, Node],
        inputs: list[Node],
        members: list[Node],
        outputs: dict[Node, Order],
        frozen: set[Node],
        settings: Settings,
    ) -> None:
        constants = {
            node: operator.attrgetter(node.target)(self._module)
            for node in inputs
            if node.op == "get_attr"
        }
        inputs = [node for node in inputs if node not in constants]
        piece: Callable[..., Any] = Piece(inputs, members, outputs, constants, frozen, settings)
        call = graph.call_function(piece, tuple(made[node] for node in inputs))
        for position, node in enumerate(outputs):
            made[node] = graph.call_function(operator.getitem, (call, position))


def _is_a_kernel(node: Node) -> bool:
    """One of `torch_operator`'s, which is ours already."""
    return operator_name(node.target).startswith("tilewright::")
