#include "import/gguf/layers.h"

#include "ops/attention/cached_attention.h"

namespace tw::gguf {
namespace {

std::string prefix_of(size_t layer) { return fmt::format("blk.{}.", layer); }

void label(GraphBuilder& graph, const std::string& name) { graph.set_origin(name, name); }

/// Normalises each of the `count` rows of `x`.
Matrix normalize(StageGroup& stages, const Matrix& x, const Expr& count, const Buffer& gains,
                 double epsilon) {
  const Expr& length = gains->shape[0];
  const Buffer squares = stages.reduce(
      "squares", {count}, Reducer::Sum, {length},
      [&](const Exprs& at, const Exprs& step) { return x(at[0], step[0]) * x(at[0], step[0]); });
  const Buffer factors = stages.compute("factors", {count}, [&](const Exprs& at) {
    return 1.0 / make_op(Op::Sqrt, {squares[at] / length + epsilon});
  });
  return [=](const Expr& row, const Expr& column) {
    return x(row, column) * factors[{row}] * gains[{column}];
  };
}

RowRule rows_of(const Matrix& x) {
  return [=](StageGroup&, const Expr& row) -> Row {
    return [=](const Expr& column) { return x(row, column); };
  };
}

class Attention {
 public:
  Attention(const LayerContext& context, size_t layer)
      : graph_(context.graph),
        settings_(context.settings),
        name_(prefix_of(layer) + "attn"),
        heads_(settings_.cache_heads[layer]),
        norm_(context.weights.floats(name_ + "_norm.weight", {settings_.width})),
        inputs_(context.weights.projections({{name_ + "_q", settings_.heads * settings_.head_size},
                                             {name_ + "_k", heads_ * settings_.head_size},
                                             {name_ + "_v", heads_ * settings_.head_size}},
                                            settings_.width)),
        output_(context.weights.projections({{name_ + "_output", settings_.width}},
                                            settings_.heads * settings_.head_size)),
        cache_(graph_, name_, heads_, settings_.head_size, context.pages) {
    if (!settings_.normalizes_heads) return;
    query_norm_ = context.weights.floats(name_ + "_q_norm.weight", {settings_.head_size});
    key_norm_ = context.weights.floats(name_ + "_k_norm.weight", {settings_.head_size});
  }

  Buffer operator()(const Buffer& x, const Batch& batch) const {
    const Expr& tokens = x->shape[0];
    label(graph_, name_ + "_qkv");
    const std::vector<Matrix> qkv =
        inputs_.apply(graph_, tokens, rms_norm(x, norm_, settings_.epsilon));
    label(graph_, name_ + "_rope");
    const Buffer queries =
        graph_.declare(kFloat32, {heads_, tokens, settings_.heads / heads_, settings_.head_size});
    add_tasks(graph_, {tokens}, [&](StageGroup& stages, const Exprs& task) {
      turn_and_store(stages, qkv, queries, batch, task[0]);
    });
    label(graph_, name_);
    const Buffer mixed = cache_.attend(graph_, queries, batch.position, batch.multiple);
    label(graph_, name_ + "_output");
    return output_.add_to(
        graph_, x, settings_.residual_scale,
        rows_of([&](const Expr& row, const Expr& column) { return mixed[{row, column}]; }));
  }

 private:
  /// One token's heads, by head and feature.
  Matrix split_heads(StageGroup& stages, const Matrix& all, const Expr& token, int64_t count,
                     const Buffer& gains) const {
    Matrix heads = [=, this](const Expr& head, const Expr& feature) {
      return all(token, head * settings_.head_size + feature);
    };
    return gains ? normalize(stages, heads, count, gains, settings_.epsilon) : heads;
  }

  /// A turned head has the first of all pairs in its first half, whichever features they were.
  void turn_and_store(StageGroup& stages, const std::vector<Matrix>& qkv, const Buffer& queries,
                      const Batch& batch, const Expr& token) const {
    const int64_t pairs = settings_.head_size / 2;
    const int64_t sharers = settings_.heads / heads_;
    const Matrix query = split_heads(stages, qkv[0], token, settings_.heads, query_norm_);
    const Matrix key = split_heads(stages, qkv[1], token, heads_, key_norm_);
    const Matrix value = split_heads(stages, qkv[2], token, heads_, {});
    const auto turned = [&](const Matrix& heads, const Expr& head, const Expr& side,
                            const Expr& pair) {
      return batch.turns.apply([&](const Expr& feature) { return heads(head, feature); }, token,
                               side, pair);
    };
    stages.store(
        {heads_, sharers, 2, pairs},
        [&](const Exprs& at) { return queries[{at[0], token, at[1], at[2] * pairs + at[3]}]; },
        [&](const Exprs& at) {
          return turned(query, at[0] * sharers + at[1], at[2], at[3]) * settings_.attention_scale;
        });
    cache_.append(
        stages, batch.position + token, {2, pairs},
        [&](const Exprs& at) { return turned(key, at[0], at[1], at[2]); },
        [&](const Exprs& at) { return value(at[0], at[1] * pairs + at[2]); });
  }

  GraphBuilder& graph_;
  const Settings& settings_;
  std::string name_;
  int64_t heads_;
  Buffer norm_;
  Projections inputs_;
  Projections output_;
  KeyValueCache cache_;
  Buffer query_norm_;
  Buffer key_norm_;
};

}  // namespace

RowRule rms_norm(const Buffer& x, const Buffer& gains, double epsilon) {
  return [=](StageGroup& stages, const Expr& row) -> Row {
    const auto one_row = [=](const Expr&, const Expr& column) { return x[{row, column}]; };
    const Matrix normal = normalize(stages, one_row, 1, gains, epsilon);
    return [=](const Expr& column) { return normal(0, column); };
  };
}

Layer attention(const LayerContext& context, size_t layer) { return Attention(context, layer); }

Layer short_convolution(const LayerContext& context, size_t layer) {
  const std::string name = prefix_of(layer) + "shortconv";
  const int64_t width = context.settings.width;
  const int64_t taps = context.settings.convolution_taps;
  const Buffer norm = context.weights.floats(prefix_of(layer) + "attn_norm.weight", {width});
  const Projections input = context.weights.projections({{name + ".in_proj", 3 * width}}, width);
  const Projections output = context.weights.projections({{name + ".out_proj", width}}, width);
  const Buffer by_channel = context.weights.floats(name + ".conv.weight", {width, taps});
  label(context.graph, name + ".conv");
  const Buffer filter = context.graph.compute(
      {taps, width}, [&](const Exprs& at) { return by_channel[{at[1], at[0]}]; });
  const Buffer ring = context.graph.input(name + ".ring", kFloat32, {kRingPositions, width});
  return [=](const Buffer& x, const Batch& batch) {
    GraphBuilder& graph = context.graph;
    label(graph, name + ".in_proj");
    // Its thirds are the gate of the input, the gate of the output, and the input.
    const Matrix parts =
        input.apply(graph, x->shape[0], rms_norm(x, norm, context.settings.epsilon))[0];
    label(graph, name);
    add_tasks(graph, {x->shape[0]}, [&](StageGroup& stages, const Exprs& task) {
      stages.store(
          {width},
          [&](const Exprs& at) {
            return ring[{(batch.position + task[0]) % kRingPositions, at[0]}];
          },
          [&](const Exprs& at) {
            return parts(task[0], at[0]) * parts(task[0], 2 * width + at[0]);
          });
    });
    const auto convolved = [&](const Expr& token, const Expr& channel) {
      Expr sum = make_const(kFloat32, 0);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const Expr from = batch.position + token + (tap + 1 - taps);
        const Expr past = select(le(0, from), ring[{from % kRingPositions, channel}], 0.0);
        sum = multiply_add(past, filter[{tap, channel}], sum);
      }
      return parts(token, width + channel) * sum;
    };
    label(graph, name + ".out_proj");
    return output.add_to(graph, x, context.settings.residual_scale, rows_of(convolved));
  };
}

Layer feed_forward(const LayerContext& context, size_t layer) {
  const std::string name = prefix_of(layer) + "ffn";
  const int64_t width = context.settings.width;
  const int64_t hidden = context.settings.hidden_widths[layer];
  const Buffer norm = context.weights.floats(name + "_norm.weight", {width});
  const Projections inputs =
      context.weights.projections({{name + "_gate", hidden}, {name + "_up", hidden}}, width);
  const Projections output = context.weights.projections({{name + "_down", width}}, hidden);
  return [=](const Buffer& x, const Batch&) {
    label(context.graph, name + "_gate_up");
    const std::vector<Matrix> both =
        inputs.apply(context.graph, x->shape[0], rms_norm(x, norm, context.settings.epsilon));
    const auto gated = [&](const Expr& token, const Expr& column) {
      const Expr gate = both[0](token, column);
      return gate * make_op(Op::Sigmoid, {gate}) * both[1](token, column);
    };
    label(context.graph, name + "_down");
    return output.add_to(context.graph, x, context.settings.residual_scale, rows_of(gated));
  };
}

}  // namespace tw::gguf
