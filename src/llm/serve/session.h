#pragma once

#include "llm/serve/scheduler.h"

namespace tw::llm {

/// A text so far, which holds on to its pages. It serves one thread at a time.
class Session {
 public:
  explicit Session(std::shared_ptr<Scheduler> scheduler, int64_t adapter = 0)
      : scheduler_(std::move(scheduler)), adapter_(adapter) {}

  const Tokens& tokens() const { return tokens_; }
  /// Adds tokens to the text, and returns the logits of the one to come next. If it is interrupted,
  /// it adds none.
  Tensor feed(const Tokens& tokens);

 private:
  struct Feeding final : Job {
    void take(const RowResult& result) override;
    bool is_finished() const override { return false; }

    Tensor logits;
  };

  std::shared_ptr<Scheduler> scheduler_;
  int64_t adapter_;
  Tokens tokens_;
  std::optional<Ticket<Feeding>> last_;
};

}  // namespace tw::llm
