"""An exported library, as a C program uses it."""

import platform
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import exports
import numpy as np
import pytest
from exports import Array, Library
from models import make_model, normal
from process import thread_ids

import tilewright as tw

X = normal(300, 96)
STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
# Reads the input's rows from standard input, and writes the output's to standard output.
FILTER = """
#include <stdio.h>
#include "tw_net.h"
static float rows[300 * 96];
int main(void) {
  TwArray x = {rows, TW_FLOAT32, 2, {(int64_t)fread(rows, 4 * 96, 300, stdin), 96}}, y = {0};
  TwOptions options = {3, NULL, NULL};
  tw_net* model;
  tw_net_context* context;
  TwError error;
  TwStatus status = tw_net_load("tw_net.weights", &options, &model, &error);
  if (!status) status = tw_net_create_context(model, &context, &error);
  if (!status) status = tw_net_run(context, &x, &y, &error);
  fputs(status ? error.message : tw_net_target(model), stderr);
  if (!status) fwrite(y.data, 1, (size_t)tw_bytes_of(&y), stdout);
  return (int)status;
}
"""
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")


def needs(*programs):
    return pytest.mark.programs(*programs)


def network(seed=0):
    graph = "(float[n,96] x) => (float[n,96] y) { p = MatMul(x, w) t = Tanh(p) y = Softmax(t) }"
    return tw.compile(make_model(graph, {"w": normal(96, 96, seed=seed)}))


def output_of(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_filter(folder, compiler, *emulator):
    (folder / "filter.c").write_text(FILTER)
    output_of(*compiler, *STRICT, "filter.c", "-pthread", "-o", "filter", folder=folder)
    command = [*emulator, "./filter"]
    return subprocess.run(command, cwd=folder, input=X.tobytes(), capture_output=True, check=False)


@pytest.fixture(scope="module")
def model():
    return network()


@pytest.fixture(scope="module")
def want(model):
    return model.run({"x": X})["y"]


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    model.export(folder, name="net")
    return folder


@pytest.fixture
def library(folder):
    library = Library(folder, "net")
    yield library
    library.close()


@needs("readelf")
def test_the_library_needs_an_old_libc_alone_and_shows_only_its_interface(folder):
    table = output_of("readelf", "-W", "--dynamic", "--dyn-syms", "libtw_net.so", folder=folder)
    assert set(re.findall(r"NEEDED.*\[(.*)\]", table)) == {"libc.so.6", "libpthread.so.0"}
    versions = [re.search(r"@GLIBC_2\.(\d+)", name) for name in re.findall(r"UND (\S+)", table)]
    assert max(int(version[1]) for version in versions) == 17
    shown = set(re.findall(r"DEFAULT +\d+ (\S+)", table))
    assert shown == set(re.findall(r"(tw_net_\w+)\(", (folder / "tw_net.h").read_text()))


def test_the_weights_are_mapped(library):
    assert library.load(library.weights) == exports.OK
    assert re.search(f"r--s.*{library.weights}", Path("/proc/self/maps").read_text())


def test_an_output_can_feed_the_next_run(library, model, want):
    library.load(library.weights)
    output = Array()
    assert library.run(Array.of(X[:5]), output) == exports.OK
    assert library.run(Array.of(X), output) == exports.OK
    for _ in range(3):
        np.testing.assert_array_equal(output.floats(), want)
        assert library.run(Array.from_buffer_copy(output), output) == exports.OK
        want = model.run({"x": want})["y"]


@pytest.mark.parametrize("workers", [1, 3])
def test_the_callers_pool_does_the_work(library, want, workers):
    counts = []
    with ThreadPoolExecutor(workers) as pool:

        @exports.ParallelFor
        def parallel_for(user, job, argument, count):
            counts.append((user, count))
            list(pool.map(lambda i: job(argument, i), reversed(range(count))))

        library.load(library.weights, exports.Options(3, parallel_for, 77))
        threads = thread_ids()
        out = np.zeros_like(X)
        assert library.run(Array.of(X), Array.of(out)) == exports.OK
        assert len(thread_ids() - threads) <= workers
    assert (77, 3) in counts
    np.testing.assert_array_equal(out, want)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"type": 0x340}, "must be float32 of shape (n, 96), but is float64 of shape (300, 96)"),
        ({"type": 0}, "but is an unknown type"),
        ({"rank": 99}, "but is float32 of rank 99"),
        ({"dims": (-1, 96)}, "but is float32 of shape (-1, 96)"),
        ({"dims": (2**62, 96)}, "but is float32 of shape (4611686018427387904, 96)"),
        ({"dims": (3, 95)}, "must have shape (n, 96), but has shape (3, 95)"),
        ({"data": None}, "input 'x' has no data"),
    ],
)
def test_a_bad_input_gets_a_code_and_a_message(library, change, message):
    library.load(library.weights)
    given = Array.of(X)
    for field, value in change.items():
        setattr(given, field, value)
    assert library.run(given, Array()) == exports.INVALID_ARGUMENT
    assert message in library.message
    assert library.run(Array.of(X), Array()) == exports.OK


def test_an_output_may_not_overlap_an_input(library):
    library.load(library.weights)
    x = X.copy()
    assert library.run(Array.of(x[:2]), Array.of(x[1:3])) == exports.INVALID_ARGUMENT
    assert "overlaps an input" in library.message


def test_only_its_own_weights_are_taken(library, tmp_path):
    network(seed=1).export(tmp_path, name="net")
    for path, message in [
        (tmp_path / "tw_net.weights", "it belongs to another export"),
        (tmp_path / "main.c", "it is not a weights file"),
        (tmp_path, "Is a directory"),
        (None, "needs the path of its weights"),
    ]:
        assert library.load(path) == exports.BAD_WEIGHTS
        assert message in library.message


@needs("cc", "c++")
def test_odd_names_cannot_break_the_example(tmp_path):
    source = make_model("(float[n,2] x) => (float[n,2] y) { y = Neg(x) }")
    source.graph.input[0].name = source.graph.node[0].input[0] = 'x */ "\n@outputs@ ??/ %s'
    source.graph.output[0].name = source.graph.node[0].output[0] = 'naïve "%n\\'
    source.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "*/ /*"
    (tmp_path / '1 "odd"; $(name).onnx').write_bytes(source.SerializeToString())
    tw.compile(tmp_path / '1 "odd"; $(name).onnx').export(tmp_path)
    output_of("cc", *STRICT, "main.c", "libtw_1_odd_name.a", "-pthread", folder=tmp_path)
    assert 'naïve "%n\\: shape 1 2, first value -0' in output_of("./a.out", folder=tmp_path)
    output_of(
        "c++",
        "-Wall",
        "-Werror",
        "-c",
        "-include",
        "tw_1_odd_name.h",
        "-xc++",
        "/dev/null",
        folder=tmp_path,
    )


@needs("cmake", "cc")
@pytest.mark.parametrize("kind", ["static", "shared"])
def test_two_models_link_into_one_program_through_cmake(folder, tmp_path, kind):
    # The runtime has functions of its own that start with this name.
    other = network(seed=1)
    other.export(tmp_path / "pool", name="pool")
    (tmp_path / "both.c").write_text(
        """
        #include <stdio.h>
        #include "tw_net.h"
        #include "tw_pool.h"
        int main(void) {
          float row[96] = {1};
          TwArray x = {row, TW_FLOAT32, 2, {1, 96}}, y = {0}, z = {0};
          tw_net* a; tw_net_context* a_context;
          tw_pool* b; tw_pool_context* b_context;
          if (tw_net_load(NET, 0, &a, 0) || tw_net_create_context(a, &a_context, 0) ||
              tw_pool_load(POOL, 0, &b, 0) || tw_pool_create_context(b, &b_context, 0) ||
              tw_net_run(a_context, &x, &y, 0) || tw_pool_run(b_context, &y, &z, 0)) return 1;
          printf("%a", *(float*)z.data);
        }"""
    )
    (tmp_path / "CMakeLists.txt").write_text(
        f"""
        cmake_minimum_required(VERSION 3.16)
        project(both C)
        find_package(tw_net REQUIRED PATHS {folder})
        find_package(tw_pool REQUIRED PATHS pool)
        add_executable(both both.c)
        target_link_libraries(both tw_net::{kind} tw_pool::{kind})
        target_compile_definitions(both PRIVATE
                                   NET="${{tw_net_WEIGHTS}}" POOL="${{tw_pool_WEIGHTS}}")"""
    )
    output_of("cmake", "-B", "build", folder=tmp_path)
    output_of("cmake", "--build", "build", folder=tmp_path)
    y = network().run({"x": np.eye(1, 96, dtype=np.float32)})["y"]
    got = float.fromhex(output_of("build/both", folder=tmp_path))
    assert got == other.run({"x": y})["y"][0, 0]


@on_x86
@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
@pytest.mark.parametrize("library_file", ["libtw_net.a", "libtw_net.so"])
def test_aarch64_gives_the_same_bits_under_emulation(model, want, tmp_path, library_file):
    model.export(tmp_path, target="aarch64", name="net")
    compiler = ["aarch64-linux-gnu-gcc", "-Wl,--no-as-needed,-rpath,.,-u,tw_net_run", library_file]
    done = run_filter(tmp_path, compiler, "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
    assert (done.stderr, done.stdout) == (b"aarch64", want.tobytes())


@on_x86
@needs("cc", "qemu-x86_64")
def test_the_library_picks_a_target_or_says_what_the_cpu_lacks(model, want, tmp_path):
    def run_on(cpu):
        compiler = ["cc", "-Wl,-u,tw_net_run", "libtw_net.a"]
        return run_filter(tmp_path, compiler, "qemu-x86_64", "-cpu", cpu)

    model.export(tmp_path, target=["x86-64-v3", "x86-64-v4"], name="net")
    done = run_on("Haswell")
    assert done.stderr.endswith(b"x86-64-v3")
    assert done.stdout == want.tobytes()
    done = run_on("Nehalem")
    assert done.returncode == exports.UNSUPPORTED_CPU
    assert b"this CPU lacks AVX, AVX2, FMA" in done.stderr

    model.export(tmp_path, target="x86-64-v4", name="net")
    assert b"'x86-64-v4' cannot run here: this CPU lacks AVX-512F" in run_on("Haswell").stderr
