#include "import/onnx/node_order.h"

#include "support/error.h"

namespace tw::onnx {
namespace {

std::set<std::string> outer_names(const GraphProto& graph) {
  std::set<std::string> names;
  for (const ValueInfo& output : graph.outputs) names.insert(output.name);
  for (const NodeProto& node : graph.nodes) names.merge(names_read(node));
  for (const NodeProto& node : graph.nodes) {
    for (const std::string& output : node.outputs) names.erase(output);
  }
  for (const ValueInfo& input : graph.inputs) names.erase(input.name);
  for (const TensorProto& tensor : graph.initializers) names.erase(tensor.name);
  return names;
}

}  // namespace

std::set<std::string> names_read(const NodeProto& node) {
  std::set<std::string> names(node.inputs.begin(), node.inputs.end());
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* body = std::get_if<std::shared_ptr<const GraphProto>>(&attribute.value))
      names.merge(outer_names(**body));
  }
  names.erase("");
  return names;
}

void sort_nodes(GraphProto& graph) {
  std::vector<NodeProto>& nodes = graph.nodes;
  std::map<std::string, size_t> writers;
  for (size_t at = 0; at < nodes.size(); ++at) {
    for (const std::string& output : nodes[at].outputs) writers.emplace(output, at);
  }
  for (const ValueInfo& input : graph.inputs) writers.erase(input.name);
  for (const TensorProto& tensor : graph.initializers) writers.erase(tensor.name);

  std::vector<std::vector<size_t>> readers(nodes.size());
  std::vector<size_t> awaited(nodes.size());
  std::set<size_t> ready;
  for (size_t at = 0; at < nodes.size(); ++at) {
    for (const std::string& name : names_read(nodes[at])) {
      const auto writer = writers.find(name);
      if (writer == writers.end()) continue;
      readers[writer->second].push_back(at);
      ++awaited[at];
    }
    if (awaited[at] == 0) ready.insert(at);
  }
  std::vector<NodeProto> sorted;
  while (!ready.empty()) {
    const size_t at = ready.extract(ready.begin()).value();
    sorted.push_back(std::move(nodes[at]));
    for (const size_t reader : readers[at]) {
      if (--awaited[reader] == 0) ready.insert(reader);
    }
  }
  for (const auto& [name, at] : writers) {
    if (awaited[at] != 0) fail("its nodes form a cycle, on which the value '{}' depends", name);
  }
  nodes = std::move(sorted);
}

}  // namespace tw::onnx
