"""What a process holds on to as sizes and axes change, and as models come and go."""

from pathlib import Path

import numpy as np
from models import make_model, normal
from process import allocated_bytes, needs_proc, resident_bytes

import tilewright as tw

pytestmark = needs_proc


def code_bytes():
    """The executable memory that no file backs, which is where compiled models lie."""
    total = 0
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, permissions, _, _, _, *name = line.split()
        if "x" in permissions and not name:
            start, end = (int(address, 16) for address in span.split("-"))
            total += end - start
    return total


def stops_growing(repeat, limit):
    """A leak shows in every round. The allocator's pools, one to a thread, only grow at first."""
    for _ in range(5):
        before = resident_bytes()
        repeat()
        if resident_bytes() - before < limit:
            return True
    return False


def test_a_thousand_sizes_compile_nothing_and_keep_memory_flat():
    model = make_model(
        """(float[n,256] x, bool[n] keep) => (float[?,256] y) {
            rows = Compress<axis = 0>(x, keep)
            y, parts = Scan(zeros, rows) <num_scan_inputs = 1, body = b (float[?,?] h, float[?] row)
                    => (float[?,?] h2, float[?,?] part) {
                h2 = Add(h, row) part = Neg(h2) }> }""",
        {"zeros": np.zeros((1, 256), np.float32)},
    )
    compiled = tw.compile(model, threads=1)
    x = normal(2000, 256)
    compiled.run({"x": x, "keep": np.ones(2000, bool)})
    code, resident = code_bytes(), resident_bytes()
    for n in np.random.default_rng(0).permutation(np.arange(1000, 2000)):
        keep = x[:n, 0] > 0
        y = compiled.run({"x": x[:n], "keep": keep})["y"]
    np.testing.assert_allclose(y[0], x[:n][keep].sum(0), atol=1e-3)
    assert code_bytes() <= code
    assert resident_bytes() - resident < x.nbytes


def test_only_the_latest_variants_are_kept():
    compiled = tw.compile(
        make_model("(float[a,b,c,d] x, int64[2] axes) => (float[] y) { y = Unsqueeze(x, axes) }")
    )
    choices = [(a, b) for a in range(6) for b in range(6) if a != b]

    def code_after(some, length):
        x = normal(length, 2, 3, 2)
        for axes in some:
            y = compiled.run({"x": x, "axes": np.array(axes)})["y"]
            np.testing.assert_array_equal(y, np.expand_dims(x, axes))
        return code_bytes()

    half = code_after(choices[:8], 2)
    assert code_after(choices[:8], 5) == half
    full = code_after(choices[8:16], 2)
    assert full > half
    assert code_after(choices[16:], 2) - full < (full - half) / 2


def test_memory_is_flat_over_a_hundred_thousand_runs():
    model = tw.compile(make_model("(float[n,8] x) => (float[n,8] y) { e = Exp(x) y = Softmax(e) }"))
    feeds = [{"x": normal(n, 8)} for n in range(1, 11)]

    def run_all():
        for _ in range(10_000):
            for each in feeds:
                model.run(each)

    assert stops_growing(run_all, 200_000)


def test_memory_is_flat_over_two_hundred_compilations(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "0")
    source = make_model("(float[8] x) => (float[8] y) { y = Add(x, w) }", {"w": normal(8)})

    def compile_all(count=200):
        for _ in range(count):
            tw.compile(source).run({"x": normal(8)})

    compile_all(20)
    code, heap = code_bytes(), allocated_bytes()
    compile_all()
    assert allocated_bytes() - heap < 500_000
    assert stops_growing(compile_all, 1_000_000)
    assert code_bytes() == code
