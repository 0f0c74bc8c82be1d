#include "llm/serve/embedding.h"

#include <cmath>

namespace tw::llm {

Embedding::Embedding(Prompt prompt, Pooling pooling) {
  start_with(std::move(prompt));
  if (pooling == Pooling::First) text.resize(1);
  wanted = pooling == Pooling::Last ? std::ssize(text) - 1 : 0;
  wants_logits = false;
}

void Embedding::take(const RowResult& result) {
  sums_.resize(result.hidden.size());
  for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += result.hidden[i];
}

Tensor Embedding::vector() const {
  double squares = 0;
  for (const double sum : sums_) squares += sum * sum;
  const double length = squares > 0 ? std::sqrt(squares) : 1;
  Tensor result = Tensor::uninitialized(kFloat32, {std::ssize(sums_)});
  for (int64_t i = 0; i < result.size(); ++i) result.set(i, static_cast<float>(sums_[i] / length));
  return result;
}

}  // namespace tw::llm
