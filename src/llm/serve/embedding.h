#pragma once

#include "llm/serve/job.h"

namespace tw::llm {

enum class Pooling : std::uint8_t { Mean, First, Last };

/// Pools the final states of a text's tokens.
class Embedding final : public Job {
 public:
  Embedding(Prompt prompt, Pooling pooling);

  void take(const RowResult& result) override;
  /// Once it is finished: a vector of unit length.
  Tensor vector() const;

 private:
  std::vector<double> sums_;
};

}  // namespace tw::llm
