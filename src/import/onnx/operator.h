#pragma once

// What the translation of one ONNX node can see and do.

#include <set>

#include "import/onnx/model.h"
#include "ops/axes.h"

namespace tw::onnx {

/// Which run of which node this is. A function or a subgraph may be used in many places.
struct NodePlace {
  /// A hash of the nodes that lead here.
  uint64_t path = 0;
  /// The counters of the loops around it.
  Exprs iterations;

  /// The place of a node, a branch or an unrolled iteration inside this one.
  NodePlace step(uint64_t choice) const;
  NodePlace in_iteration(const Expr& index) const;
};

/// Every attribute must be read or ignored by name, and the last input must be asked for. Otherwise
/// the import fails, so that nothing is dropped in silence.
class NodeView {
 public:
  /// An absent optional input is a null buffer.
  NodeView(GraphBuilder& builder, const ModelProto& model, const NodeProto& node,
           std::vector<Buffer> inputs, NodePlace where);

  GraphBuilder& graph;
  /// The version of the node's domain.
  const int64_t opset;
  const NodePlace place;

  bool has_input(size_t position) const;
  /// For inputs that are reached by another way.
  void allow_inputs(size_t count) const { inputs_taken_ = std::max(inputs_taken_, count); }
  const Buffer& input(size_t position) const;
  /// Null if it is absent.
  Buffer optional_input(size_t position) const;
  /// All of them; there must be at least one.
  std::vector<Buffer> inputs() const;
  size_t output_count() const { return node_.outputs.size(); }
  /// Empty if the file leaves that output out.
  std::string output_name(size_t position) const;

  bool has(const std::string& attribute) const { return node_.attributes.contains(attribute); }
  /// Without a fallback, the attribute is required.
  int64_t integer(const std::string& attribute, std::optional<int64_t> fallback = {});
  double real(const std::string& attribute, std::optional<double> fallback = {});
  std::string text(const std::string& attribute, std::optional<std::string> fallback = {});
  Dims integers(const std::string& attribute, std::optional<Dims> fallback = {});
  std::vector<float> reals(const std::string& attribute,
                           std::optional<std::vector<float>> fallback = {});
  Tensor tensor(const std::string& attribute);
  std::vector<std::string> texts(const std::string& attribute, std::vector<std::string> fallback);
  /// The codes of strings.
  int64_t code(const std::string& attribute, std::optional<std::string> fallback = {});
  Dims codes(const std::string& attribute);
  bool is_tensor_of_strings(const std::string& attribute);
  const GraphProto& subgraph(const std::string& attribute);
  void ignore(const std::string& attribute) { read_.insert(attribute); }

  /// Integers that older opsets give as an attribute and newer ones as an input. They may be
  /// symbolic.
  std::optional<Exprs> sizes(const std::string& attribute, size_t position);
  /// The same for integers that must be constants, such as axes. If they come from inputs of the
  /// model, it is compiled for the values that each call gives.
  std::optional<Dims> constants(const std::string& attribute, size_t position);
  /// The one element of an input.
  Expr scalar(size_t position) const;

  void require_all_read() const;

 private:
  template <class T>
  T get(const std::string& attribute, std::optional<T> fallback, std::string_view kind);

  const ModelProto& model_;
  const NodeProto& node_;
  std::vector<Buffer> inputs_;
  std::set<std::string> read_;
  mutable size_t inputs_taken_ = 0;
};

/// Converts from one buffer or from a list.
struct Outputs {
  Outputs(Buffer one) : values{std::move(one)} {}  // NOLINT(google-explicit-constructor)
  // NOLINTNEXTLINE(google-explicit-constructor)
  Outputs(std::vector<Buffer> all) : values(std::move(all)) {}
  std::vector<Buffer> values;
};

using NodeImporter = std::function<Outputs(NodeView&)>;
/// By operator name, with "domain::" in front outside the default domain.
using OperatorTable = std::map<std::string, NodeImporter>;

// Each of these is in the file of its name under operators/.
OperatorTable activation_operators();
OperatorTable algebra_operators();
OperatorTable arrangement_operators();
OperatorTable attention_operators();
OperatorTable block_weight_operators();
OperatorTable elementwise_operators();
OperatorTable expert_operators();
OperatorTable fused_attention_operators();
OperatorTable linear_attention_operators();
OperatorTable linear_family_operators();
OperatorTable microsoft_operators();
OperatorTable movement_operators();
OperatorTable network_operators();
OperatorTable normalization_operators();
OperatorTable ordered_operators();
OperatorTable packing_operators();
OperatorTable quantization_operators();
OperatorTable recurrent_operators();
OperatorTable random_operators();
OperatorTable reduction_operators();
OperatorTable resize_operators();
OperatorTable rotary_operators();
OperatorTable sampling_operators();
OperatorTable signal_operators();
OperatorTable source_operators();
OperatorTable traditional_operators();

NodeImporter custom_operator(const Function& func);

}  // namespace tw::onnx
