"""The Python face of Schedule. tests/schedule has the primitives' own tests."""

import numpy as np
import pytest
from test_kernels import affine, matmul, whole

import tilewright as tw


def replayed(func, trace):
    sch = tw.Schedule(func)
    exec(trace, {"sch": sch})
    return sch


def test_a_hand_schedule_is_right_and_its_trace_replays():
    func = matmul(13, 9, 21)
    sch = tw.Schedule(func)
    i, j, k = sch.get_loops(sch.get_sblock("C"))
    i0, i1 = sch.split(i, [None, 4])
    j0, j1 = sch.split(j, factors=(None, np.int64(8)))
    sch.reorder(i0, j0, k, i1, j1)
    sch.reverse_compute_at(sch.cache_write("C", 0, "local"), j0)
    packed = sch.cache_read("C", 1, "global", consumer_blocks=["C"])
    sch.transform_layout(packed, ("write", 0), lambda k, j: (j // 8, k, j % 8), pad_value=0.0)
    sch.vectorize(j1)
    sch.annotate(k, "note", 1.5)
    sch.parallel(sch.fuse(i0, j0, preserve_unit_iters=False))
    sch.decompose_reduction("C", k)

    a, b, c = whole(13, 9), whole(9, 21), whole(13, 21)
    tw.compile(sch, threads=3)(a, b, c)
    np.testing.assert_array_equal(c, a @ b)
    assert tw.structural_equal(replayed(func, sch.trace).func, sch.func)


@pytest.mark.parametrize("func", [affine, matmul(50, 300, 70), matmul(1, 5000, 1)], ids="abc")
def test_the_trace_of_the_rules_replays(func):
    sch = tw.auto_schedule(func, threads=2)
    assert sch.trace
    assert tw.structural_equal(replayed(func, sch.trace).func, sch.func)


def test_sizes_are_expressions():
    sch = tw.Schedule(affine)
    rows, columns = sch.get_loops("Out")
    assert (str(sch.get(rows).extent), sch.get(columns).extent) == ("n", 3)
    sch.split(rows, [2, 1 + sch.get_symbol("n") // 2])
    a, out = whole(7, 3), whole(7, 3)
    tw.compile(replayed(affine, sch.trace))(a, 2, 0, out)
    np.testing.assert_array_equal(out, a * 2)


def test_a_copy_is_independent_and_func_is_a_snapshot():
    sch = tw.Schedule(affine)
    before, copy = sch.func, sch.copy()
    sch.unroll(sch.get_loops("Out")[1])
    assert tw.structural_equal(before, affine)
    assert (copy.trace, copy.get_blocks()) == ("", sch.get_blocks())


def test_a_refusal_marks_the_loop_and_changes_nothing():
    sch = tw.Schedule(matmul(4, 4, 4))
    with pytest.raises(tw.ScheduleError, match=r"(?s)call rfactor.*\^\^\^") as caught:
        sch.parallel(sch.get_loops("C")[2])
    assert isinstance(caught.value, tw.Error)
    assert sch.trace == ""


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("sch.get_block('D')", "The blocks are: C"),
        ("sch.get_loops(None)", "expected a block or its name, but got None"),
        ("sch.parallel('C')", "expected a loop"),
        ("sch.split(i, 2)", "expected a list"),
        ("sch.split(i, [None, 2.5])", "expected a whole number"),
        ("sch.split(i, [None, 2**64])", "expected a whole number"),
        ("sch.split(i, [None, 0])", "positive"),
        ("sch.fuse()", "fuse"),
        ("sch.cache_read('C', -1, 'local')", "expected a position"),
        ("sch.transform_layout('C', 0, lambda i, j: (j, i))", "a buffer's name"),
        ("sch.transform_layout('C', 'A', lambda i: i)", "failed on 2 indices"),
        ("sch.transform_layout('C', 'A', lambda i, j: (i // 0, j))", "divided by zero"),
        ("sch.transform_layout('C', 'A', lambda i, j: (0 if i == 1 else i, j))", "no value yet"),
        ("sch.transform_layout('C', 'A', lambda i, j: i + j)", "a place of its own"),
        ("sch.tensorize(i, 'unheard_of')", "unheard_of"),
        ("tw.Schedule('text')", "expected a PrimFunc"),
    ],
)
def test_a_bad_argument_is_an_error(step, message):
    sch = tw.Schedule(matmul(4, 4, 4))
    with pytest.raises(tw.Error, match=message):
        eval(step, {"tw": tw, "sch": sch, "i": sch.get_loops("C")[0]})


def test_pad_einsum_refuses_a_loop_whose_extent_would_grow_with_the_padding():
    sch = tw.Schedule(
        tw.parse("""
@T.prim_func
def running_sum(a: T.Buffer((1,)), b: T.Buffer((1,))):
    for i in range(1):
        for k in range(i + 1):
            with T.block("b"):
                vi = T.axis.spatial(1, i)
                vk = T.axis.reduce(1, k)
                with T.init():
                    b[vi] = 0.0
                b[vi] += a[vk]
""")
    )
    with pytest.raises(tw.ScheduleError, match="depend on another loop"):
        sch.pad_einsum("b", [3, 1])
