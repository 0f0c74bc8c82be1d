#include "ir/scalar.h"

#include <gtest/gtest.h>

#include <cmath>

namespace tw {
namespace {

Scalar on(Op op, DType type, const std::vector<double>& operands) {
  return tw::apply(op, map(operands, [&](double x) { return Scalar::of(type, x); }));
}

TEST(Scalar, DivisionOfEveryPairOfBytes) {
  for (int a = -128; a < 128; ++a) {
    for (int b = -128; b < 128; ++b) {
      const auto result = [&](Op op) { return on(op, kInt8, {1.0 * a, 1.0 * b}).integer(); };
      const int floored = b == 0 ? 0 : static_cast<int>(std::floor(1.0 * a / b));
      const int truncated = b == 0 ? 0 : a / b;
      ASSERT_EQ(result(Op::FloorDiv), static_cast<std::int8_t>(floored));
      ASSERT_EQ(result(Op::FloorMod), a - floored * b);
      ASSERT_EQ(result(Op::TruncDiv), static_cast<std::int8_t>(truncated));
      ASSERT_EQ(result(Op::TruncMod), a - truncated * b);
    }
  }
}

TEST(Scalar, IntegersWrapAndShiftsRunOut) {
  EXPECT_EQ(on(Op::Add, kInt8, {127, 1}).integer(), -128);
  EXPECT_EQ(on(Op::Sub, kUInt16, {0, 1}).integer(), 65535);
  EXPECT_EQ(on(Op::FloorDiv, kInt64, {-0x1p63, -1}).integer(), INT64_MIN);
  EXPECT_EQ(on(Op::Lt, kUInt64, {1, 0x1p63}).integer(), 1);
  EXPECT_EQ(on(Op::ShiftLeft, kInt32, {1, 32}).integer(), 0);
  EXPECT_EQ(on(Op::ShiftRight, kInt32, {-7, 1}).integer(), -4);
  EXPECT_EQ(on(Op::ShiftRight, kInt32, {-7, 40}).integer(), -1);
}

TEST(Scalar, CastsFromFloatsTruncateAndSaturate) {
  EXPECT_EQ(Scalar::of(kInt8, -2.9).integer(), -2);
  EXPECT_EQ(Scalar::of(kInt8, 1e9).integer(), 127);
  EXPECT_EQ(Scalar::of(kUInt8, -1.0).integer(), 0);
  EXPECT_EQ(Scalar::of(kInt32, double{NAN}).integer(), 0);
  EXPECT_EQ(Scalar::of(kBool, 0.25).integer(), 1);
  EXPECT_EQ(Scalar::of(kInt8, int64_t{300}).integer(), 44);
}

TEST(Scalar, FloatsRoundOnceAndPassNanOn) {
  EXPECT_EQ(on(Op::Round, kFloat32, {2.5}).real(), 2);
  EXPECT_EQ(on(Op::Add, kFloat16, {2048, 1}).real(), 2048);
  EXPECT_EQ(on(Op::Add, kFloat16, {2048, 3}).real(), 2052);
  EXPECT_EQ(on(Op::Fma, kFloat32, {1 + 0x1p-20, 1 - 0x1p-20, -1}).real(), -0x1p-40);
  for (const Op op : {Op::Min, Op::Max}) {
    EXPECT_TRUE(std::isnan(on(op, kFloat32, {NAN, 1}).real()));
    EXPECT_TRUE(std::isnan(on(op, kFloat32, {1, NAN}).real()));
  }
  EXPECT_EQ(on(Op::Eq, kFloat32, {NAN, NAN}).integer(), 0);
}

}  // namespace
}  // namespace tw
