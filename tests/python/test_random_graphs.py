"""TILEWRIGHT_GRAPHS sets the number of seeds."""

import os

import numpy as np
import pytest
from random_graphs import RandomGraph

import tilewright as tw


@pytest.mark.parametrize("seed", range(int(os.environ.get("TILEWRIGHT_GRAPHS", 150))))
def test_a_random_graph_agrees_with_numpy(seed):
    graph = RandomGraph(seed)
    model = tw.compile(graph.model, threads=1 + seed % 2)
    for feeds in graph.all_feeds:
        got = model.run(feeds)
        for name, want in graph.expected(feeds).items():
            np.testing.assert_array_equal(got[name], want, graph.nodes, strict=True)
