"""The graph that PyTorch runs: calls of our pieces, and whatever lies between them."""

import operator
from dataclasses import dataclass, field

import torch
from torch.fx import Graph, GraphModule, Node

from tilewright._torch.description import objection_to, value_of
from tilewright._torch.formulas import symbols_in
from tilewright._torch.layouts import channels_last, in_order, order_of
from tilewright._torch.partition import Partition, is_view
from tilewright._torch.piece import Piece, Settings, Subgraph, is_mutation


@dataclass
class Role:
    """What a graph's inputs and outputs are for."""

    frozen: set[Node] = field(default_factory=set)
    # The outputs from here on go only to our backward pass, which takes any layout.
    saved_from: int | None = None
    reads_saved: bool = False


def build_outer_graph(
    module: GraphModule, partition: Partition, role: Role, settings: Settings
) -> GraphModule:
    *nodes, output = partition.nodes
    pieces = partition.pieces()
    wanted = {*output.all_input_nodes, *(each for inputs, _ in pieces.values() for each in inputs)}
    # What the caller or PyTorch sees must have the strides that were traced.
    seen = {each for each in output.args[0][: role.saved_from] if isinstance(each, Node)}
    for node in reversed(nodes):
        if partition.is_left_to_pytorch(node) or (
            node in wanted and not partition.is_in_a_piece(node)
        ):
            wanted.update(node.all_input_nodes, [node])
            seen.update(node.all_input_nodes)
    free_images = _find_images(nodes) - seen

    graph = Graph()
    made = {node: graph.node_copy(node) for node in nodes if node.op == "placeholder"}
    for node in [*made] if role.reads_saved else ():
        if node in seen and _may_be_an_image(node) and not any(map(is_mutation, node.users)):
            made[node] = graph.call_function(in_order, (made[node], order_of(value_of(node))))
    for turn in range(max(partition.outer_turns.values()) + 1):
        if turn in pieces:
            part = _sort_inputs(module, *pieces[turn], role.frozen)
            for node in part.nodes:
                if is_mutation(node):
                    made[node] = made[node.args[0]]
                elif node in wanted and not is_view(node):
                    value = value_of(node)
                    part.outputs[node] = (
                        channels_last(value.dim()) if node in free_images else order_of(value)
                    )
            call = graph.call_function(
                Piece(part, settings), tuple(made[each] for each in part.inputs + part.frozen)
            )
            for position, node in enumerate(part.outputs):
                made[node] = graph.call_function(operator.getitem, (call, position))
        for node in nodes:
            if partition.outer_turns[node] == turn and node in wanted and node not in made:
                made[node] = graph.node_copy(node, made.__getitem__)
    graph.node_copy(output, made.__getitem__)
    return GraphModule(module, graph)


def _sort_inputs(
    module: GraphModule, inputs: list[Node], nodes: list[Node], frozen: set[Node]
) -> Subgraph:
    part = Subgraph(nodes, [], [], {})
    for node in inputs:
        if node.op == "get_attr":
            part.constants[node] = operator.attrgetter(node.target)(module)
        elif node in frozen and not symbols_in(value_of(node)):
            part.frozen.append(node)
        else:
            part.inputs.append(node)
    return part


def _may_be_an_image(node: Node) -> bool:
    value = value_of(node)
    value = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(value, torch.Tensor) and value.dim() > 2 and not objection_to(value)


def _find_images(nodes: list[Node]) -> set[Node]:
    """The values that come from convolutions, and so are made with their channels last."""
    images: set[Node] = set()
    for node in filter(_may_be_an_image, nodes):
        follows = not is_view(node) and not images.isdisjoint(node.all_input_nodes)
        if follows or node.target is torch.ops.aten.convolution.default:
            images.add(node)
    return images
