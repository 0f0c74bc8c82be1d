#include "support/error.h"

#include <optional>
#include <variant>

namespace tw {
namespace {

std::string bug_report(std::string_view where, std::string_view what) {
  return fmt::format("internal error {}: {}. This is a bug in Tilewright.", where, what);
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

InternalError::InternalError(std::string_view what, std::source_location where)
    : logic_error(
          bug_report(fmt::format("at {}:{}", base_name(where.file_name()), where.line()), what)) {}

InternalError::InternalError(std::string_view context, const InternalError& cause)
    : logic_error(fmt::format("{}: {}", context, cause.what())) {}

std::string describe_bug() {
  constexpr std::string_view kLibrary = "in the standard library";
  try {
    throw;
  } catch (const InternalError& error) {
    return error.what();
  } catch (const std::logic_error& error) {
    return bug_report(kLibrary, error.what());
  } catch (const std::bad_optional_access& error) {
    return bug_report(kLibrary, error.what());
  } catch (const std::bad_variant_access& error) {
    return bug_report(kLibrary, error.what());
  }
}

}  // namespace tw
