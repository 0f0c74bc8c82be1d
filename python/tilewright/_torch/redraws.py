"""Random numbers that a checkpoint draws again in the backward pass.

PyTorch saves its generator's state for those. We save a seed, which both passes give to the
operator as one more argument.
"""

from typing import Any

import torch
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.fx import GraphModule, Node

from tilewright._torch.description import (
    is_item,
    mapped_operators,
    objection_to_call,
    operator_name,
    value_of,
)


def save_seeds(forward: GraphModule, backward: GraphModule) -> None:
    states = [
        each
        for each in forward.graph.output_node().all_input_nodes
        if is_item(each) and each.args[0].target is run_and_save_rng_state and each.args[1] == 0
    ]
    redraws = [
        user
        for each in backward.graph.find_nodes(op="placeholder")
        for user in each.users
        if user.target is run_with_rng_state and user.args[0] is each
    ]
    for state, redraw in zip(states, redraws, strict=True):
        _save_seed(state, redraw)
    forward.recompile()
    backward.recompile()


def _save_seed(state: Node, redraw: Node) -> None:
    draw, graph = state.args[0], state.graph
    (result,) = draw.users.keys() - {state}
    redraw.meta = dict(result.meta)
    target, *arguments = draw.args
    if operator_name(target) not in mapped_operators():
        return
    with graph.inserting_before(draw):
        seed = graph.call_function(torch.ops.aten.rand.default, ([2],))
        seeded = graph.call_function(target, tuple(arguments), {**draw.kwargs, "seed": seed})
    seed.meta["val"] = value_of(state).new_empty(2, dtype=torch.float32)
    seeded.meta = result.meta
    erased: list[Any] = [seeded, seed]
    if not objection_to_call(seeded):
        state.replace_all_uses_with(seed)
        result.replace_all_uses_with(seeded)
        erased = [result, state, draw]
        saved = redraw.args[0]
        saved.meta["val"] = value_of(seed)
        redraw.target, redraw.args = target, redraw.args[2:]
        redraw.kwargs = {**redraw.kwargs, "seed": saved}
    for node in erased:
        graph.erase_node(node)
