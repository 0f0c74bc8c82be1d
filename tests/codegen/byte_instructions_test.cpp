// Which instructions are chosen. tests/engine/same_bits_test.cpp runs them.

#include <gmock/gmock.h>

#include <set>

#include "codegen/llvm/backend.h"
#include "ir/bytes.h"
#include "lower/lower.h"
#include "target/intrinsics.h"

namespace tw {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

/// One vector of dot products, whose first operand keeps only the bits in `mask`.
std::string assembly(const char* name, Op dot, int mask = -1) {
  const Target target = Target::named(name);
  const Expr lanes = target.shape.lanes(kInt32);
  const Buffer a("a", kInt32, {lanes});
  const Buffer b("b", kInt32, {lanes});
  const Var i = make_index_var("i");
  const Stmt body = make_stmt(Store{b, {i}, make_op(dot, {a[{i}] & mask, b[{i}], a[{i}]})});
  const Stmt loop =
      make_stmt(For{.var = i, .range = {0, lanes}, .kind = LoopKind::Vectorized, .body = body});
  return generate_kernel(lower({"dot", {a, b}, loop}).func, "dot", target, CodeForm::Assembly);
}

TEST(ByteInstructions, ComeFromTheTable) {
  for (const char* name : {"x86-64-v3", "x86-64-v3-vnni", "x86-64-v4", "x86-64-v4-vnni", "aarch64",
                           "aarch64-dotprod", "aarch64-i8mm"}) {
    std::set<std::string_view> seen;
    for (const DotInstruction& row : dot_instructions(Target::named(name))) {
      if (!seen.insert(row.meaning).second) continue;
      const Op dot = dot_named(row.meaning).value();
      EXPECT_THAT(assembly(name, dot), HasSubstr("\t" + std::string(row.name))) << name;
    }
    EXPECT_FALSE(seen.empty());
  }
  EXPECT_THAT(assembly("x86-64-v3-vnni", Op::DotBytes), HasSubstr("{vex}\tvpdpbusd"));
}

TEST(ByteInstructions, SaturateOnlyWhereTheyCannot) {
  EXPECT_THAT(assembly("x86-64-v3", Op::DotBytes, 0x7f7f7f7f), HasSubstr("vpmaddubsw"));
  EXPECT_THAT(assembly("x86-64-v3", Op::DotBytes, 0x7f7f807f),
              AllOf(HasSubstr("vpmaddwd"), Not(HasSubstr("vpmaddubsw"))));
  EXPECT_THAT(assembly("aarch64", Op::DotBytes), HasSubstr("sadalp"));
  EXPECT_THAT(assembly("aarch64-dotprod", Op::DotBytes), HasSubstr("\tsdot"));
}

}  // namespace
}  // namespace tw
