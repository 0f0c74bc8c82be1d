#include "engine/report.h"

#include "ir/printer.h"
#include "support/error.h"

namespace tw {

void Report::attempt(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    push_unique(blockers, error.what());
  }
}

std::string format_section(std::string_view title, const std::vector<std::string>& lines) {
  return lines.empty() ? "" : fmt::format("{}:\n  {}", title, join(lines, "\n  "));
}

std::string to_text(const Report& report) {
  const auto describe = [](const Buffer& value) {
    return fmt::format("{}: {}{}", value->name, value->type.name(), format_shape(value->shape));
  };
  std::string text;
  for (const std::string& part : concat({format_section("inputs", map(report.inputs, describe)),
                                         format_section("outputs", map(report.outputs, describe)),
                                         format_section("blockers", report.blockers)},
                                        report.notes)) {
    if (!part.empty()) text += part + "\n";
  }
  return text;
}

}  // namespace tw
