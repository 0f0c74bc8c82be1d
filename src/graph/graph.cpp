#include "graph/graph.h"

#include "ir/printer.h"
#include "ir/usage.h"
#include "support/error.h"

namespace tw {
namespace {

std::string describe(const Buffer& value) {
  return fmt::format("{}: {}{}", value->name, value->type.name(), format_shape(value->shape));
}

bool has_static_shape(const Buffer& value) {
  return std::ranges::all_of(value->shape,
                             [](const Expr& extent) { return extent.as_int().has_value(); });
}

Exprs exprs_of(const Check& check) { return concat({check.condition}, check.values); }

bool uses_symbols(const Node& node) {
  if (!std::ranges::all_of(concat(node.inputs, node.outputs), has_static_shape)) return true;
  if (const auto* check = std::get_if<Check>(&node.work)) {
    return std::ranges::any_of(exprs_of(*check), [](const Expr& e) { return e->newest_var != 0; });
  }
  return node.body() == nullptr || !free_vars(*node.body()).empty();
}

}  // namespace

Node Node::make(std::vector<std::string> origins, std::variant<Stmt, ComputeSize, Check> work) {
  Node node{std::move(origins), std::move(work)};
  if (const Stmt* body = node.body()) {
    node.inputs = input_buffers(*body);
    node.outputs = buffers_written(*body);
    return node;
  }
  const auto* size = std::get_if<ComputeSize>(&node.work);
  for (const Expr& e :
       size != nullptr ? Exprs{size->value} : exprs_of(std::get<Check>(node.work))) {
    for (const Expr& load : loads_in(e)) push_unique(node.inputs, load->buffer);
  }
  return node;
}

std::optional<Stage> Node::stage() const {
  const Block* block = body() != nullptr && !is_scheduled ? block_of_nest(*body()) : nullptr;
  std::optional<Stage> found =
      block != nullptr && is_true(block->predicate) ? match_stage(*block) : std::nullopt;
  return found && found->is_dense() ? found : std::nullopt;
}

std::map<Buffer, std::vector<size_t>> find_readers(const Graph& graph) {
  std::map<Buffer, std::vector<size_t>> readers;
  for (size_t at = 0; at < graph.nodes.size(); ++at) {
    for (const Buffer& input : graph.nodes[at].inputs) readers[input].push_back(at);
  }
  return readers;
}

std::vector<bool> find_constant_nodes(const Graph& graph) {
  std::set<Buffer> constant;
  for (const auto& [value, tensor] : graph.constants) constant.insert(value);
  std::set<Buffer> visible(graph.inputs.begin(), graph.inputs.end());
  visible.insert(graph.outputs.begin(), graph.outputs.end());
  return map(graph.nodes, [&](const Node& node) {
    const bool is_constant =
        std::ranges::all_of(node.inputs,
                            [&](const Buffer& value) { return constant.contains(value); }) &&
        std::ranges::none_of(node.outputs,
                             [&](const Buffer& value) { return visible.contains(value); }) &&
        !uses_symbols(node);
    if (is_constant) constant.insert(node.outputs.begin(), node.outputs.end());
    return is_constant;
  });
}

std::set<Buffer> find_constant_values(const Graph& graph) {
  std::set<Buffer> values;
  for (const auto& [value, tensor] : graph.constants) values.insert(value);
  const std::vector<bool> is_constant = find_constant_nodes(graph);
  for (size_t at = 0; at < graph.nodes.size(); ++at) {
    if (is_constant[at])
      values.insert(graph.nodes[at].outputs.begin(), graph.nodes[at].outputs.end());
  }
  return values;
}

std::string to_text(const Graph& graph) {
  std::string text;
  for (const Buffer& input : graph.inputs) text += "input " + describe(input) + "\n";
  const std::vector<bool> is_constant = find_constant_nodes(graph);
  for (size_t at = 0; at < graph.nodes.size(); ++at) {
    const Node& node = graph.nodes[at];
    const auto kernel = [&](const Stmt&) {
      return fmt::format("{} = kernel({})", join(map(node.outputs, describe)),
                         join(map(node.inputs, [](const Buffer& input) { return input->name; })));
    };
    const auto step = [](const auto& form) { return to_text(Step{form}); };
    text += fmt::format("{}{}\n    # {}\n", is_constant[at] ? "constant " : "",
                        std::visit(Cases{kernel, step}, node.work), join(node.origins));
  }
  for (const Buffer& output : graph.outputs) text += "output " + describe(output) + "\n";
  return text;
}

}  // namespace tw
