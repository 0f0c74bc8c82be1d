#include "support/error.h"

namespace tw {
namespace {

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

InternalError::InternalError(std::string_view what, std::source_location where)
    : Error(fmt::format("internal error at {}:{}: {}. This is a bug in Tilewright.",
                        base_name(where.file_name()), where.line(), what)) {}

}  // namespace tw
