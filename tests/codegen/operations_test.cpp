// Every operation on every element type, compiled, against the interpreter on corner values.

#include <cmath>
#include <limits>

#include "helpers/backends.h"
#include "ir/printer.h"

namespace tw::testing {
namespace {

constexpr std::array kTypes = {kBool,   kInt8,   kInt16,  kInt32,   kInt64,   kUInt8,
                               kUInt16, kUInt32, kUInt64, kFloat16, kFloat32, kFloat64};
constexpr int64_t kLanes = 8;

std::vector<Scalar> corner_values(DType type) {
  std::vector<Scalar> values = {Scalar::lowest(type), Scalar::highest(type)};
  const auto add_with_neighbours = [&](const Scalar& value) {
    for (const uint64_t step : {~uint64_t{0}, uint64_t{0}, uint64_t{1}})
      values.push_back(Scalar::from_bits(type, value.bits + step));
  };
  add_with_neighbours(Scalar::lowest(type));
  add_with_neighbours(Scalar::highest(type));
  if (type.is_float()) {
    // Ties, the edges of each integer type, and where exp and float16 overflow or vanish.
    for (const double value : {0.0, -0.0, 0.5, -1.0, 128.0, 256.0, 65520.0, 0x1p31, -0x1p31, 0x1p32,
                               0x1p63, -0x1p63, 0x1p64, 0x1p-126, 1 + 0x1p-11})
      add_with_neighbours(Scalar::of(type, value));
    for (const double value : {1.5, -2.5, 0.1, -129.0, 88.7, -100.0, 709.7, -740.0, 6e-8, 3.9})
      values.push_back(Scalar::of(type, value));
  } else {
    // Shift counts around the width, and numbers that a float must round.
    for (const int64_t value :
         {int64_t{0}, int64_t{-7}, int64_t{3}, int64_t{type.bits}, int64_t{2049}, int64_t{65520},
          (int64_t{1} << 24) + 1, (int64_t{1} << 60) + (int64_t{1} << 36)})
      add_with_neighbours(Scalar::of(type, value));
  }
  return values;
}

Exprs all_operations(const Exprs& operands) {
  const DType type = operands[0].type();
  Exprs results = {select(eq(operands[0], operands[2]), operands[1], operands[0])};
  for (auto code = static_cast<int>(Op::Add); code < static_cast<int>(Op::Ramp); ++code) {
    const auto op = static_cast<Op>(code);
    if (info(op).arity > 0 && accepts(info(op).domain, type))
      results.push_back(
          make_op(op, slice(concat(operands, operands), 0, static_cast<size_t>(info(op).arity))));
  }
  for (const DType other : kTypes) {
    results.push_back(cast(other, operands[0]));
    if (other.bits == type.bits && !other.is_bool() && !type.is_bool())
      results.push_back(reinterpret(other, operands[0]));
  }
  return results;
}

class Operations : public ::testing::TestWithParam<DType> {
 protected:
  /// The first two operands run through every pair of corner values.
  Arguments arguments(const Function& func) const {
    Arguments all;
    for (const Buffer& buffer : func.buffer_params()) {
      const Tensor tensor = Tensor::zeros(buffer->type, {count});
      for (size_t i = 0; all.size() < 3 && std::cmp_less(i, count); ++i) {
        const std::array picks = {i, i / corners.size(), i * 7 + i / corners.size()};
        corners[picks.at(all.size()) % corners.size()].write(
            tensor.data() + i * static_cast<size_t>(GetParam().bytes()));
      }
      all.emplace_back(tensor);
    }
    return all;
  }

  static Scalar element(const Argument& argument, int64_t i) {
    const auto& tensor = std::get<Tensor>(argument);
    return Scalar::read(tensor.type(), tensor.data() + i * tensor.type().bytes());
  }

  void compare(LoopKind kind) const {
    const Var outer = make_index_var("i");
    const Var lane = make_index_var("lane");
    const Exprs at = {outer * kLanes + lane};
    Function func{"operations"};
    Exprs operands;
    for (const char* name : {"a", "b", "c"}) {
      operands.push_back(Buffer(name, GetParam(), {count})[at]);
      func.params.emplace_back(operands.back()->buffer);
    }
    const Exprs results = all_operations(operands);
    const auto store = [&](const Expr& result) {
      const Buffer out(fmt::format("out{}", func.params.size()), result.type(), {count});
      func.params.emplace_back(out);
      return make_stmt(Store{out, at, result});
    };
    const For lanes{
        .var = lane, .range = {0, kLanes}, .kind = kind, .body = make_seq(map(results, store))};
    func.body =
        make_stmt(For{.var = outer, .range = {0, count / kLanes}, .body = make_stmt(lanes)});

    const Arguments expected = arguments(func);
    const Arguments actual = arguments(func);
    interpret(func, expected);
    run_compiled(func, actual);
    for (size_t r = 0; r < results.size(); ++r) {
      for (int64_t i = 0; i < count; ++i) {
        const Scalar want = element(expected[r + 3], i);
        const Scalar got = element(actual[r + 3], i);
        if (want.bits == got.bits || (std::isnan(want.real()) && std::isnan(got.real()))) continue;
        ADD_FAILURE() << fmt::format("{} on {}, {}, {} is {} and not {}", to_script(results[r]),
                                     element(actual[0], i).real(), element(actual[1], i).real(),
                                     element(actual[2], i).real(), got.real(), want.real());
        break;
      }
    }
  }

  std::vector<Scalar> corners = corner_values(GetParam());
  int64_t count = round_up(std::ssize(corners) * std::ssize(corners), kLanes);
};

TEST_P(Operations, ScalarsHaveTheInterpretersBits) { compare(LoopKind::Serial); }
TEST_P(Operations, VectorsHaveTheInterpretersBits) { compare(LoopKind::Vectorized); }

INSTANTIATE_TEST_SUITE_P(, Operations, ::testing::ValuesIn(kTypes),
                         [](const auto& each) { return each.param.name(); });

}  // namespace
}  // namespace tw::testing
