#include "ir/op.h"

#include <map>

namespace tw {

bool accepts(Domain domain, DType type) {
  switch (domain) {
    case Domain::Number: return !type.is_bool();
    case Domain::Float: return type.is_float();
    case Domain::Integer: return type.is_integer();
    case Domain::Bits: return !type.is_float();
    case Domain::Int32: return type.element() == kInt32;
    default: return true;
  }
}

const OpInfo& info(Op op) {
  using enum Domain;
  static const std::map<Op, OpInfo> table = {
      {Op::Const, {"const"}},
      {Op::Var, {"var"}},
      {Op::Load, {"load"}},
      {Op::Cast, {"Cast"}},
      {Op::Reinterpret, {"reinterpret"}},
      {Op::Add, {"add", 2, Number}},
      {Op::Sub, {"sub", 2, Number}},
      {Op::Mul, {"mul", 2, Number}},
      {Op::Div, {"div", 2, Float}},
      {Op::FloorDiv, {"floordiv", 2, Integer}},
      {Op::FloorMod, {"floormod", 2, Integer}},
      {Op::TruncDiv, {"truncdiv", 2, Integer}},
      {Op::TruncMod, {"truncmod", 2, Integer}},
      {Op::Min, {"min", 2, Number}},
      {Op::Max, {"max", 2, Number}},
      {Op::Eq, {"EQ", 2, Any}},
      {Op::Ne, {"NE", 2, Any}},
      {Op::Lt, {"LT", 2, Number}},
      {Op::Le, {"LE", 2, Number}},
      {Op::And, {"bitwise_and", 2, Bits}},
      {Op::Or, {"bitwise_or", 2, Bits}},
      {Op::Xor, {"bitwise_xor", 2, Bits}},
      {Op::Not, {"bitwise_not", 1, Bits}},
      {Op::ShiftLeft, {"shift_left", 2, Integer}},
      {Op::ShiftRight, {"shift_right", 2, Integer}},
      {Op::Neg, {"neg", 1, Number}},
      {Op::Abs, {"abs", 1, Number}},
      {Op::Floor, {"floor", 1, Float}},
      {Op::Ceil, {"ceil", 1, Float}},
      {Op::Round, {"round", 1, Float}},
      {Op::Trunc, {"trunc", 1, Float}},
      {Op::Sqrt, {"sqrt", 1, Float}},
      {Op::Fma, {"fma", 3, Float}},
      {Op::Select, {"if_then_else"}},
      {Op::Exp, {"exp", 1, Float}},
      {Op::Expm1, {"expm1", 1, Float}},
      {Op::Log, {"log", 1, Float}},
      {Op::Log1p, {"log1p", 1, Float}},
      {Op::Sigmoid, {"sigmoid", 1, Float}},
      {Op::Tanh, {"tanh", 1, Float}},
      {Op::Erf, {"erf", 1, Float}},
      {Op::Sin, {"sin", 1, Float}},
      {Op::Cos, {"cos", 1, Float}},
      {Op::Atan, {"atan", 1, Float}},
      {Op::Pow, {"pow", 2, Float}},
      {Op::Fmod, {"fmod", 2, Float}},
      {Op::DotBytes, {"dot_bytes", 3, Int32}},
      {Op::DotSmallBytes, {"dot_small_bytes", 3, Int32}},
      {Op::DotSignedBytes, {"dot_signed_bytes", 3, Int32}},
      {Op::DotShorts, {"dot_shorts", 3, Int32}},
      {Op::LookUpBytes, {"look_up_bytes", 5, Int32}},
      {Op::JoinBytes, {"join_bytes", 4, Int32}},
      {Op::JoinShorts, {"join_shorts", 2, Int32}},
      {Op::SpreadBytes, {"spread_bytes", 1, Int32}},
      {Op::Ramp, {"Ramp"}},
      {Op::Broadcast, {"Broadcast"}},
      {Op::MaskedLoad, {"masked_load"}},
      {Op::WorkerIndex, {"worker_index"}},
      {Op::WorkerCount, {"worker_count"}},
      {Op::MaxLane, {"max_lane"}},
      {Op::Endless, {"endless"}},
  };
  return table.at(op);
}

}  // namespace tw
