"""Sequences whose length is known only at run time."""

import numpy as np
import pytest
from models import check_nodes, i64, normal, result_of

import tilewright as tw

NUMBERS = {"zero": i64(0), "one": i64(1), "last": i64(-1), "first": i64([0]), "yes": np.array(True)}
ROWS = [{"x": normal(n, 2)} for n in (3, 1, 6)]
OPEN = {"x": ["n", 2]}


def gathered(body, start="none = SequenceEmpty()"):
    """Nodes that leave in `list` what `body` makes of `old` for each row."""
    return f"""shape = Shape(x) n = Gather(shape, zero) {start}
        list = Loop(n, yes, none) <body = step (int64 i, bool c, seq(float[]) old)
            => (bool d, seq(float[]) new) {{ {body} d = Identity(c) }}> """


APPEND = "row = Gather(x, i) new = SequenceInsert(old, row)"
PREFIXES = """j = Add(i, one) end = Unsqueeze(j, first) top = Slice(x, first, end)
    new = SequenceInsert(old, top)"""


@pytest.mark.parametrize(
    "nodes",
    [
        gathered(APPEND) + "y = ConcatFromSequence<axis=0, new_axis=1>(list)",
        gathered(APPEND) + "y = ConcatFromSequence<axis=-1, new_axis=1>(list)",
        gathered(APPEND) + "y = ConcatFromSequence<axis=0>(list) y2 = SequenceLength(list)",
        gathered("row = Gather(x, i) new = SequenceInsert(old, row, zero)")
        + "y = ConcatFromSequence<axis=0>(list)",
        gathered(PREFIXES) + "y = ConcatFromSequence<axis=0>(list)",
        gathered(PREFIXES) + "y = SequenceAt(list, last) y2 = SequenceAt(list, zero)",
        gathered(PREFIXES, "none = SequenceConstruct(x, x)")
        + "rest = SequenceErase(list, one) y = ConcatFromSequence<axis=0>(rest)",
        gathered(PREFIXES)
        + """sums = SequenceMap(list) <body = f (float[] a) => (float[] b) {
                b = ReduceSum(a, first) }>
            y = ConcatFromSequence<axis=0>(sums)""",
        gathered(
            """row = Gather(x, i) low = Less(i, one) lead = Gather(row, zero)
            tail = Gather(row, one) rises = Less(lead, tail) keeps = Or(low, rises)
            new = If(keeps) <
                then_branch = a () => (seq(float[]) t) { t = SequenceInsert(old, row) },
                else_branch = b () => (seq(float[]) e) { e = Identity(old) }>"""
        )
        + "y = ConcatFromSequence<axis=0, new_axis=1>(list)",
        """list = SplitToSequence<keepdims=0>(x) y = SequenceAt(list, last)
            y2 = SequenceLength(list)""",
        """two = Add(one, one) list = SplitToSequence(x, two) y = SequenceAt(list, last)
            y2 = ConcatFromSequence<axis=0>(list)""",
    ],
)
def test_lists_agree_with_onnx_runtime(nodes):
    check_nodes(nodes, ROWS, NUMBERS, dims=OPEN)


def test_the_lengths_of_the_parts_may_be_data():
    all_feeds = [{"x": normal(6, 2), "cuts": i64(cuts)} for cuts in ([1, 2, 3], [6], [4, 0, 2])]
    nodes = "list = SplitToSequence(x, cuts) y = SequenceAt(list, last) y2 = SequenceLength(list)"
    check_nodes(nodes, all_feeds, NUMBERS, dims={"cuts": ["k"]})


@pytest.mark.parametrize(
    ("nodes", "rows", "message"),
    [
        (gathered(APPEND) + "y = ConcatFromSequence<axis=0>(list)", 0, "the sequence is empty"),
        (gathered(APPEND) + "y = SequenceAt(list, one)", 1, "position 1 is out of range"),
        (gathered(PREFIXES) + "y = ConcatFromSequence<axis=1>(list)", 2, "extents from 1 to 2"),
    ],
)
def test_misuse_is_an_error(nodes, rows, message):
    with pytest.raises(tw.Error, match=message):
        result_of(nodes, {"x": normal(rows, 2)}, NUMBERS, dims=OPEN)
