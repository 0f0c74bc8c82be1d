// What the operations on bytes mean, for the interpreter and for targets with no such instruction.

#include "ir/bytes.h"
#include "ir/math_builder.h"

namespace tw::math {

Expr dot_bytes(const Expr& unsigned_bytes, const Expr& signed_bytes, Expr sum) {
  for (int i = 0; i < kWordBytes; ++i)
    sum = sum + unsigned_byte(unsigned_bytes, i) * signed_byte(signed_bytes, i);
  return sum;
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
