// The forms that a file, a function, a block and a buffer can take.

#include "helpers/scripts.h"
#include "ir/equality.h"
#include "ir/stage.h"

namespace tw::testing {
namespace {

const std::string kVectors = R"(A: T.Buffer((4,)), B: T.Buffer((4,)))";

TEST(Spellings, EveryEraGivesTheSameFunction) {
  const Definition expected = [] {
    const Buffer a("A", kFloat32, {2, 3});
    return define_reduction("B", {2}, Reducer::Sum, {3},
                            [&](const Exprs& i, const Exprs& k) { return a[{i[0], k[0]}] * 2.0; });
  }();
  const Buffer a = match_stage(*block_of_nest(expected.nest))->term().arg(0)->buffer;
  const Function reference{"f", {a, expected.buffer}, expected.nest};
  for (const char* text : {R"(
@tvm.script.tir
def f(a: ty.handle, b: ty.handle) -> None:
    A = tir.match_buffer(a, [2, 3])
    B = tir.match_buffer(b, [2], dtype="float32")
    with tir.block([2, tir.reduce_axis(0, 3)], "B") as [i, k]:
        with tir.init():
            B[i] = 0.0
        B[i] = B[i] + A[i, k] * 2.0)",
                           R"(
@T.prim_func
def f(A: T.Buffer[(2, 3), "float32"], B: T.Buffer[2]):
    for p, q in T.grid(2, 3):
        with T.block([T.range(0, 2), T.reduce_axis(0, 3)], "B") as [i, k]:
            with T.init(): B[i] = 0
            B[i] += A[i, k] * 2)",
                           R"(
@T.prim_func
def f(A: T.Buffer[(2, 3)], B: T.Buffer[(2,), "float32"]):
    with T.block([], "root"):
        for p in T.serial(0, 2):
            for q in range(3):
                with T.block([2, T.reduce_axis(0, 3)], "B") as [i, k]:
                    T.bind(k, q); T.bind(i, p)
                    T.reads([A[i, 0:3]])
                    with T.init():
                        B[i] = T.float32(0)
                    B[i] = A[i, k] * T.cast(2, "float32") + B[i])",
                           R"(
@I.ir_module
class Module:
    @T.prim_func(s_tir=True, private=True)
    def main(A: T.Buffer((T.int64(2), T.int64(3)), "float32"), B: T.Buffer((2,), "float32")):
        T.func_attr({"tirx.noalias": T.bool(True)})
        for p, q in T.grid(T.int64(2), T.int64(3)):
            with T.sblock("B"):
                i, k = T.axis.remap("SR", [p, q])
                T.writes(B[i])
                with T.init():
                    B[i] = T.float32(0.0)
                row: T.let[T.int64] = i
                B[row] = B[i] + A[row, k] * T.float32(2.0))",
                           R"(
@Ts.function
def f(A: T.Tensor((2, 3), T.float32), B: T.Tensor((2,))):
    for p, q in T.grid(*A.shape):
        with Ts.sblock("B"):
            i = Ts.axis.S((0, 2), p)
            k = Ts.axis.reduce(dom=3, binding=q)
            with Ts.init():
                B[i] = 0.
            B[i] = T.fma(A[i, k], 2., B[i]))"}) {
    EXPECT_TRUE(structural_equal(parse_function(text), reference)) << text;
  }
}

TEST(Spellings, FilesMayHoldOtherPython) {
  const Function func = parse_function(
      "\xEF\xBB\xBF'''A module.\r\n  Its text'''\r\nimport tvm\r\nfrom tvm.script import tir as "
      "K\r\n"
      "N, STEP = 2 * 2, 1.5\r\nrows = [f'{x}' for x in open('a') if x is not None]\r\n"
      "def helper(*a, **k):\r\n\treturn lambda: 1\r\n"
      "@K.prim_func\r\ndef f(B: K.Buffer((N,))):  # é\r\n\t\"doc\"\r\n\r\n   # stray\r\n"
      "\tfor i in range(N):\r\n\t\tB[i] = i * \\\r\n STEP\r\n"
      "if __name__ == '__main__':\r\n\tN = 9\r\n");
  EXPECT_EQ(last_output(func), (Numbers{0, 1.5, 3, 4.5}));
}

TEST(Spellings, ModulesHoldSeveralFunctions) {
  const auto one = [](const std::string& name) {
    return "  @T.prim_func\n  def " + name + "(): pass\n";
  };
  const std::string two = "@tvm.script.ir_module\nclass M:\n" + one("a") + one("b");
  EXPECT_EQ(map(parse_module(two), std::mem_fn(&Function::name)),
            (std::vector<std::string>{"a", "b"}));
  EXPECT_EQ(parse_function(two, {.function = "b"}).name, "b");
  EXPECT_EQ(parse_function(two + one("main")).name, "main");
  EXPECT_THAT([&] { parse_function(two); }, fails_with("choose one of (a, b)"));
  EXPECT_THAT([&] { parse_function(two, {.function = "c"}); }, fails_with("no function 'c'"));
}

TEST(Spellings, ConstantsAreCapturedFromPython) {
  ParseOptions options{.function = "f"};
  options.constants = {{"shape", {std::vector<ScriptConstant>{{int64_t{1}}, {int64_t{2}}}}},
                       {"kind", {std::string("float64")}},
                       {"config.scale", {0.1}},
                       {"biased", {false}}};
  const Function func = parse_function(R"(
    def f(B: T.Buffer(shape, kind)):
        for i, j in T.grid(*shape):
            if biased:
                B[i, j] = undefined
            elif kind == "float64":
                B[i, j] = config.scale * (shape[-1] + len(shape)))",
                                       options);
  EXPECT_EQ(last_output(func), (Numbers{0.1 * 4, 0.1 * 4}));
}

TEST(Spellings, SymbolicSizes) {
  const std::string body = "\n  for i in range(n): B[i] = A[i]";
  const std::string direct = "A: T.Buffer((n,)), B: T.Buffer((n,))";
  const std::string matches = "\n  A = T.match_buffer(a, (n,))\n  B = T.match_buffer(b, n)" + body;
  const Function reference = kernel("a: T.handle, b: T.handle", "n = T.int32()" + matches);
  EXPECT_EQ(reference.buffer_params()[1]->shape[0]->role, VarRole::Size);
  for (const std::string& text :
       {kernel_text("a: T.handle, b: T.handle", "n = T.var('int32')" + matches),
        kernel_text("a: T.handle, b: T.handle", "n = T.int64(is_size_var=True)" + matches),
        kernel_text("A: T.Buffer(('n',)), B: T.Buffer((n,))", "n = T.int64()" + body),
        "n = T.dynamic('n', 'int64')\n" + kernel_text(direct, body),
        "n = TypeVar('n')\n" + kernel_text(direct, body),
        fmt::format("@T.prim_func\ndef f[n]({}):{}", direct, body)}) {
    EXPECT_TRUE(structural_equal(parse_function(text), reference)) << text;
  }
}

TEST(Spellings, AScalarParameterInAShapeIsASize) {
  const Function func =
      kernel("A: T.Buffer((n,)), n: T.int32, shift: T.int32, s: T.float32", "A[n + shift] = s");
  const auto role = [&](size_t i) { return std::get<Var>(func.params[i])->role; };
  EXPECT_EQ(role(1), VarRole::Size);
  EXPECT_EQ(role(2), VarRole::Index);
  EXPECT_EQ(role(3), VarRole::Value);
}

TEST(Spellings, ViewsOfRegionsResolveToTheirSource) {
  const Function func = kernel("A: T.Buffer((2, 2, 3)), B: T.Buffer((2, 3))", R"(
    for i in range(2):
        with T.block("outer"):
            v = T.axis.spatial(2, i)
            m, s, at = T.int32(), T.int32(), T.int32()
            tile = T.match_buffer(A[v, :, 1:3], (2, m), strides=[s, 1], elem_offset=at)
            row = T.match_buffer(tile[1, 0:m], (2,))
            cell = T.match_buffer(B[v, 0], ())
            cell[()] = row[1]
            B[v, 1] = m * 10 + s
            B[v, 2] = at)");
  EXPECT_EQ(last_output(func, {{0, 1, 2, 3, 4, 50, 6, 7, 8, 9, 10, 110}}),
            (Numbers{50, 23, 1, 110, 23, 7}));
}

TEST(Spellings, AViewKeepsALoadedStart) {
  const Function func = kernel("I: T.Buffer((1,), 'int32'), B: T.Buffer((4,))", R"(
    part = T.match_buffer(B[I[0] : I[0] + 2], (2,))
    I[0] = 0
    part[1] = 7)");
  EXPECT_EQ(last_output(func, {{2}}), (Numbers{0, 0, 0, 7}));
}

TEST(Spellings, FlatAccessAndAliases) {
  const Function func = kernel("A: T.Buffer((2, 3)), B: T.Buffer((2, 2))", R"(
    turned = T.decl_buffer((3, 2), data=A.data, strides=(1, 3))
    tail = T.Buffer((2,), data=B.data, elem_offset=2)
    T.store(B.data, 1, T.load("float32", A.data, 4))
    for i in range(2):
        tail[i] = turned[2, i])");
  EXPECT_EQ(last_output(func, {{1, 2, 3, 4, 5, 6}}), (Numbers{0, 5, 3, 6}));
}

TEST(Spellings, LocalsMayBeMutable) {
  const Function func = kernel(kVectors, R"(
    total: T.float32 = 0
    a, b = 0, 1
    for i in range(3, -1, -1):
        before = total
        total += A[i]
        a, b = b, a + b
        B[i] = before * 100 + a)");
  EXPECT_EQ(last_output(func, {{1, 2, 3, 4}}), (Numbers{903, 702, 401, 1}));
}

TEST(Spellings, IndexLocalsAreSubstituted) {
  EXPECT_TRUE(structural_equal(
      kernel(kVectors, "for i in range(4): j: T.int32 = 3 - i; k = j // 2; B[j] = A[k]"),
      kernel(kVectors, "for i in range(4): B[3 - i] = A[(3 - i) // 2]")));
}

TEST(Spellings, WhereAndThreadBindings) {
  const Function func = kernel(kVectors, R"(
    bx = T.launch_thread("blockIdx.x", 2)
    for tx in T.thread_binding(3, "threadIdx.x"):
        with T.block():
            v = T.axis.spatial(4, bx * 3 + tx)
            T.where(0 < bx * 3 + tx < 4)
            T.sblock_attr({"a": True, "b": [1, 2]})
            B[v] = A[v])");
  EXPECT_EQ(last_output(func, {{1, 2, 3, 4}}), (Numbers{0, 2, 3, 4}));
  EXPECT_EQ(func.body.as<For>()->body.as<For>()->thread, "threadIdx.x");
  EXPECT_EQ(block_of_nest(func.body)->annotations, (Annotations{{"a", 1}, {"b", "[1, 2]"}}));
}

TEST(Spellings, OnlyASumInAReductionIsFused) {
  const auto op_of = [](const std::string& axis, const std::string& update) {
    const Function func = kernel(kVectors, "with T.block([" + axis + "], 'B') as k: " + update);
    return block_of_nest(func.body)->body.as<Store>()->value.op();
  };
  EXPECT_EQ(op_of("T.reduce_axis(0, 4)", "B[0] += A[k] * A[k]"), Op::Fma);
  EXPECT_EQ(op_of("T.reduce_axis(0, 4)", "B[0] = T.add(B[0], A[k] * A[k])"), Op::Add);
  EXPECT_EQ(op_of("T.reduce_axis(0, 4)", "B[0] = B[1] + A[k] * A[k]"), Op::Add);
  EXPECT_EQ(op_of("4", "B[k] += A[k] * A[k]"), Op::Add);
}

}  // namespace
}  // namespace tw::testing
