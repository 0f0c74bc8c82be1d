#include "helpers/scripts.h"

namespace tw::testing {
namespace {

const std::string kParams = "A: T.Buffer((4, 4)), n: T.int32";

std::string repeat(const std::string& piece, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += piece;
  return text;
}

TEST(ScriptErrors, ShowTheFileTheLineAndACaret) {
  const std::string text = kernel_text(kParams, "\n\tA[0, 0] = 1\r\n\tA[0, 1] = 2 * missing\r\n");
  EXPECT_THAT(
      ([&] { parse_function(text, {.file = "k.py", .first_line = 10}); }),
      ::testing::ThrowsMessage<Error>(::testing::StrEq("k.py:13:16: 'missing' is not defined here\n"
                                                       "  \tA[0, 1] = 2 * missing\n"
                                                       "  \t              ^")));
}

TEST(ScriptErrors, SayWhatWasExpected) {
  const std::string block = "with T.block('b'):\n    ";
  for (const auto& row : std::map<std::string, std::string>{
           {"A[0, 0] = (1", "never closed; expected ')'"},
           {"A[0, 0] = 1 +", "expected an expression, but found the end of the line"},
           {"A[0, 0] = 1x", "expected a number"},
           {"A[0, 0] = 1\n    A[0, 0] = 1", "unexpected indent"},
           {"for i in range(4):", "expected an indented statement"},
           {"assert n", "found 'assert'"},
           {"while True: A[0, 0] = 1", "never ends"},
           {"break", "expected a loop around"},
           {"for i in T.parallel(4): break", "only a serial loop"},
           {"return 1", "a kernel returns nothing"},
           {"def f(x): return f(x)\n  A[0, 0] = f(1)", "none can call itself"},
           {"def f(x):\n    if x > 0: return x\n  A[0, 0] = f(n)", "may end without a value"},
           {"def f(x, y): return x\n  A[0, 0] = f(n)", "expected the argument 'y'"},
           {"else: pass", "expected an 'if' before 'else'"},
           {"A[0] = 1", "expected 2 indices for 'A', but found 1"},
           {"A[0, 0.5] = 1", "expected an integer, but found float32"},
           {"A[0, 0] = A", "expected a number, but found a buffer"},
           {"A[0, 0] = n / 2", "expected '//'"},
           {"A[0, 0] = n // 0", "division by zero"},
           {"A[0, 0] = 1 << 70", "does not fit in 64 bits"},
           {"A[0, 0] = T.int8(200)", "200 does not fit in int8"},
           {"A[0, 0] = T.exp(1, 2)", "expected 1 operands for 'exp'"},
           {"A[0, 0] = T.call_extern('f')", "'T.call_extern' is not supported"},
           {"A[0, 0] + 1", "never used"},
           {"for i, j in T.grid(4): pass", "expected 1 name, but found 2"},
           {"for i in range(0, 4, 0): pass", "expected a step other than 0"},
           {"for i in T.thread_binding(4, 'lane'): pass", "expected blockIdx"},
           {"for i in range(4): n = i", "'n' cannot be assigned"},
           {"for i in range(4): x = 1\n  A[0, 0] = x", "'x' is not defined here"},
           {"B = T.alloc_buffer((-1,))", "expected an extent of at least 0"},
           {"B = T.alloc_buffer((1 << 40, 1 << 40))", "too large"},
           {"B = T.alloc_buffer((1,), 'complex64')", "but found 'complex64'"},
           {"B = T.alloc_buffer((1,), colour=1)", "unknown argument 'colour'"},
           {"B = T.match_buffer(A[0:2, 0:4], (4,))", "expected the region's shape (2, 4)"},
           {"B = T.match_buffer(A[0, 0:4], (4,), 'int32')", "expected float32, the type of 'A'"},
           {"B = T.match_buffer(A[0:2, 0:2], (2, 2), strides=[2, 1])", "expected the stride 4"},
           {"v = T.axis.S(4, 0)", "directly inside a block"},
           {block + "v = T.axis.remap('S', [n])", "expected the variable of an enclosing loop"},
           {block + "T.where(n < 1); T.where(n < 2)", "expected one T.where"},
           {block + "x = A[0, 0]; T.where(x < 1)", "before the block's body defines 'x'"},
           {block + "x = A[0, 0]\n    with T.init(): A[0, 0] = x", "T.init runs before"},
           {"with T.block([4, 4]) as [i, j]: T.bind(i, 0)", "expected a T.bind for the axis 'j'"},
           {"for k in range(4):\n    with T.block([4, 4]) as [i, j]: pass", "one loop per axis"}}) {
    EXPECT_THAT([&] { kernel(kParams, row.first); }, fails_with(row.second)) << row.first;
  }
}

TEST(ScriptErrors, CoverParametersAndModules) {
  EXPECT_THAT([] { kernel("a: T.handle", "pass"); }, fails_with("expected a T.match_buffer"));
  EXPECT_THAT([] { kernel("a", "pass"); }, fails_with("expected a type"));
  EXPECT_THAT([] { kernel("A: T.Buffer((2, 2), strides=(1, 2))", "pass"); }, fails_with("dense"));
  EXPECT_THAT([] { parse_function(""); }, fails_with("expected a function under @T.prim_func"));
  EXPECT_THAT(
      [] { parse_function("N = 4\nif big():\n  N = 8\n" + kernel_text("A: T.Buffer(N)", "pass")); },
      fails_with("not bound to a plain constant"));
}

TEST(ScriptErrors, DeepOrHugeInputIsRefused) {
  constexpr int kMany = 20000;
  std::string stairs;
  for (int i = 0; i < 1000; ++i) stairs += "if n:\n" + std::string(i + 3, ' ');
  for (const std::string& body :
       {"x = " + repeat("(", kMany) + "1" + repeat(")", kMany), "x = " + repeat("-", kMany) + "n",
        "x = n" + repeat(" + n", kMany), "x = n" + repeat(" ** n", kMany),
        "x = n" + repeat(".a", kMany), "x = " + repeat("1 if n else ", kMany) + "1",
        "if n: pass" + repeat("\n  elif n: pass", kMany), stairs + "pass",
        repeat("x: T.float32 = A[0, 0]\n  ", kMany)}) {
    EXPECT_THAT([&] { kernel(kParams, body); }, fails_with("too deeply")) << body.substr(0, 40);
  }
  for (const std::string& body : {"x = " + repeat("T.isnan(", 60) + "A[0, 0]" + repeat(")", 60),
                                  "x = ()" + repeat("\n  x = (x, x)", 60)}) {
    EXPECT_THAT([&] { kernel(kParams, body); }, fails_with("too large")) << body.substr(0, 40);
  }
}

}  // namespace
}  // namespace tw::testing
