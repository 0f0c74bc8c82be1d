"""Programs in the style of TVM's TensorIR tutorials, with only their imports changed."""

import numpy as np
import pytest
from models import normal

import tilewright as tw
from tilewright import tvm
from tilewright.script import ir as I
from tilewright.script import tir as T
from tilewright.tvm import te


@I.ir_module
class Layer:
    @T.prim_func
    def main(
        A: T.Buffer((32, 24), "float32"),  # noqa: N805
        B: T.Buffer((24, 16), "float32"),
        C: T.Buffer((32, 16), "float32"),
    ):
        Y = T.alloc_buffer((32, 16), dtype="float32")
        for i, j, k in T.grid(32, 16, 24):
            with T.block("Y"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    Y[vi, vj] = T.float32(0)
                Y[vi, vj] = Y[vi, vj] + A[vi, vk] * B[vk, vj]
        for i, j in T.grid(32, 16):
            with T.block("C"):
                vi, vj = T.axis.remap("SS", [i, j])
                C[vi, vj] = T.max(Y[vi, vj], T.float32(0))


def assert_is_a_layer(library):
    a, b = normal(32, 24), normal(24, 16, seed=1)
    c = tvm.nd.empty((32, 16), "float32")
    library(tvm.nd.array(a), tvm.runtime.tensor(b), c)
    np.testing.assert_allclose(c.numpy(), np.maximum(a @ b, 0), atol=1e-5)


def test_a_module_is_scheduled_shown_built_and_timed(capsys):
    sch = tvm.tir.Schedule(Layer)
    _, j, k = sch.get_loops(sch.get_block("Y", func_name="main"))
    j0, j1 = sch.split(j, factors=[None, 4])
    sch.reorder(j0, k, j1)
    sch.reverse_compute_at(sch.get_block("C"), j0)
    sch.decompose_reduction(sch.get_block("Y"), k)
    sch.mod.show()
    assert tw.structural_equal(tw.parse(capsys.readouterr().out), sch.func)
    sch.trace.show()
    assert "sch.split(" in capsys.readouterr().out
    library = tvm.build(sch.mod, target="llvm")
    assert_is_a_layer(library)
    arrays = [normal(32, 24), normal(24, 16), normal(32, 16)]
    assert len(library.time_evaluator("main", tvm.cpu(), repeat=3)(*arrays).results) == 3


def test_a_module_stands_for_its_main():
    assert_is_a_layer(tw.compile(Layer))
    assert "contraction" in tw.show(Layer, "why")
    with pytest.raises(tw.Error, match=r"no 'main'. Choose one of \(a, b\)"):
        tw.compile(tw.IRModule({"a": Layer["main"], "b": Layer["main"]}))


def test_tensor_expressions_write_the_same_kernel():
    a, b = te.placeholder((32, 24), "float32", name="A"), te.placeholder((24, 16), name="B")
    k = te.reduce_axis((0, 24), "k")
    y = te.compute((32, 16), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="Y")
    c = te.compute((32, 16), lambda i, j: te.max(y[i, j], 0), name="C")
    func = te.create_prim_func([a, b, c]).with_attr({"global_symbol": "layer"})
    assert_is_a_layer(tvm.compile(tvm.IRModule({"layer": func}))["layer"])
    with pytest.raises(tw.Error, match="the placeholder 'B' is read"):
        te.create_prim_func([a, c])


def test_a_tensor_expression_of_an_open_size():
    n = te.var("n")
    x = te.placeholder((n,), name="X")
    y = te.compute((n,), lambda *i: te.exp(x(*i)) + 1.0)
    values, got = normal(13), normal(13)
    tvm.build(te.create_prim_func([x, y]))(values, got)
    np.testing.assert_allclose(got, np.exp(values) + 1, rtol=1e-6)
