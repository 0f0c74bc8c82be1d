#include "llm/serve/session.h"

namespace tw::llm {

void Session::Feeding::take(const RowResult& result) {
  logits = TensorView{kFloat32, Dims{std::ssize(result.logits)}, result.logits.data()}.copy();
}

Tensor Session::feed(const Tokens& tokens) {
  scheduler_->check_text(tokens, std::ssize(tokens_));
  const auto job = std::make_shared<Feeding>();
  job->start_with({.tokens = concat(tokens_, tokens), .adapter = adapter_});
  job->wanted = std::ssize(job->text) - 1;
  // The new job finds the pages in the tree, and can write on in the last if it is alone there.
  last_.reset();
  Ticket ticket(scheduler_, job);
  ticket.wait();
  last_.emplace(std::move(ticket));
  tokens_ = job->text;
  return job->logits;
}

}  // namespace tw::llm
