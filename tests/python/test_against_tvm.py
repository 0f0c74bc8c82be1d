"""Functions that TVM generates from topi: the same values, and the same effect of primitives."""

import functools
import re

import numpy as np
import pytest

import tilewright as tw

tvm = pytest.importorskip("tvm", reason="needs apache-tvm 0.26")
te, topi, s_tir = (pytest.importorskip(f"tvm.{name}") for name in ("te", "topi", "s_tir"))

WINDOW = {"kernel": (3, 3), "stride": (2, 2), "dilation": (1, 1), "padding": (1, 1, 1, 1)}
OPERATORS = {
    "conv2d": ([(2, 3, 9, 8), (5, 3, 3, 3)], lambda x, w: topi.nn.conv2d_nchw(x, w, 1, 1, 1)),
    "softmax": ([(6, 37)], lambda x: topi.nn.softmax(x)),
    "layer_norm": ([(6, 37), (37,), (37,)], lambda *args: topi.nn.layer_norm(*args, axis=[1])),
    "max_pool": ([(2, 3, 9, 8)], lambda x: topi.nn.pool2d(x, **WINDOW, pool_type="max")),
    "avg_pool": ([(2, 3, 9, 8)], lambda x: topi.nn.pool2d(x, **WINDOW, pool_type="avg")),
    "batch_matmul": ([(2, 7, 10), (2, 19, 10)], lambda x, y: topi.nn.batch_matmul(x, y)),
    "scaled_relu": ([(6, 37)], lambda x: topi.nn.relu(x * 3.0)),
    "argmax": ([(6, 37)], lambda x: topi.argmax(x, axis=1)),
}


@functools.cache
def generated(name):
    """TVM's function, seeded inputs, and the output that TVM computes from them."""
    shapes, define = OPERATORS[name]
    tensors = [te.placeholder(shape, "float32", f"in{i}") for i, shape in enumerate(shapes)]
    result = define(*tensors)
    func = te.create_prim_func([*tensors, result])
    random = np.random.default_rng(0)
    inputs = [random.standard_normal(shape, np.float32) for shape in shapes]
    empty = np.zeros([int(extent) for extent in result.shape], str(result.dtype))
    arguments = [tvm.runtime.tensor(array) for array in (*inputs, empty)]
    tvm.compile(func, target="llvm")(*arguments)
    return func, inputs, arguments[-1].numpy()


def assert_tvms_values(name, run):
    _, inputs, want = generated(name)
    got = np.full_like(want, 99)
    run(*inputs, got)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", OPERATORS)
def test_values(name):
    func = tw.parse(generated(name)[0].script())
    assert_tvms_values(name, tw.compile(func))
    assert_tvms_values(name, functools.partial(tw.interpret, func))


def transpose_temporary(sch, block, loops):
    if not sch.get_consumers(block):
        raise IndexError
    sch.transform_layout(block, ("write", 0), lambda *indices: indices[::-1])


# The same Python drives both schedules. `loops` are those of `block`.
STEPS = {
    "split": lambda sch, block, loops: sch.split(loops[-1], [None, 4]),
    "fuse": lambda sch, block, loops: sch.fuse(*loops[:2]),
    "reorder": lambda sch, block, loops: sch.reorder(*loops[::-1]),
    "add_unit_loop": lambda sch, block, loops: sch.add_unit_loop(block),
    "loop_partition": lambda sch, block, loops: sch.loop_partition(loops[0], [1]),
    "parallel": lambda sch, block, loops: sch.parallel(loops[0]),
    "vectorize": lambda sch, block, loops: sch.vectorize(loops[-1]),
    "unroll": lambda sch, block, loops: sch.unroll(loops[-1]),
    "bind": lambda sch, block, loops: sch.bind(loops[0], "blockIdx.x"),
    "annotate": lambda sch, block, loops: sch.annotate(loops[0], "note", 3),
    "compute_at": lambda sch, block, loops: sch.compute_at(
        block, sch.get_loops(sch.get_consumers(block)[0])[0]
    ),
    "reverse_compute_at": lambda sch, block, loops: sch.reverse_compute_at(
        block, sch.get_loops(sch.get_producers(block)[-1])[0]
    ),
    "compute_inline": lambda sch, block, loops: sch.compute_inline(block),
    "reverse_compute_inline": lambda sch, block, loops: sch.reverse_compute_inline(block),
    "cache_read": lambda sch, block, loops: sch.cache_read(block, 0, "local"),
    "cache_write": lambda sch, block, loops: sch.cache_write(block, 0, "local"),
    "decompose_reduction": lambda sch, block, loops: sch.decompose_reduction(block, loops[0]),
    "rfactor": lambda sch, block, loops: sch.rfactor(loops[-1], 0),
    "decompose_padding": lambda sch, block, loops: sch.decompose_padding(block, loops[0]),
    "pad_einsum": lambda sch, block, loops: sch.pad_einsum(block, [4] * len(loops)),
    "transform_layout": transpose_temporary,
    "set_scope": lambda sch, block, loops: sch.set_scope(block, 0, "local"),
    "storage_align": lambda sch, block, loops: sch.storage_align(block, 0, 0, 8, 1),
    "blockize": lambda sch, block, loops: sch.blockize(loops[-1]),
}


def attempt(sch, step, name):
    """Whether the step was accepted. An IndexError means that there is nothing to apply it to."""
    block = sch.get_sblock(name)
    try:
        STEPS[step](sch, block, sch.get_loops(block))
    except (tw.ScheduleError, s_tir.ScheduleError, IndexError):
        return False
    except ValueError as error:
        # This is how TVM refuses to move a consumer that reads a window.
        assert "BufferRegion pattern match failed" in str(error)
        return False
    return True


def with_allocations_first(func):
    """Our placements move an allocation into the loop, where TVM leaves that to lowering."""
    header, *lines = func.script().split(":\n", 1)
    lines = lines[0].splitlines()
    allocations = sorted(line.strip() for line in lines if re.search(r"= T\.\w*alloc_buffer", line))
    rest = [line for line in lines if line.strip() not in allocations]
    return tw.parse("\n".join([f"{header}:", *(f"    {line}" for line in allocations), *rest]))


# docs/primitives.md explains each of these.
OTHER_FORM = {
    "blockize": {"softmax", "layer_norm", "avg_pool", "batch_matmul", "argmax"},
    "cache_read": {"max_pool", "avg_pool"},
    "compute_inline": {"max_pool", "avg_pool"},
    "decompose_padding": {"conv2d", "max_pool", "avg_pool"},
    "loop_partition": set(OPERATORS),
    "pad_einsum": {"softmax", "layer_norm"},
    "rfactor": {"argmax"},
    "storage_align": {"conv2d", "softmax", "max_pool", "avg_pool", "scaled_relu"},
    **{step: {"avg_pool"} for step in ("split", "fuse", "reverse_compute_at", "transform_layout")},
}
ONLY_TVM_ACCEPTS = {"pad_einsum": {"argmax"}, "storage_align": {"softmax", "layer_norm", "argmax"}}


@pytest.mark.parametrize("step", STEPS)
def test_primitive_on_every_block(step):
    accepted, other_form, only_tvm = 0, set(), set()
    for name in OPERATORS:
        theirs = generated(name)[0]
        start = tw.Schedule(tw.parse(theirs.script()))
        for block in (start.get(each).name_hint for each in start.get_blocks()):
            ours, reference = start.copy(), s_tir.Schedule(theirs)
            we_accept, they_accept = attempt(ours, step, block), attempt(reference, step, block)
            if we_accept:
                assert_tvms_values(name, tw.compile(ours, threads=2))
            if we_accept and they_accept:
                accepted += 1
                results = ours.func, tw.parse(reference.mod["main"].script())
                if not tw.structural_equal(*map(with_allocations_first, results)):
                    other_form.add(name)
            elif they_accept:
                only_tvm.add(name)
    assert accepted > 0
    assert other_form == OTHER_FORM.get(step, set())
    assert only_tvm == ONLY_TVM_ACCEPTS.get(step, set())
