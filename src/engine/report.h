#pragma once

#include "ir/stmt.h"

namespace tw {

/// What `check` finds.
struct Report {
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  /// Each reason why the source cannot be compiled.
  std::vector<std::string> blockers;
  /// What else a user should know, in lines or paragraphs that stand alone.
  std::vector<std::string> notes;

  /// Runs `work`, and takes its refusal for a blocker.
  void attempt(const std::function<void()>& work);
};

/// A title and its indented lines, or nothing if there are none.
std::string format_section(std::string_view title, const std::vector<std::string>& lines);
std::string to_text(const Report& report);

}  // namespace tw
