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

void find_operands(const Control& control, Node& node) {
  std::set<Buffer> seen;
  const auto read = [&](const Buffer& value) {
    if (seen.insert(value).second) node.inputs.push_back(value);
  };
  for (const Join<Buffer>& tensor : control.flow.tensors) {
    if (control.flow.is_loop) read(tensor.first);
    seen.insert(tensor.name);
    node.outputs.push_back(tensor.name);
  }
  for (const Stack& stack : control.stacks) node.outputs.push_back(stack.whole);
  for (const Graph& body : control.bodies) {
    for (const Node& inner : body.nodes) {
      std::ranges::for_each(inner.inputs, read);
      seen.insert(inner.outputs.begin(), inner.outputs.end());
    }
  }
}

void append_flat(const Graph& graph, Graph& flat) {
  flat.outputs = concat(std::move(flat.outputs), graph.outputs);
  flat.constants.insert(graph.constants.begin(), graph.constants.end());
  for (const Node& node : graph.nodes) {
    flat.nodes.push_back(node);
    if (const auto* control = std::get_if<Control>(&node.work)) {
      for (const Graph& body : control->bodies) append_flat(body, flat);
    }
  }
}

}  // namespace

Graph map_bodies(Graph graph, const std::function<Graph(Graph)>& pass) {
  std::optional<std::set<Buffer>> constants;
  for (Node& node : graph.nodes) {
    auto* control = std::get_if<Control>(&node.work);
    if (control == nullptr) continue;
    if (!constants) constants = find_constant_values(graph);
    for (Graph& body : control->bodies) {
      for (const Buffer& input : node.inputs) {
        if (const auto given = graph.constants.find(input); given != graph.constants.end()) {
          body.constants.insert(*given);
        } else if (constants->contains(input)) {
          body.outer_constants.insert(input);
        }
      }
      body = pass(std::move(body));
    }
    node = Node::make(node.origins, std::move(*control));
  }
  return graph;
}

Graph flatten_bodies(const Graph& graph) {
  Graph flat{.inputs = graph.inputs, .scalars = graph.scalars};
  append_flat(graph, flat);
  return flat;
}

Node Node::make(std::vector<std::string> origins, Work work) {
  Node node{std::move(origins), std::move(work)};
  if (const auto* control = std::get_if<Control>(&node.work)) {
    find_operands(*control, node);
    return node;
  }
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
  const Block* block = body() != nullptr && !is_opaque() ? block_of_nest(*body()) : nullptr;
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
  std::set<Buffer> constant = graph.outer_constants;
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
  std::set<Buffer> values = graph.outer_constants;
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
    const auto control = [](const Control& form) {
      return to_text(form.flow, map(form.bodies, [](const Graph& body) { return to_text(body); }));
    };
    const auto step = [](const auto& form) { return to_text(Step{form}); };
    text += fmt::format("{}{}\n    # {}\n", is_constant[at] ? "constant " : "",
                        std::visit(Cases{kernel, control, step}, node.work), join(node.origins));
  }
  for (const auto& [value, output] : graph.homes)
    text += fmt::format("{} lies in {}\n", value->name, output->name);
  for (const Buffer& output : graph.outputs) text += "output " + describe(output) + "\n";
  return text;
}

}  // namespace tw
