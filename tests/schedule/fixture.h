#pragma once

// What the tests of single primitives share.

#include "helpers/backends.h"
#include "ir/printer.h"
#include "ir/usage.h"
#include "schedule/site.h"
#include "script/parser.h"

namespace tw::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// A schedule that remembers where it started.
class Trial : public Schedule {
 public:
  explicit Trial(const Function& func) : Schedule(func), original_(func) {}
  explicit Trial(const std::string& script) : Trial(parse_function("@T.prim_func" + script)) {}

  BlockRef operator[](const std::string& name) const { return get_block(name); }
  LoopRef loop(const std::string& block, size_t depth) const {
    return get_loops(get_block(block)).at(depth);
  }
  std::string text() const { return to_script(func()); }
  std::vector<std::string> names(const Blocks& blocks) const {
    return map(blocks, [&](const BlockRef& block) { return get(block).name; });
  }

  /// Compares with the original, interpreted and compiled, with several values for the symbolic
  /// sizes.
  ::testing::AssertionResult agrees(Values values = Values::Fractions) const {
    for (const int64_t first : {1, 4, 7}) {
      int64_t size = first;
      Sizes sizes;
      for (const Var& var : symbols(original_)) sizes[var] = size++;
      if (auto result = same_results(original_, func(), sizes, values); !result) return result;
      if (first != 7) continue;
      if (auto result = compiles_correctly(func(), {original_, sizes, values}); !result)
        return result;
    }
    return ::testing::AssertionSuccess();
  }

  /// The message of a refusal, which must leave the schedule alone.
  std::string refusal(const std::function<void()>& step) const {
    const Schedule before = *this;
    try {
      step();
    } catch (const ScheduleError& error) {
      EXPECT_TRUE(func().body == before.func().body);
      EXPECT_EQ(trace(), before.trace());
      return error.what();
    }
    return "accepted:\n" + text();
  }

 private:
  Function original_;
};

/// B = A * 2, then C = B + 1.
inline Function chain(const Expr& rows, const Expr& columns) {
  const Buffer a("A", kFloat32, {rows, columns});
  const Definition b = define("B", a->shape, [&](const Exprs& at) { return a[at] * 2.0; });
  const Definition c = define("C", a->shape, [&](const Exprs& at) { return b.buffer[at] + 1.0; });
  return {"chain", {a, c.buffer}, make_stmt(Seq{{b.buffer}, {b.nest, c.nest}})};
}

/// C = A @ B, then D = max(C, 0).
inline Function dense(const Expr& rows, const Expr& columns, const Expr& depth) {
  const Buffer a("A", kFloat32, {rows, depth});
  const Buffer b("B", kFloat32, {depth, columns});
  const Definition c = define_reduction(
      "C", {rows, columns}, Reducer::Sum, {depth},
      [&](const Exprs& at, const Exprs& k) { return a[{at[0], k[0]}] * b[{k[0], at[1]}]; });
  const Definition d =
      define("D", {rows, columns}, [&](const Exprs& at) { return maximum(c.buffer[at], 0.0); });
  return {"dense", {a, b, d.buffer}, make_stmt(Seq{{c.buffer}, {c.nest, d.nest}})};
}

/// B[i] combines row i of A.
inline Function row_reduction(Reducer reducer, const Expr& rows, const Expr& columns) {
  const Buffer a("A", kFloat32, {rows, columns});
  const Definition b =
      define_reduction("B", {rows}, reducer, {columns},
                       [&](const Exprs& at, const Exprs& k) { return a[{at[0], k[0]}]; });
  return {"rows", {a, b.buffer}, b.nest};
}

/// An extent that few factors divide, and a symbolic one.
inline Exprs awkward_extents() { return {7, make_size_var("n")}; }
inline const Expr kInferred;

}  // namespace tw::testing
