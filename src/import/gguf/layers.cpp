#include "import/gguf/layers.h"

#include "ops/attention/gates.h"
#include "ops/attention/short_convolution.h"
#include "ops/normalization.h"

namespace tw::gguf {
namespace {

std::string prefix_of(size_t layer) { return fmt::format("blk.{}.", layer); }

void label(GraphBuilder& graph, const std::string& name) { graph.set_origin(name, name); }

RowRule normalized(const LayerContext& context, const Buffer& x, const std::string& name) {
  const Buffer gains = context.weights.floats(name + "_norm.weight", {context.settings.width});
  return rms_norm_rows(x, gains, context.settings.epsilon);
}

}  // namespace

int64_t attention_tile(const Settings& settings) {
  return tokens_per_tile(settings.heads / std::ranges::max(concat(settings.cache_heads, {1})));
}

Buffer attention(const LayerContext& context, size_t layer, const Buffer& x) {
  const Settings& settings = context.settings;
  GraphBuilder& graph = context.graph;
  Weights& weights = context.weights;
  const std::string name = prefix_of(layer) + "attn";
  const int64_t size = settings.head_size;
  const int64_t cache_heads = settings.cache_heads[layer];
  const RowRule normal = normalized(context, x, name);
  const Projections inputs = weights.projections({{name + "_q", settings.heads * size},
                                                  {name + "_k", cache_heads * size},
                                                  {name + "_v", cache_heads * size}},
                                                 settings.width);
  const Projections output =
      weights.projections({{name + "_output", settings.width}}, settings.heads * size);
  const KeyValueCache cache(graph, name, cache_heads, size, context.pages, context.table);
  HeadOptions heads{.query_heads = settings.heads,
                    .scale = settings.attention_scale,
                    .epsilon = settings.epsilon};
  if (settings.normalizes_heads) {
    heads.query_gains = weights.floats(name + "_q_norm.weight", {size});
    heads.key_gains = weights.floats(name + "_k_norm.weight", {size});
  }
  label(graph, name + "_qkv");
  const std::vector<MatrixRule> qkv = inputs.apply(graph, x->shape[0], normal);
  label(graph, name + "_rope");
  const Buffer queries = cache.append(graph, {qkv[0], qkv[1], qkv[2], context.turns}, heads);
  label(graph, name);
  const Buffer mixed = cache.attend(graph, queries, context.tasks, attention_tile(settings));
  label(graph, name + "_output");
  return output.add_to(
      graph, x, settings.residual_scale,
      rows_of([&](const Expr& row, const Expr& column) { return mixed[{row, column}]; }));
}

Buffer short_convolution(const LayerContext& context, size_t layer, const Buffer& x) {
  GraphBuilder& graph = context.graph;
  const std::string name = prefix_of(layer) + "shortconv";
  const int64_t width = context.settings.width;
  const RowRule normal = normalized(context, x, prefix_of(layer) + "attn");
  const Projections input = context.weights.projections({{name + ".in_proj", 3 * width}}, width);
  const Projections output = context.weights.projections({{name + ".out_proj", width}}, width);
  const Buffer filter =
      context.weights.floats(name + ".conv.weight", {width, context.settings.convolution_taps});
  label(graph, name + ".conv");
  const GatedConvolution convolution(graph, name, filter, context.pages, context.table);
  label(graph, name + ".in_proj");
  const MatrixRule parts = input.apply(graph, x->shape[0], normal)[0];
  label(graph, name);
  const RowRule convolved = convolution.apply(graph, parts);
  label(graph, name + ".out_proj");
  return output.add_to(graph, x, context.settings.residual_scale, convolved);
}

Buffer feed_forward(const LayerContext& context, size_t layer, const Buffer& x) {
  const std::string name = prefix_of(layer) + "ffn";
  const int64_t width = context.settings.width;
  const int64_t hidden = context.settings.hidden_widths[layer];
  const RowRule normal = normalized(context, x, name);
  const Projections inputs =
      context.weights.projections({{name + "_gate", hidden}, {name + "_up", hidden}}, width);
  const Projections output = context.weights.projections({{name + "_down", width}}, hidden);
  label(context.graph, name + "_gate_up");
  const std::vector<MatrixRule> both = inputs.apply(context.graph, x->shape[0], normal);
  label(context.graph, name + "_down");
  return output.add_to(context.graph, x, context.settings.residual_scale,
                       rows_of(silu_gated(both[0], both[1])));
}

}  // namespace tw::gguf
