#include "ir/verifier.h"

#include "helpers/values.h"

namespace tw::testing {
namespace {

TEST(Verifier, ChecksScopesAndIdentities) {
  const Buffer out("out", kIndex, {4});
  const Var i = make_index_var("i");
  const Stmt store = make_stmt(Store{out, {i}, i});
  const auto loop = [&](const Stmt& body) {
    return make_stmt(For{.var = i, .range = {0, 4}, .body = body});
  };
  const auto check = [&](const Stmt& body) { return [=] { verify({"f", {out}, body}); }; };
  const Stmt block = make_stmt(Block{.name = "b", .body = store});

  EXPECT_NO_THROW(check(make_seq({loop(block), loop(store)}))());
  EXPECT_THAT(check(make_seq({loop(store), store})), fails_with("'i' is used outside its scope"));
  EXPECT_THAT(check(loop(loop(store))), fails_with("'i' is bound twice"));
  EXPECT_THAT(check(loop(make_seq({block, block}))), fails_with("block 'b' appears twice"));
  EXPECT_THAT(check(make_stmt(Seq{{out}, {loop(store)}})), fails_with("'out' is declared twice"));
  EXPECT_THAT(([&] { verify({"f", {}, loop(store)}); }), fails_with("'out' is used outside"));
}

}  // namespace
}  // namespace tw::testing
