// RNN, GRU and LSTM.

#include "ops/recurrent.h"

#include "import/onnx/operators/quantization.h"
#include "ir/formulas.h"
#include "ops/activations.h"
#include "ops/creation.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/slicing.h"

namespace tw::onnx {
namespace {

using X = const Expr&;

/// Each activation takes the parameters that it has from the front of the node's two lists.
class ActivationReader {
 public:
  explicit ActivationReader(NodeView& node)
      : alphas_(node.reals("activation_alpha", std::vector<float>())),
        betas_(node.reals("activation_beta", std::vector<float>())) {}

  Activation read(std::string name) {
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
    if (name == "sigmoid") return sigmoid;
    if (name == "tanh") return hyperbolic_tangent;
    if (name == "relu") return relu;
    if (name == "softsign") return [](X x) { return x / (1 + absolute(x)); };
    if (name == "softplus") return softplus;
    if (name == "leakyrelu") return [a = take(alphas_, 0.01)](X x) { return leaky_relu(x, a); };
    if (name == "thresholdedrelu")
      return [a = take(alphas_, 1)](X x) { return thresholded_relu(x, a); };
    if (name == "elu")
      return [a = take(alphas_, 1)](X x) { return select(lt(x, 0), (exponential(x) - 1) * a, x); };
    if (name == "affine")
      return [a = take(alphas_, 1), b = take(betas_, 0)](X x) { return x * a + b; };
    if (name == "scaledtanh") {
      return [a = take(alphas_, 1), b = take(betas_, 1)](X x) {
        return hyperbolic_tangent(x * b) * a;
      };
    }
    if (name != "hardsigmoid") fail("there is no activation named '{}'", name);
    return [a = take(alphas_, 0.2), b = take(betas_, 0.5)](X x) { return hard_sigmoid(x, a, b); };
  }

 private:
  static double take(std::vector<float>& values, double fallback) {
    if (values.empty()) return fallback;
    const double first = values[0];
    values.erase(values.begin());
    return first;
  }

  std::vector<float> alphas_;
  std::vector<float> betas_;
};

/// Those of each direction in turn.
std::vector<Activation> read_activations(NodeView& node, const std::vector<std::string>& usual,
                                         size_t directions) {
  const auto names = node.texts("activations", directions == 1 ? usual : concat(usual, usual));
  if (names.size() < usual.size() * directions)
    fail("{} activations are needed, but there are {}", usual.size() * directions, names.size());
  ActivationReader reader(node);
  return map(names, [&](const std::string& name) { return reader.read(name); });
}

Buffer sequence_lengths(GraphBuilder& graph, const Buffer& lengths, const Buffer& x) {
  require_rank(lengths, 1, 1, "sequence_lens");
  if (!lengths->type.is_integer()) fail("sequence_lens must hold integers");
  graph.unify(lengths->shape[0], x->shape[1], "the batch and the number of sequence lengths");
  return checked_lengths(graph, lengths, x->shape[0],
                         "a sequence length is {}, but the input has {} steps");
}

/// One direction's part of an input whose other extents must be `shape`. An absent one is zeros.
Buffer part_of(NodeView& node, size_t position, const Exprs& shape, size_t axis, size_t direction,
               size_t directions) {
  GraphBuilder& graph = node.graph;
  const DType type = accumulator_type(node.input(0)->type);
  if (!node.has_input(position)) return full(graph, shape, make_const(type, 0));
  const Buffer& whole = node.input(position);
  require_same_type({node.input(0), whole});
  require_rank(whole, shape.size() + 1, shape.size() + 1, fmt::format("input {}", position));
  for (size_t dim = 0; dim < whole.rank(); ++dim) {
    graph.unify(whole->shape[dim], insert_at(shape, axis, directions)[dim],
                fmt::format("extent {} of input {} and that of the layer", dim, position));
  }
  return slice_at(graph, whole, axis, direction, type);
}

/// One direction's part of the codes at `position`, which are stored as the transpose of `shape`.
/// Their scales are at `scales`, and their zero points come next.
Quantized coded_part(NodeView& node, size_t position, size_t scales, const Exprs& shape,
                     size_t direction, size_t directions) {
  GraphBuilder& graph = node.graph;
  const auto [codes, by] = quantized_input(node, position, scales, scales + 1);
  require_shape(graph, codes, {directions, shape[1], shape[0]}, fmt::format("input {}", position));
  const auto own = [&](const Buffer& whole) {
    require_rank(whole, 1, 3, "each scale and zero point");
    graph.unify(whole->shape[0], directions, "the directions of the weights and of the layer");
    return slice_at(graph, whole, 0, direction, whole->type);
  };
  return {transpose_matrices(graph, own(codes)),
          {own(by.scale), by.zero ? own(by.zero) : Buffer()}};
}

Outputs recurrent(NodeView& node, Recurrence layer, int gates,
                  const std::vector<std::string>& usual_activations, bool is_quantized = false) {
  GraphBuilder& graph = node.graph;
  const DType type = node.input(0)->type;
  require_floats(node.input(0));
  for (const size_t position : {0, 1, 2})
    require_rank(node.input(position), 3, 3, fmt::format("input {}", position));
  const std::string direction = node.text("direction", "forward");
  if (direction != "forward" && direction != "reverse" && direction != "bidirectional")
    fail("'direction' must be forward, reverse or bidirectional, not '{}'", direction);
  const size_t directions = direction == "bidirectional" ? 2 : 1;
  const bool is_batch_first = node.integer("layout", 0) != 0;
  Buffer x = convert(graph, node.input(0), accumulator_type(type));
  if (is_batch_first) x = transpose(graph, x, {1, 0, 2});
  Expr hidden = node.input(2)->shape[is_quantized ? 1 : 2];
  if (node.has("hidden_size"))
    hidden = graph.unify(node.integer("hidden_size"), hidden, "'hidden_size' and R's last extent");
  if (node.has("clip")) layer.clip = node.real("clip");
  if (node.has_input(4)) layer.lengths = sequence_lengths(graph, node.input(4), x);
  const std::vector<Activation> activations = read_activations(node, usual_activations, directions);

  std::vector<std::vector<Buffer>> results(layer.cell == Cell::Lstm ? 3 : 2);
  for (size_t each = 0; each < directions; ++each) {
    const auto part = [&](size_t position, const Exprs& shape, size_t axis = 0) {
      return part_of(node, position, shape, axis, each, directions);
    };
    const auto weights = [&](size_t position, size_t scales, const Expr& depth) {
      const Exprs shape = {hidden * gates, depth};
      const Quantized found = is_quantized
                                  ? coded_part(node, position, scales, shape, each, directions)
                                  : Quantized{part(position, shape)};
      return std::pair(found.codes, found.by);
    };
    std::tie(layer.input_weights, layer.input_codes) = weights(1, 8, x->shape[2]);
    std::tie(layer.state_weights, layer.state_codes) = weights(2, 10, hidden);
    layer.bias = part(3, {hidden * gates * 2});
    layer.initial = map(axis_range(5, 4 + results.size()), [&](size_t position) {
      return part(position, {x->shape[1], hidden}, is_batch_first ? 1 : 0);
    });
    if (node.has_input(7)) layer.peepholes = part(7, {hidden * 3});
    layer.activations = slice(activations, each * usual_activations.size());
    layer.is_reversed = each == 1 || direction == "reverse";
    const std::vector<Buffer> own = recur(graph, x, layer);
    for (size_t i = 0; i < own.size(); ++i) results[i].push_back(own[i]);
  }
  return map(results, [&](const std::vector<Buffer>& parts) {
    return convert(graph, join_directions(graph, parts, is_batch_first), type);
  });
}

NodeImporter lstm(bool is_quantized) {
  return [=](NodeView& node) {
    const bool couples_gates = node.integer("input_forget", 0) != 0;
    return recurrent(node, {.cell = Cell::Lstm, .couples_gates = couples_gates}, 4,
                     {"Sigmoid", "Tanh", "Tanh"}, is_quantized);
  };
}

}  // namespace

OperatorTable recurrent_operators() {
  return {
      {"GRU",
       [](NodeView& node) {
         const bool resets_product = node.integer("linear_before_reset", 0) != 0;
         return recurrent(node, {.cell = Cell::Gru, .resets_product = resets_product}, 3,
                          {"Sigmoid", "Tanh"});
       }},
      {"LSTM", lstm(false)},
      {"com.microsoft::DynamicQuantizeLSTM", lstm(true)},
      {"RNN", [](NodeView& node) { return recurrent(node, {}, 1, {"Tanh"}); }},
  };
}

}  // namespace tw::onnx
