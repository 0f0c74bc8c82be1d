// Which instructions are chosen. tests/engine/same_bits_test.cpp runs them.

#include <gmock/gmock.h>

#include "codegen/llvm/backend.h"
#include "lower/lower.h"

namespace tw {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

/// One vector of dot products, whose unsigned bytes keep only the bits in `mask`.
std::string assembly(const char* family, const char* cpu, int mask) {
  Target target = Target::named(family);
  target.cpu = cpu;
  const Expr lanes = target.shape.lanes(kInt32);
  const Buffer a("a", kInt32, {lanes});
  const Buffer b("b", kInt32, {lanes});
  const Var i = make_index_var("i");
  const Stmt body =
      make_stmt(Store{b, {i}, make_op(Op::DotBytes, {a[{i}] & mask, b[{i}], a[{i}]})});
  const Stmt loop =
      make_stmt(For{.var = i, .range = {0, lanes}, .kind = LoopKind::Vectorized, .body = body});
  return generate_kernel(lower({"dot", {a, b}, loop}).func, "dot", target, CodeForm::Assembly);
}

TEST(ByteInstructions, FollowTheCpuAndTheRangeOfTheBytes) {
  EXPECT_THAT(assembly("x86-64-v4", "cascadelake", -1), HasSubstr("vpdpbusd"));
  EXPECT_THAT(assembly("x86-64-v3", "alderlake", -1), HasSubstr("{vex}\tvpdpbusd"));
  EXPECT_THAT(assembly("x86-64-v3", "x86-64-v3", 0x7f7f7f7f), HasSubstr("vpmaddubsw"));
  EXPECT_THAT(assembly("x86-64-v3", "x86-64-v3", 0x7f7f807f),
              AllOf(HasSubstr("vpmaddwd"), Not(HasSubstr("vpmaddubsw"))));
  EXPECT_THAT(assembly("aarch64", "generic", -1), HasSubstr("sadalp"));
  EXPECT_THAT(assembly("aarch64", "neoverse-n1", -1), HasSubstr("\tsdot"));
  EXPECT_THAT(assembly("aarch64", "neoverse-v1", -1), HasSubstr("usdot"));
}

}  // namespace
}  // namespace tw
