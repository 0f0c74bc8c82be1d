"""Writes a graph from PyTorch, and eager mode's result, for the tests that run without PyTorch.

The graph takes the weights and the data of a small network as one array, and gives their gradients.
"""

import json
from pathlib import Path

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F

from tilewright._torch.decompositions import decompositions
from tilewright._torch.description import Description, value_of

SHAPES = [(3, 3, 40, 36), (16, 3, 3, 3), (16,), (16, 16, 3, 3), (16, 1, 3, 3), (9, 16), (48, 16)]


def loss(images, first, gain, second, third, table, projection):
    x = F.batch_norm(F.conv2d(images, first, padding=1), None, None, gain, training=True)
    x = F.conv2d(F.max_pool2d(x.relu(), 3, 2, 1), second / 8, padding=1)
    x = F.conv2d(F.gelu(x), third, stride=2, padding=1, groups=16).flatten(2).transpose(1, 2)
    x = F.layer_norm(x + F.embedding(torch.arange(x.shape[1]) % 9, table), (16,))
    q, k, v = F.linear(x, projection / 4).view(3, -1, 3, 2, 8).permute(2, 0, 3, 1, 4)
    scores = F.scaled_dot_product_attention(q, k, v, is_causal=True).mean((1, 2))
    return F.cross_entropy(scores, torch.arange(3))


def gradients(x):
    sizes = [int(np.prod(shape)) for shape in SHAPES]
    parts = [
        part.view(shape).requires_grad_()
        for part, shape in zip(x.flatten().split(sizes), SHAPES, strict=True)
    ]
    return torch.cat([each.flatten() for each in torch.autograd.grad(loss(*parts), parts)[1:]])


if __name__ == "__main__":
    count = sum(int(np.prod(shape)) for shape in SHAPES)
    x = torch.from_numpy(np.random.default_rng(0).integers(-999, 1000, (2, count // 2), np.int16))
    given = x / 1024
    graph = make_fx(gradients, decompositions(), "fake")(given).graph
    graph.eliminate_dead_code()
    first, *calls, last = graph.nodes
    described = Description()
    described.add_input("x", value_of(first))
    first.name = "x"
    for node in calls:
        described.add_node(node)
    described.add_output("gradients", last.args[0])
    folder = Path(__file__).parent
    text = json.dumps(json.loads(described.text()), separators=(",", ":"))
    (folder / "training_step.json").write_text(text.replace('{"name"', '\n{"name"') + "\n")
    np.savez_compressed(
        folder / "training_step.npz", codes=x.numpy(), gradients=gradients(given).numpy()
    )
