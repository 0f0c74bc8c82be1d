"""Kernels in all four GPU languages, against the interpreter and NumPy."""

import re

import gpus
import numpy as np
import pytest
from gpus import DRIVERS, LANGUAGES, each_of, kernel_on, require
from models import assert_close, normal

import tilewright as tw

each_language = each_of(LANGUAGES)


def parse(params, body):
    lines = "".join(f"    {line}\n" for line in body.strip("\n").splitlines())
    return tw.parse(f"@T.prim_func\ndef f({params}):\n{lines}")


def assert_like_interpreter(kernel, func, *arguments, tolerance=1e-5):
    ours, theirs = (
        [np.copy(a) if isinstance(a, np.ndarray) else a for a in arguments] for _ in "ab"
    )
    kernel(*ours)
    tw.interpret(func, *theirs)
    for got, want in zip(ours, theirs, strict=True):
        assert_close(np.asarray(got), np.asarray(want), tolerance)


DENSE = tw.parse("""
@T.prim_func
def dense(x_h: T.handle, w_h: T.handle, bias_h: T.handle, scale: T.float32, y_h: T.handle):
    m, n, depth = T.int32(), T.int32(), T.int32()
    x = T.match_buffer(x_h, (m, depth))
    w = T.match_buffer(w_h, (n, depth))
    bias = T.match_buffer(bias_h, (n,))
    y = T.match_buffer(y_h, (m, n))
    total = T.alloc_buffer((m, n))
    for i0, i1, i2 in T.grid(m, n, depth):
        with T.block("total"):
            i, j, k = T.axis.remap("SSR", [i0, i1, i2])
            with T.init():
                total[i, j] = 0.0
            total[i, j] = total[i, j] + x[i, k] * w[j, k]
    for i0, i1 in T.grid(m, n):
        with T.block("y"):
            i, j = T.axis.remap("SS", [i0, i1])
            y[i, j] = T.max(total[i, j] * scale + bias[j], 0.0)
""")

SOFTMAX = tw.parse("""
@T.prim_func
def softmax(x_h: T.handle, y_h: T.handle):
    rows, n = T.int32(), T.int32()
    x = T.match_buffer(x_h, (rows, n))
    y = T.match_buffer(y_h, (rows, n))
    top = T.alloc_buffer((rows,))
    e = T.alloc_buffer((rows, n))
    total = T.alloc_buffer((rows,))
    for i0, i1 in T.grid(rows, n):
        with T.block("top"):
            r, k = T.axis.remap("SR", [i0, i1])
            with T.init():
                top[r] = T.min_value("float32")
            top[r] = T.max(top[r], x[r, k])
    for i0, i1 in T.grid(rows, n):
        with T.block("e"):
            r, c = T.axis.remap("SS", [i0, i1])
            e[r, c] = T.exp(x[r, c] - top[r])
    for i0, i1 in T.grid(rows, n):
        with T.block("total"):
            r, k = T.axis.remap("SR", [i0, i1])
            with T.init():
                total[r] = 0.0
            total[r] = total[r] + e[r, k]
    for i0, i1 in T.grid(rows, n):
        with T.block("y"):
            r, c = T.axis.remap("SS", [i0, i1])
            y[r, c] = e[r, c] / total[r]
""")

NORM = parse(
    "x_h: T.handle, y: T.Buffer((1,))",
    """
n = T.int32()
x = T.match_buffer(x_h, (n,))
total = T.alloc_buffer((1,))
for i in range(n):
    with T.block("total"):
        k = T.axis.reduce(n, i)
        with T.init():
            total[0] = 0.0
        total[0] = total[0] + x[k] * x[k]
with T.block("y"):
    y[0] = T.sqrt(total[0])
""",
)


def matmul(m, n, depth, right="b[k, j]"):
    return parse(
        f"a: T.Buffer(({m}, {depth})), b: T.Buffer(({depth}, {n})), c: T.Buffer(({m}, {n}))",
        f"""
for i0, i1, i2 in T.grid({m}, {n}, {depth}):
    with T.block("c"):
        i, j, k = T.axis.remap("SSR", [i0, i1, i2])
        with T.init():
            c[i, j] = 0.0
        c[i, j] = c[i, j] + a[i, k] * {right}
""",
    )


def launches(source, language="cuda"):
    return tw.emit(source, language).count("// Launch")


@each_language
def test_a_product_of_any_size_is_one_tiled_launch(language):
    source = tw.emit(DENSE, language)
    assert source.count("// Launch") == 1
    assert {"x", "w", "bias", "scale", "y", "x_shared", "w_shared"} <= set(
        re.findall(r"\w+", source)
    )
    kernel = kernel_on(language, DENSE)
    for m, n, depth in [(1, 1, 1), (37, 70, 19), (0, 3, 2)]:
        x, w, bias, y = normal(m, depth), normal(n, depth, seed=1), normal(n), normal(m, n, seed=2)
        kernel(x, w, bias, 0.5, y)
        assert_close(y, np.maximum(x @ w.T * 0.5 + bias, 0))


@each_language
def test_threads_share_reductions(language):
    assert (launches(SOFTMAX, language), launches(NORM, language)) == (1, 2)
    assert ("_down" in tw.emit(SOFTMAX, language)) == (language in ("cuda", "metal"))
    softmax, norm = kernel_on(language, SOFTMAX), kernel_on(language, NORM)
    for rows, n in [(1, 1), (3, 333)]:
        assert_like_interpreter(softmax, SOFTMAX, normal(rows, n), normal(rows, n, seed=1))
    for n in [5, 20011]:
        x, y = normal(n), normal(1)
        norm(x, y)
        np.testing.assert_allclose(y, np.linalg.norm(x.astype(np.float64)), rtol=1e-6)


def test_the_emulator_notices_a_missing_barrier(monkeypatch):
    build = gpus.build_for_cpu
    for kept in ["{}", "if (thread_x < 32) __syncthreads();"]:
        monkeypatch.setattr(
            gpus,
            "build_for_cpu",
            lambda source, path, kept=kept: build(
                source.replace("__syncthreads();", kept, 1), path
            ),
        )
        kernel = gpus.exported_kernel("cuda", SOFTMAX)
        with pytest.raises(AssertionError, match=r"Not equal|not all threads reach"):
            assert_like_interpreter(kernel, SOFTMAX, normal(3, 333, scale=99), normal(3, 333))


@each_of(DRIVERS)
def test_the_largest_tile_and_a_product_with_its_own_transpose(language):
    func = matmul(1300, 1300, 9, "a[j, k]")
    assert "c_local[64]" in tw.emit(func, language)
    a, c = normal(1300, 9), np.empty((1300, 1300), np.float32)
    kernel_on(language, func)(a, normal(9, 1300), c)
    assert_close(c, a @ a.T)


@each_language
def test_a_schedule_in_the_style_of_tvm(language):
    func = matmul(21, 30, 13)
    sch = tw.Schedule(func)
    block = sch.get_block("c")
    local = sch.cache_write(block, 0, "local")
    i, j = sch.get_loops(local)
    by, ty, i_in = sch.split(i, [None, 4, 2])
    bx, vx, tx = sch.split(j, [None, 2, 8])
    sch.reorder(by, bx, vx, ty, tx, i_in)
    tags = ["blockIdx.y", "blockIdx.x", "vthread.x", "threadIdx.y", "threadIdx.x"]
    for loop, tag in zip([by, bx, vx, ty, tx], tags, strict=True):
        sch.bind(loop, tag)
    sch.compute_at(block, tx)
    *_, rows, k = sch.get_loops(block)
    k_out, k_in = sch.split(k, [None, 5])
    sch.reorder(k_out, k_in, rows)
    for operand in range(2):
        copy = sch.cache_read(block, operand, "shared")
        sch.compute_at(copy, k_out)
        _, y, x = sch.split(sch.fuse(*sch.get_loops(copy)[-2:]), [None, 4, 8])
        sch.bind(y, "threadIdx.y")
        sch.bind(x, "threadIdx.x")
    source = tw.emit(sch, language)
    assert "Launch (2, 3, 1) blocks of (8, 4, 1) threads" in source
    assert len(re.findall("barrier|__syncthreads", source, re.I)) <= 3
    arguments = normal(21, 13), normal(13, 30), normal(21, 30)
    assert_like_interpreter(kernel_on(language, sch), func, *arguments)
    assert_like_interpreter(tw.compile(sch), func, *arguments, tolerance=0)


# A serial loop on the host, a reduction over two axes of threads, a parallel loop, a temporary too
# large for registers, and threads that meet in the device's memory.
BY_HAND = parse(
    "x: T.Buffer((6, 5, 3)), steps: T.int32, y: T.Buffer((6,)), z: T.Buffer((6, 7))",
    """
for b in T.thread_binding(6, thread="blockIdx.x"):
    for p in T.thread_binding(5, thread="threadIdx.y"):
        for q in T.thread_binding(3, thread="threadIdx.x"):
            with T.block("y"):
                i, j, k = T.axis.remap("SRR", [b, p, q])
                with T.init():
                    y[i] = 0.5
                y[i] = T.max(y[i], x[i, j, k])
for step in range(steps):
    for b in T.parallel(6):
        big = T.alloc_buffer((300,))
        for i in range(300):
            big[i] = y[b] + T.float32(i * step)
        y[b] = big[299 - b]
    for b in T.thread_binding(6, thread="blockIdx.y"):
        turned = T.alloc_buffer((7,), scope="shared")
        for t in T.thread_binding(7, thread="threadIdx.x"):
            z[b, t] = z[b, t] * T.float32(t) + y[5 - b]
        for t in T.thread_binding(7, thread="threadIdx.x"):
            turned[t] = z[b, 6 - t]
        if turned[0] > 100.0:
            for t in T.thread_binding(4, thread="threadIdx.x"):
                z[b, t] = turned[t + 1]
""",
)


@each_language
def test_bindings_that_are_written_by_hand(language):
    kernel = kernel_on(language, BY_HAND)
    for steps in [0, 3]:
        assert_like_interpreter(kernel, BY_HAND, normal(6, 5, 3), steps, normal(6), normal(6, 7))


def corner_values(dtype):
    if dtype.kind == "f":
        return np.array([0, 1, -1, 0.5, -2.5, 3, 1e-3, 300.75, -6e4, 0.2, 7], dtype)
    info = np.iinfo(dtype)
    near = [0, 1, -1, 2, 7, -7, 33, info.bits - 1, info.min, info.max, info.max // 3]
    return np.array([value % 2**info.bits for value in near], f"u{dtype.itemsize}").view(dtype)


INTEGER_FORMULAS = """
a + b; a - b; a * b; -a; T.abs(a); a // b; a % b; T.truncdiv(a, b); T.truncmod(a, b); T.min(a, b);
T.max(a, b); a & b | ~a ^ b; a << b; a >> b; (a + b) // 2; T.Select(a < b, a, b + 1);
a <= b; a == b; T.Cast("int8", a); T.Cast("uint32", a); T.Cast("bool", a);
T.Cast("float32", a >> 8 << 8) if b < 0 else T.Cast("float32", a & 255) * -1e9"""
FLOAT_FORMULAS = """
(a + b) * 3; a * b; T.min(a, b); T.max(a, b); T.abs(-a); T.floor(a); T.ceil(a); T.round(a);
T.trunc(a); T.fma(a, b, b); a < b; a != b; T.Cast("int8", a); T.Cast("uint8", a);
T.Cast("int32", a) // 1024; T.Cast("int64", T.Cast("float32", a) * 1e15) >> 50;
T.Cast("float16", a);
T.sqrt(T.abs(a)); a / (T.abs(b) + 1); T.exp(-T.abs(a)); T.expm1(T.min(a, 2));
T.log(T.abs(a) + 2); T.log1p(T.abs(a));
T.sigmoid(a); T.tanh(a); T.erf(a); T.sin(T.fmod(a, 3)); T.cos(T.fmod(a, 3)); T.atan(a);
T.pow(T.max(T.min(a, 4), -4), T.floor(T.min(T.abs(b), 3)))"""
MISSING = {"metal": ["float64"], "wgsl": ["float64", "uint64"]}
TYPES = [
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
]


@each_language
def test_operations_keep_their_meaning_on_every_type(language):
    """One launch with all types, which is also more arrays than WGSL can bind."""
    types = [name for name in TYPES if name not in MISSING.get(language, [])]
    params, lines, arguments = [], [], []
    for group, name in enumerate(types):
        formulas = (FLOAT_FORMULAS if "float" in name else INTEGER_FORMULAS).split(";")
        params += [f'x_{name}: T.Buffer((11,), "{name}")']
        params += [f'y_{name}: T.Buffer(({len(formulas)}, 11, 11), "{name}")']
        arguments += [corner_values(np.dtype(name)), np.zeros((len(formulas), 11, 11), name)]
        lines += ["for i in T.parallel(121):"] * (group % 4 == 0)
        lines += [f"    a{group} = x_{name}[i // 11]", f"    b{group} = x_{name}[i % 11]"]
        for row, formula in enumerate(formulas):
            formula = re.sub(r"\b([ab])\b", rf"\g<1>{group}", formula.strip())
            lines += [f'    y_{name}[{row}, i // 11, i % 11] = T.Cast("{name}", {formula})']
    func = parse(", ".join(params), "\n".join(lines))
    expected = [array.copy() for array in arguments]
    tw.interpret(func, *expected)
    kernel_on(language, func)(*arguments)
    for got, want in zip(arguments[1::2], expected[1::2], strict=True):
        formulas = (FLOAT_FORMULAS if got.dtype.kind == "f" else INTEGER_FORMULAS).split(";")
        for formula, ours, theirs in zip(formulas, got, want, strict=True):
            message = f"{formula} on {got.dtype}"
            if got.dtype.kind == "f":
                rtol = {2: 1e-3, 4: 3e-6, 8: 1e-14}[got.itemsize]
                # Vulkan's bounds for these are far wider than any other driver's.
                is_loose = language == "wgsl" and re.search(r"sin|cos|atan|tanh", formula)
                np.testing.assert_allclose(
                    ours, theirs, rtol, 1e-5 if is_loose else 1e-30, err_msg=message
                )
            else:
                np.testing.assert_array_equal(ours, theirs, message)


@each_language
def test_nan_and_infinity(language):
    func = parse(
        "x: T.Buffer((4,)), y: T.Buffer((3, 4))",
        """
for i in range(4):
    y[0, i] = T.max(0.0, x[i])
    y[1, i] = T.min(T.float32("inf"), x[i])
    y[2, i] = T.Cast("float32", T.Cast("int16", x[i]))
""",
    )
    x = np.array([np.nan, np.inf, -np.inf, -0.5], np.float32)
    assert_like_interpreter(kernel_on(language, func), func, x, normal(3, 4), tolerance=0)


def test_wgsl_gathers_arrays_beyond_its_bindings_and_folds_a_long_grid():
    names = [f"x{i}" for i in range(11)]
    func = parse(
        ", ".join(f"{name}: T.Buffer(({i + 1},))" for i, name in enumerate(names))
        + ", y: T.Buffer((70001,))",
        f"""
for i in T.thread_binding(70001, thread="blockIdx.x"):
    y[i] = {" + ".join(f"{name}[i % {i + 1}]" for i, name in enumerate(names))}
""",
    )
    source = tw.emit(func, "wgsl")
    assert (
        "@binding(7)" in source and "@binding(8)" not in source and "(32768, 3, 1) blocks" in source
    )
    inputs, y = [normal(i + 1) for i in range(11)], normal(70001)
    kernel_on("wgsl", func)(*inputs, y)
    assert_close(y, sum(np.resize(x, 70001) for x in inputs))


SPREAD = """
for i in T.parallel({count}):
    y[i] = T.Cast("int64", i * 1000000 // 7)
"""


@each_of(DRIVERS)
def test_indices_are_narrowed_only_where_that_is_safe(language):
    require(language)
    small, large = (
        parse(f'y: T.Buffer(({n},), "int64")', SPREAD.format(count=n)) for n in (2000, 3000)
    )
    assert "const int block_x" in tw.emit(small, "opencl")
    assert "const long block_x" in tw.emit(large, "opencl")
    with pytest.raises(tw.Error, match="more than the 32 bits that WGSL has"):
        tw.emit(large, "wgsl")
    y = np.zeros(3000, np.int64)
    kernel_on(language, large)(y)
    np.testing.assert_array_equal(y, np.arange(3000) * 1000000 // 7)

    start = 'n = T.int64()\ny = T.match_buffer(h, (n,), "int64")'
    kernel = kernel_on(language, parse("h: T.handle", start + SPREAD.format(count="n")))
    kernel(y[:2000])
    with pytest.raises(tw.Error, match=r"in f: at these sizes an index could reach \d{10}, but"):
        kernel(y)


@each_of(LANGUAGES[1:])
def test_names_that_a_language_reserves(language):
    names = ["filter", "half", "float4", "thread", "tw_max", "M_PI", "__x", "exp", "sizes", "fn"]
    total = " + ".join(f"{name}[fn]" for name in names[1:7])
    func = parse(
        ", ".join(f"{name}: T.Buffer((2,))" for name in names[:7])
        + ", exp: T.float32, sizes: T.int32",
        f"""
for fn in T.parallel(2):
    filter[fn] = T.max(T.exp({total}), exp * T.float32(sizes))
""",
    )
    arrays = [normal(2, seed=seed) for seed in range(7)]
    assert_like_interpreter(kernel_on(language, func), func, *arrays, 0.25, 3)


def bound(extent, tag, var="t"):
    return f'for {var} in T.thread_binding({extent}, thread="{tag}"):'


@pytest.mark.parametrize(
    ("language", "body", "message"),
    [
        (
            "metal",
            'x[0] = T.Cast("float32", T.sqrt(T.Cast("float64", x[1])))',
            "Metal has no float64",
        ),
        ("wgsl", 'x[0] = T.Cast("float32", T.Cast("uint64", x[1]))', "in f: WGSL has no uint64"),
        (
            "wgsl",
            f"{bound(512, 'threadIdx.x')}\n x[t] = 0.0",
            "'t' has the extent 512.* at most 256",
        ),
        ("cuda", f"{bound('n', 'threadIdx.x')}\n x[t] = 0.0", "needs a constant of at most 1024"),
        ("cuda", f"{bound(70000, 'blockIdx.y')}\n x[t] = 0.0", "blockIdx.y .* at most 65535"),
        (
            "cuda",
            f"{bound(64, 'threadIdx.x')}\n {bound(64, 'threadIdx.y', 'u')}\n  x[t * 64 + u] = 0.0",
            "blocks of 4096 threads, but target 'cuda' allows 1024",
        ),
        (
            "cuda",
            f"{bound(8, 'threadIdx.x')}\n {bound(8, 'threadIdx.x', 'u')}\n  x[t * 8 + u] = 0.0",
            "'u' is bound to threadIdx.x inside loop 't'",
        ),
        (
            "cuda",
            f"{bound(8, 'blockIdx.x')}\n x[t] = 1.0\n {bound(8, 'blockIdx.y', 'u')}\n"
            "  x[t * 8 + u + 8] = x[t]",
            "inside loop 't' do not form one grid",
        ),
        (
            "cuda",
            f"if x[9] > 0.0:\n {bound(8, 'blockIdx.x')}\n  x[t] = 1.0",
            "depends on values in an array",
        ),
        (
            "wgsl",
            f"s = T.alloc_buffer((5000,), scope='shared')\n{bound(1, 'blockIdx.x')}\n"
            " for i in range(5000):\n  s[i] = x[i]\n x[0] = s[n]",
            "with 's', a block needs 20000 bytes of shared memory, but target 'wgsl' has 16384",
        ),
        (
            "cuda",
            f"s = T.alloc_buffer((8,), scope='shared')\n{bound(8, 'threadIdx.x')}\n"
            " s[t] = x[t]\n x[t] = s[7 - t]",
            "may read elements of 's' that others write in the same loop",
        ),
        (
            "cuda",
            f"{bound(4, 'threadIdx.y')}\n for i in range(t):\n"
            f"  {bound(8, 'threadIdx.x', 'u')}\n"
            "   x[t * 99 + i * 8 + u + 8] = x[t * 99 + i * 8 + 7 - u]",
            "must wait for each other inside loop 'i', but its length may differ",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_a_reason(language, body, message):
    with pytest.raises(tw.Error, match=message):
        tw.emit(parse("x: T.Buffer((70000,)), n: T.int32", body), language)


def test_the_rules_bind_the_other_blocks_and_their_trace_replays():
    sch = tw.Schedule(SOFTMAX)
    sch.bind(sch.get_loops(sch.get_block("top"))[0], "blockIdx.z")
    assert re.findall(r"Launch \((.*)\) blocks", tw.emit(sch.func, "cuda")) == [
        "1, 1, rows",
        "rows, 1, 1",
    ]
    for func in [DENSE, SOFTMAX, NORM]:
        chosen, sch = tw.auto_schedule(func, "cuda"), tw.Schedule(func)
        exec(str(chosen.trace), {"sch": sch})
        assert tw.structural_equal(sch, chosen)
