// What the operations on words mean, for the interpreter and for targets with no such instruction.

#include "ir/bytes.h"
#include "ir/math_builder.h"

namespace tw::math {

Expr dot(Op op, const Expr& left, const Expr& right, Expr sum) {
  const DotTypes types = types_of_dot(op);
  const auto term = [&](int i) {
    return part_of_word(left, types.left, i) * part_of_word(right, types.right, i);
  };
  for (int i = 0; i < types.terms(); i += 2) {
    const Expr pair = term(i) + term(i + 1);
    sum = sum + (op == Op::DotSmallBytes ? minimum(maximum(pair, INT16_MIN), INT16_MAX) : pair);
  }
  return sum;
}

Expr join(const Exprs& parts) {
  const int bits = kInt32.bits / static_cast<int>(parts.size());
  Expr word = make_const(kInt32, 0);
  int place = 0;
  for (const Expr& part : parts) {
    word = word | shift_left(part & ((1 << bits) - 1), place);
    place += bits;
  }
  return word;
}

Expr spread_bytes(const Expr& word) {
  return join({part_of_word(word, kInt8, 0), part_of_word(word, kInt8, 1)});
}

Expr look_up_bytes(Steps& steps, const Expr& indices, const Exprs& table) {
  Expr result = make_const(kInt32, 0);
  for (int i = 0; i < kWordBytes; ++i) {
    const Expr index = steps.let(unsigned_byte(indices, i));
    const Expr is_even = eq(index & 4, 0);
    const Expr word = select(eq(index & 8, 0), select(is_even, table[0], table[1]),
                             select(is_even, table[2], table[3]));
    result = result | shift_left(unsigned_byte(word, index & 3), 8 * i);
  }
  return result;
}

}  // namespace tw::math
