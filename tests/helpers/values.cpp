#include "helpers/values.h"

#include <random>

#include "ir/printer.h"
#include "ir/verifier.h"

namespace tw::testing {

Arguments random_arguments(const Function& func, const Sizes& sizes, Values values, unsigned seed) {
  std::mt19937 random(seed);
  const auto draw = [&](DType type) {
    if (type.is_float() && values == Values::Fractions) {
      return Scalar::of(type, std::uniform_real_distribution(-2.0, 2.0)(random));
    }
    return Scalar::of(type, std::uniform_int_distribution<int64_t>(type.is_bool() ? 0 : -4,
                                                                   type.is_bool() ? 1 : 4)(random));
  };
  return map(func.params, [&](const Param& param) -> Argument {
    const auto* buffer = std::get_if<Buffer>(&param);
    if (buffer == nullptr) return evaluate(std::get<Var>(param), sizes);
    const DType type = (*buffer)->type;
    Tensor tensor = Tensor::uninitialized(type, map((*buffer)->shape, [&](const Expr& extent) {
                                            return evaluate(extent, sizes).integer();
                                          }));
    for (int64_t i = 0; i < tensor.size(); ++i) draw(type).write(tensor.data() + i * type.bytes());
    return tensor;
  });
}

Verdict::Verdict(Function reference, Sizes sizes, Values values)
    : reference_(std::move(reference)),
      sizes_(std::move(sizes)),
      values_(values),
      expected_(random_arguments(reference_, sizes_, values_)) {
  interpret(reference_, expected_, sizes_);
}

::testing::AssertionResult Verdict::check(const std::function<void(const Arguments&)>& run) const {
  const Arguments actual = random_arguments(reference_, sizes_, values_);
  run(actual);
  for (size_t arg = 0; arg < expected_.size(); ++arg) {
    const auto* want = std::get_if<Tensor>(&expected_[arg]);
    for (int64_t i = 0; want != nullptr && i < want->size(); ++i) {
      const int64_t offset = i * want->type().bytes();
      const Scalar a = Scalar::read(want->type(), want->data() + offset);
      const Scalar b = Scalar::read(want->type(), std::get<Tensor>(actual[arg]).data() + offset);
      if (a.bits == b.bits || (std::isnan(a.real()) && std::isnan(b.real()))) continue;
      return ::testing::AssertionFailure()
             << fmt::format("element {} of argument {} is {}, not {}", i, arg, b.real(), a.real());
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult matches_interpreter(const Function& reference,
                                               const std::function<void(const Arguments&)>& run,
                                               const Sizes& sizes, Values values) {
  return Verdict(reference, sizes, values).check(run);
}

::testing::AssertionResult same_results(const Function& reference, const Function& rewritten,
                                        const Sizes& sizes, Values values) {
  const auto run = [&](const Arguments& arguments) {
    verify(rewritten);
    interpret(rewritten, arguments, sizes);
  };
  try {
    ::testing::AssertionResult result = matches_interpreter(reference, run, sizes, values);
    return result ? result : result << "\n" << to_script(rewritten);
  } catch (const Error& error) {
    return ::testing::AssertionFailure() << error.what() << "\n" << to_script(rewritten);
  }
}

}  // namespace tw::testing
