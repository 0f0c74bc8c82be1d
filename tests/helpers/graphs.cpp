#include "helpers/graphs.h"

#include <random>

#include "graph/passes/passes.h"
#include "import/gguf/formats.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/quantized/linear.h"
#include "ops/quantized/projection.h"
#include "ops/reductions.h"
#include "ops/windows.h"

namespace tw::testing {
namespace {

Buffer weights(GraphBuilder& graph, const Dims& dims) {
  return graph.constant("weights",
                        random_tensor(dims, static_cast<unsigned>(dims[0] + dims[1]), 0.2));
}

Window window(int64_t side, int64_t stride) {
  return {{side, side}, {stride, stride}, {1, 1}, {side / 2, side / 2}, {side / 2, side / 2}};
}

Graph finish(GraphBuilder& graph, const Buffer& result) {
  graph.output("y", result);
  return optimize(std::move(graph).finish(), Target::named("cpu"));
}

}  // namespace

Tensor random_tensor(const Dims& dims, unsigned seed, double scale) {
  std::mt19937 random(seed);
  std::normal_distribution<double> normal(0, scale);
  Tensor tensor = Tensor::uninitialized(kFloat32, dims);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, static_cast<float>(normal(random)));
  return tensor;
}

Graph convolutional_model() {
  GraphBuilder graph;
  graph.set_origin("layer", "value");
  Buffer x = graph.input("x", kFloat32, {make_size_var("batch"), 3, 45, 51});
  const auto layer = [&](const Dims& dims, int64_t stride, int64_t groups) {
    const Buffer y = convolve(graph, x, weights(graph, dims), window(dims[2], stride), groups);
    x = elementwise(graph, {y},
                    [](const Exprs& v) { return v[0] / (1.0 + make_op(Op::Exp, {-v[0]})); });
  };
  layer({24, 3, 5, 5}, 2, 1);
  layer({40, 24, 3, 3}, 1, 1);
  layer({40, 1, 3, 3}, 1, 40);
  x = max_pool(graph, x, window(3, 2));
  layer({20, 10, 3, 3}, 1, 4);
  layer({70, 20, 1, 1}, 1, 1);
  return finish(graph, matmul(graph, mean(graph, x, {2, 3}, false), weights(graph, {70, 10})));
}

Graph transformer_model() {
  GraphBuilder graph;
  graph.set_origin("layer", "value");
  const Var batch = make_size_var("batch");
  const Var length = make_size_var("length");
  const Buffer x = graph.input("x", kFloat32, {batch, length, 72});
  const Buffer heads =
      reshape(graph, matmul(graph, x, weights(graph, {72, 216})), {batch, length, 9, 24});
  const auto part = [&](int64_t first, const Axes& order) {
    return transpose(graph, cut(graph, heads, {{2, first, 3}}), order);
  };
  const Buffer scores =
      softmax(graph, matmul(graph, part(0, {0, 2, 1, 3}), part(3, {0, 2, 3, 1})), {3});
  const Buffer mixed = transpose(graph, matmul(graph, scores, part(6, {0, 2, 1, 3})), {0, 2, 1, 3});
  const Buffer sum = elementwise(graph, Op::Add, {x, reshape(graph, mixed, x->shape)});
  const Buffer hidden =
      matmul(graph, standardize(graph, sum, {2}, 1e-5).value, weights(graph, {72, 100}));
  return finish(graph, elementwise(graph, {hidden}, [](const Exprs& v) {
                  return v[0] * (make_op(Op::Erf, v) + 1.0);
                }));
}

Graph long_reduction_model() {
  GraphBuilder graph;
  graph.set_origin("layer", "value");
  const Buffer x = graph.input("x", kFloat32, {make_size_var("rows"), 100003});
  return finish(graph,
                reduce(graph, x, Reducer::Sum, {1}, false, [](const Expr& v) { return v * v; }));
}

Graph quantized_model() {
  constexpr int64_t kWidth = 256;
  GraphBuilder graph;
  graph.set_origin("layer", "value");
  Buffer x = graph.input("x", kFloat32, {make_size_var("rows"), kWidth});
  std::mt19937 random(0);
  // Q8_0, Q4_K, Q6_K and IQ4_NL.
  for (const std::uint32_t type : {8, 12, 14, 20}) {
    const WeightFormat& format = *gguf::find_format(type);
    const Tensor bytes =
        Tensor::uninitialized(kUInt8, {kWidth, kWidth / format.block, format.block_bytes});
    for (int64_t i = 0; i < bytes.size(); ++i) {
      const int64_t half = i % format.block_bytes - 1;
      const bool has_exponent =
          half == format.scale.position || (format.offset && half == format.offset->position);
      bytes.set(i, static_cast<std::uint8_t>(has_exponent ? 0x10 : random()));
    }
    const auto input = [&](StageGroup&, const Expr& row) -> Row {
      return [=](const Expr& column) { return x[{row, column}]; };
    };
    const PackedMatrix weights(graph, format, {graph.constant("weights", bytes)});
    x = project(graph, x->shape[0], input, weights.words());
  }
  return finish(graph, x);
}

Graph integer_model() {
  constexpr int64_t kChannels = 64;
  constexpr int64_t kSide = 14;
  GraphBuilder graph;
  graph.set_origin("layer", "value");
  Buffer x = graph.input("x", kFloat32, {make_size_var("batch", 1), 3, kSide, kSide});
  std::mt19937 random(0);
  const auto number = [&](DType type, double value) { return graph.literal(type, {}, {value}); };
  const auto coded = [&](const Buffer& real, DType type, double scale, double zero) {
    const Quantization by{number(kFloat32, scale), number(type, zero)};
    return dequantize(graph, quantize(graph, real, by, {type}), by, kFloat32);
  };
  // The first quarter are all the lowest code.
  const auto weights = [&](DType type, const Dims& dims, double zero) {
    const Tensor codes = Tensor::uninitialized(type, dims);
    for (int64_t i = 0; i < codes.size(); ++i)
      codes.set(i, static_cast<std::uint8_t>(4 * i < codes.size() ? Scalar::lowest(type).bits
                                                                  : random()));
    return dequantize(graph, graph.constant("weights", codes),
                      {number(kFloat32, 0.001), number(type, zero)}, kFloat32);
  };
  Window window = Window::dense({3, 3});
  window.before = window.after = {1, 1};
  x = convolve(graph, coded(x, kInt8, 0.001, 3), weights(kInt8, {kChannels, 3, 3, 3}, 0), window,
               1);
  x = convolve(graph, coded(x, kUInt8, 0.0001, 0), weights(kInt8, {kChannels, kChannels, 3, 3}, 0),
               window, 1);
  x = elementwise(graph, Op::Tanh, {coded(x, kUInt8, 0.004, 140)});
  x = convolve(graph, coded(x, kUInt8, 0.005, 100), weights(kUInt8, {kChannels, 1, 3, 3}, 120),
               window, kChannels);
  x = matmul(graph, coded(x, kInt8, 0.002, -7), weights(kUInt8, {kSide, 21}, 131));
  graph.output("y", x);
  return std::move(graph).finish();
}

Dims input_dims(const Graph& graph, int64_t batch) {
  constexpr int64_t kLength = 37;
  Dims dims = map(graph.inputs[0]->shape,
                  [&](const Expr& extent) { return extent.as_int().value_or(kLength); });
  dims[0] = batch;
  return dims;
}

}  // namespace tw::testing
