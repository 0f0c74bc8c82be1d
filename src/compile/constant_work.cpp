#include "compile/constant_work.h"

#include "ir/usage.h"

namespace tw {
namespace {

/// The buffers that the statements use and do not allocate become parameters.
Function function_of(std::string name, Seq body) {
  const Stmt stmt = make_stmt(std::move(body));
  const std::vector<Buffer> buffers = buffers_used(stmt);
  return {std::move(name), {buffers.begin(), buffers.end()}, stmt};
}

}  // namespace

SplitFunction split_constant_work(const Function& func, std::vector<Buffer> constants) {
  const Seq body = as_seq(func.body);
  Seq setup;
  Seq main;
  for (const Stmt& stmt : body.stmts) {
    const std::vector<Buffer> written = buffers_written(stmt);
    const auto is_own_temporary = [&](const Buffer& buffer) {
      const auto writes = [&](const Stmt& other) {
        return contains(buffers_written(other), buffer);
      };
      return contains(body.buffers, buffer) && buffer.size().as_int() &&
             std::ranges::count_if(body.stmts, writes) == 1;
    };
    const auto is_known = [&](const Buffer& buffer) { return contains(constants, buffer); };
    const bool is_constant = !constants.empty() && free_vars(stmt).empty() &&
                             std::ranges::all_of(input_buffers(stmt), is_known) &&
                             std::ranges::all_of(written, is_own_temporary);
    (is_constant ? setup : main).stmts.push_back(stmt);
    if (is_constant) constants = concat(constants, written);
  }
  if (setup.stmts.empty()) return {std::nullopt, func};
  const std::vector<Buffer> needed = buffers_used(make_seq(main.stmts));
  for (const Buffer& buffer : body.buffers) {
    if (!contains(constants, buffer)) main.buffers.push_back(buffer);
    if (contains(constants, buffer) && !contains(needed, buffer)) setup.buffers.push_back(buffer);
  }
  return {function_of("setup", std::move(setup)), function_of(func.name, std::move(main))};
}

}  // namespace tw
