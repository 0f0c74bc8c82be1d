#pragma once

#include "rules/choices.h"
#include "rules/log.h"
#include "target/target.h"

namespace tw {

/// What every rule is given beside the schedule.
struct RuleContext {
  const Target& target;
  const Choices& choices;
  /// The buffers whose values are the same in every call: parameters, and what the rules have
  /// staged from them.
  std::vector<Buffer>& constants;
  Log& log;

  const CpuShape& cpu() const { return target.shape; }

  void chose(const Schedule& sch, const BlockRef& block, std::string text) const {
    log.chose(sch.get(block).name, std::move(text));
  }

  /// Log::attempt, for steps on behalf of `block`.
  template <class Steps>
  bool attempt(Schedule& sch, const BlockRef& block, std::string_view action,
               const Steps& steps) const {
    return log.attempt(sch, sch.get(block).name, action, steps);
  }
};

}  // namespace tw
