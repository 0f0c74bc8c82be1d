#include "plan/plan.h"

#include "ir/printer.h"
#include "ir/usage.h"
#include "support/error.h"

namespace tw {
namespace {

std::string describe(const ReadExtent& step) {
  return fmt::format("{} = extent {} of input {}", to_script(step.var), step.axis, step.input);
}

std::string describe(const ComputeSize& step) {
  return fmt::format("{} = {}", to_script(step.var), to_script(step.value));
}

std::string describe(const Check& step) { return "check " + to_script(step.condition); }

std::string describe(const Reserve& step) {
  return fmt::format("reserve {} bytes for region {}", to_script(step.bytes),
                     to_script(step.region + step.turn));
}

std::string describe(const Place& step) {
  const Buffer& buffer = step.buffer;
  std::string where =
      fmt::format("{} {}", step.home == Home::Input ? "input" : "output", step.index);
  if (step.home == Home::Weights) where = "weights + " + to_script(step.offset);
  if (step.home == Home::Arena)
    where = fmt::format("region {} + {}", step.index, to_script(step.offset));
  return fmt::format("{}: {}{} at {}", buffer->name, buffer->type.name(),
                     format_shape(buffer->shape), where);
}

std::string describe(const Call& step) {
  const auto names = map(step.buffers, [](const Buffer& buffer) { return buffer->name; });
  const auto values = map(step.scalars, [](const Expr& e) { return to_script(e); });
  return fmt::format("call kernel_{}({})", step.kernel, join(concat(names, values)));
}

std::string describe(const ControlStep& step) {
  return to_text(step.flow, map(step.bodies, [](const auto& body) { return to_text(Plan{body}); }));
}

std::string indented(std::string_view lines) {
  std::string text;
  for (const char letter : lines) {
    if (text.empty() || text.back() == '\n') text += "    ";
    text += letter;
  }
  return text;
}

std::string describe_joins(const Flow& flow, bool first) {
  std::string text;
  for (const Join<Expr>& size : flow.sizes) {
    text +=
        fmt::format("{} = {}\n", to_script(size.name), to_script(first ? size.first : size.second));
  }
  for (const Join<Buffer>& tensor : flow.tensors) {
    text +=
        fmt::format("{} is {}\n", tensor.name->name, (first ? tensor.first : tensor.second)->name);
  }
  return text;
}

}  // namespace

void walk(const std::vector<Step>& steps, const std::function<void(const Step&)>& f) {
  for (const Step& step : steps) {
    f(step);
    if (const auto* control = std::get_if<ControlStep>(&step.form)) {
      for (const std::vector<Step>& body : control->bodies) walk(body, f);
    }
  }
}

std::string to_text(const Flow& flow, const std::vector<std::string>& bodies) {
  const std::string first = describe_joins(flow, true);
  const std::string last = indented(bodies.back() + describe_joins(flow, false));
  const std::string condition = to_script(flow.condition);
  if (flow.is_loop) return fmt::format("{}loop while {}:\n{}end", first, condition, last);
  return fmt::format("if {}:\n{}else:\n{}end", condition, indented(bodies[0] + first), last);
}

std::vector<Buffer> buffers_of(const Step& step) {
  if (const auto* control = std::get_if<ControlStep>(&step.form);
      control != nullptr && control->flow.is_loop) {
    return map(control->flow.tensors, [](const Join<Buffer>& tensor) { return tensor.first; });
  }
  if (const auto* call = std::get_if<Call>(&step.form)) return call->buffers;
  Exprs exprs;
  if (const auto* size = std::get_if<ComputeSize>(&step.form)) exprs = {size->value};
  if (const auto* check = std::get_if<Check>(&step.form))
    exprs = concat(check->values, {check->condition});
  std::vector<Buffer> buffers;
  for (const Expr& e : exprs) {
    for (const Expr& load : loads_in(e)) buffers.push_back(load->buffer);
  }
  return buffers;
}

std::string to_text(const Step& step) {
  return std::visit([](const auto& form) { return describe(form); }, step.form);
}

std::string to_text(const Plan& plan) {
  std::string text;
  for (const Step& step : plan.steps) text += to_text(step) + "\n";
  return text;
}

std::string kernel_symbol(size_t position) { return fmt::format("kernel_{}", position); }

}  // namespace tw
