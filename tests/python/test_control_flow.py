"""If, Loop, Scan, local functions, sequences, and inputs that fix an axis."""

import numpy as np
import onnx.parser
import pytest
from models import assert_matches_reference, make_model, normal

import tilewright as tw

YES, NO = np.array(True), np.array(False)


def test_branches_read_outer_values_and_give_different_shapes():
    model = make_model(
        """(bool c, float[n,16] x) => (float[?,?] y, float[?,?] z) {
            r = Relu(x)
            wt = Transpose(w)
            t, z = If(c) <
                then_branch = a () => (float[?,?] p, float[?,?] q) {
                    p = MatMul(r, wt) q = Identity(x) },
                else_branch = b () => (float[?,?] u, float[?,?] v) {
                    u = Concat<axis = 0>(r, x) v = Identity(w) }>
            y = Softmax(t) }""",
        {"w": normal(24, 16)},
    )
    feeds = [{"c": c, "x": normal(n, 16)} for c in (YES, NO) for n in (5, 0, 300)]
    assert_matches_reference(model, *feeds)


def test_a_rank_that_depends_on_a_size_is_settled_by_later_nodes():
    model = make_model(
        """(float[4,n] x) => (float[?] y) {
            s = Shape<start = 1>(x)
            c = Equal(s, one)
            t = If(c) <then_branch = a () => (float[?] p) { p = Squeeze(x, one) },
                       else_branch = b () => (float[?,?] q) { q = Neg(x) }>
            y = Reshape(t, flat) }""",
        {"one": [1], "flat": [-1]},
    )
    assert_matches_reference(model, {"x": normal(4, 1)}, {"x": normal(4, 3)})


def test_a_branch_that_cannot_run_fails_only_when_it_is_taken():
    model = make_model(
        """(bool c, float[4] x) => (float[?] y) {
            y = If(c) <then_branch = a () => (float[?] p) { p = Abs(x) },
                       else_branch = b () => (float[?] q) { q = Add(x, w) }> }""",
        {"w": normal(3)},
    )
    compiled = tw.compile(model)
    np.testing.assert_array_equal(compiled.run({"c": YES, "x": normal(4)})["y"], abs(normal(4)))
    with pytest.raises(tw.Error, match=r"If 'y'.*Add 'q'"):
        compiled.run({"c": NO, "x": normal(4)})


def test_a_loop_ends_early_grows_its_state_and_stacks_its_outputs():
    model = make_model(
        """(int64 m, bool go, float limit, float[n] x)
                => (float[?] all, float total, float[?,?] rows) {
            all, total, rows = Loop(m, go, x, zero) <body = b (int64 i, bool c, float[?] a, float t)
                    => (bool c2, float[?] a2, float t2, float[?] row) {
                f = Cast<to = 1>(i)
                row = Mul(x, f)
                a2 = Concat<axis = 0>(a, two)
                t2 = Add(t, f)
                c2 = Less(t2, limit) }> }""",
        {"zero": np.float32(0), "two": normal(2)},
    )
    feeds = [
        {"m": np.array(m), "go": YES, "limit": np.array(limit, np.float32), "x": normal(n)}
        for m, limit, n in [(4, 99, 3), (2**62, 20, 1), (1, 0, 5), (2000, 1e9, 1001)]
    ]
    assert_matches_reference(model, *feeds)
    never = tw.compile(model).run(feeds[0] | {"go": NO})
    np.testing.assert_array_equal(never["all"], normal(3))
    assert never["rows"].shape == (0, 3)


def test_nested_loops_swap_their_states_and_branch():
    model = make_model(
        """(int64 m, float[n,8] x, float[n,8] y) => (float[?,?] p, float[?,?] q, float[?,?,?] s) {
            p, q, s = Loop(m, yes, x, y) <body = outer (int64 i, bool c, float[?,?] a, float[?,?] b)
                    => (bool c2, float[?,?] a2, float[?,?] b2, float[?,?] s2) {
                c2 = Identity(c)
                a2 = Identity(b)
                b2 = Loop(i, yes, a) <body = inner (int64 j, bool d, float[?,?] h)
                        => (bool d2, float[?,?] h2) {
                    d2 = Identity(d)
                    early = Less(j, two)
                    h2 = If(early) <
                        then_branch = t () => (float[?,?] u) { g = MatMul(h, w) u = Tanh(g) },
                        else_branch = e () => (float[?,?] v) { v = Sub(h, b) }> }>
                s2 = Identity(b2) }> }""",
        {"w": normal(8, 8, scale=0.3), "yes": YES, "two": np.array(2)},
    )
    sizes = [(1, 2), (2, 1), (6, 7)]
    assert_matches_reference(
        model, *[{"m": np.array(m), "x": normal(n, 8), "y": normal(n, 8, seed=1)} for m, n in sizes]
    )


def test_a_scan_output_that_changes_shape_is_an_error():
    model = make_model(
        """(int64 m) => (int64[?,?] y) {
            y = Loop(m, yes) <body = b (int64 i, bool c) => (bool c2, int64[?] r) {
                c2 = Identity(c) r = Range(zero, i, one) }> }""",
        {"yes": YES, "zero": np.array(0), "one": np.array(1)},
    )
    with pytest.raises(tw.Error, match=r"Loop 'y'.*must keep its shape"):
        tw.compile(model).run({"m": np.array(3)})


def test_scan_with_axes_and_directions():
    model = make_model(
        """(float[b] s, float[b,t] x, float[t,b] y) => (float[b] last, float[?,?] u, float[?,?] v) {
            last, u, v = Scan(s, x, y) <num_scan_inputs = 2, scan_input_axes = [1, 0],
                    scan_input_directions = [0, 1], scan_output_axes = [-1, 0],
                    scan_output_directions = [1, 0],
                    body = b (float[?] h, float[?] p, float[?] q)
                => (float[?] h2, float[?] a, float[?] c) {
                m = Mul(h, p) h2 = Add(m, q) a = Identity(h2) c = Neg(h) }> }"""
    )
    feeds = [{"s": normal(b), "x": normal(b, t), "y": normal(t, b)} for b, t in [(3, 5), (17, 1)]]
    assert_matches_reference(model, *feeds)


def test_sequences_inside_the_graph():
    model = make_model(
        """(float[n,5] x, int64 at) => (float[?,?] y, float[?,?] z, int64 count) {
            parts = SplitToSequence<axis = 1>(x, two)
            fewer = SequenceErase(parts, zero)
            more = Loop(two, yes, fewer) <body = b (int64 i, bool c, seq(float[?,?]) s)
                    => (bool c2, seq(float[?,?]) s2) {
                c2 = Identity(c) e = SequenceAt(s, i) g = Neg(e) s2 = SequenceInsert(s, g) }>
            y = ConcatFromSequence<axis = 1>(more)
            z = SequenceAt(more, at)
            count = SequenceLength(more) }""",
        {"two": np.array(2), "zero": np.array(0), "yes": YES},
    )
    assert_matches_reference(model, *[{"x": normal(3, 5), "at": np.array(i)} for i in (0, 1, -1)])
    with pytest.raises(tw.Error, match=r"SequenceAt 'z'.*position 4"):
        tw.compile(model).run({"x": normal(3, 5), "at": np.array(4)})


def with_functions(graph, *functions):
    imports = 'opset_import: ["" : 18, "my" : 1]'
    bodies = "".join(f'<domain: "my", {imports}> {function}\n' for function in functions)
    return onnx.parser.parse_model(f"<ir_version: 9, {imports}> g {graph}\n{bodies}")


def test_local_functions_take_attributes_by_reference():
    model = with_functions(
        "(float[n,4] x) => (float[n,4] y) { t = my.Twice<along = 0>(x) y = my.Soft(t) }",
        "Soft <dim: int = 1> (a) => (b) { b = Softmax<axis: int = @dim>(a) }",
        "Twice <along> (a) => (b) { t = my.Soft<dim: int = @along>(a) b = Add(t, a) }",
    )
    assert_matches_reference(model, {"x": normal(3, 4)})


def test_a_recursive_function_is_refused():
    model = with_functions(
        "(float[4] x) => (float[4] y) { y = my.F(x) }",
        "F (a) => (b) { b = my.G(a) }",
        "G (a) => (b) { b = my.F(a) }",
    )
    with pytest.raises(tw.Error, match="my::F' calls itself"):
        tw.compile(model)


def test_axes_given_at_run_time():
    model = make_model(
        """(float[a,b,c] x, int64[k] axes, int64[1] more) => (float y) {
            t = ReduceSum<keepdims = 0>(x, axes)
            last = Neg(more)
            y = Unsqueeze(t, last) }"""
    )
    cases = [([0], 1), ([1, 2], 2), ([0], 2), ([0], 1), ([-1], 0)]
    feeds = [
        {"x": normal(2 + i, 3, 4), "axes": np.array(axes), "more": np.array([more])}
        for i, (axes, more) in enumerate(cases)
    ]
    assert_matches_reference(model, *feeds)
    with pytest.raises(tw.Error, match=r"ReduceSum 't'.*axis 7"):
        tw.compile(model).run(feeds[0] | {"axes": np.array([7])})
