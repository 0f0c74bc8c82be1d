#include "import/gguf/decoder.h"

#include "ops/normalization.h"

namespace tw::gguf {
namespace {

class Decoder {
 public:
  Decoder(const File& file, const Settings& settings)
      : settings_(settings),
        weights_(graph_, file),
        tokens_(graph_.input("tokens", kInt32, {kMaxTokensPerCall})),
        position_(scalar("position")),
        groups_(scalar("groups")),
        scored_(scalar("scored")) {
    const LayerContext context{graph_, weights_, settings, make_size_var("pages")};
    const auto table = [&](const char* name) {
      return weights_.projections({{name, settings.vocabulary}}, settings.width);
    };
    embedding_ = table("token_embd");
    head_ = weights_.has("output.weight") ? table("output") : embedding_;
    final_norm_ = weights_.floats(settings.final_norm + ".weight", {settings.width});
    for (size_t i = 0; i < settings.cache_heads.size(); ++i) {
      layers_.push_back(settings.cache_heads[i] > 0 ? attention(context, i)
                                                    : short_convolution(context, i));
      layers_.push_back(feed_forward(context, i));
    }
    const Buffer divisors = rotary_divisors();
    graph_.set_origin("RoPE frequencies", "frequencies");
    rotary_.emplace(graph_, settings.rotary, settings.head_size, divisors);
    weights_.require_all_used();
  }

  /// One token and many are the same stages and give the same bits, but get schedules of their own.
  Graph build() && {
    graph_.set_origin("layers", "states");
    const Buffer states = graph_.branch(
        eq(groups_, 0), [&] { return std::vector{run_layers(1, 1)}; },
        [&] { return std::vector{run_layers(groups_ * kTokenGroup, kTokenGroup)}; })[0];
    graph_.set_origin("output_norm", "output_norm");
    const Buffer hidden = store_rows(graph_, states->shape[0], settings_.width,
                                     rms_norm_rows(states, final_norm_, settings_.epsilon));
    graph_.output("hidden", hidden);
    graph_.set_origin("output", "output");
    const auto nothing = [&] { return std::vector{graph_.literal(kFloat32, {1}, {0.0})}; };
    graph_.output(
        "logits",
        graph_.branch(lt(0, scored_), [&] { return std::vector{score(hidden)}; }, nothing)[0]);
    Graph graph = std::move(graph_).finish();
    graph.scalars = scalars_;
    return graph;
  }

 private:
  Var scalar(const std::string& name) {
    Var var = make_size_var(name);
    scalars_[var] = graph_.input(name, kIndex, {});
    return var;
  }

  /// Null if the file has none.
  Buffer rotary_divisors() {
    const std::string& name = settings_.rotary.divisors;
    if (name.starts_with("rope_factors")) {
      weights_.ignore("rope_factors_long.weight");
      weights_.ignore("rope_factors_short.weight");
    }
    return weights_.has(name) ? weights_.floats(name, {settings_.head_size / 2}) : Buffer();
  }

  Buffer run_layers(const Expr& count, int64_t multiple) {
    graph_.set_origin("RoPE angles", "turns");
    const Batch batch{position_, multiple, rotary_->turns(graph_, position_, count)};
    graph_.set_origin("token_embd", "token_embd");
    Buffer x = embedding_.look_up(graph_, tokens_, count, settings_.embedding_scale);
    for (const Layer& layer : layers_) x = layer(x, batch);
    return x;
  }

  Buffer score(const Buffer& hidden) {
    const auto scored = [&](const Expr&, const Expr& column) {
      return hidden[{scored_ - 1, column}];
    };
    const MatrixRule logits = head_.apply(graph_, 1, rows_of(scored))[0];
    return graph_.compute({settings_.vocabulary}, [&](const Exprs& at) {
      return logits(0, at[0]) * settings_.logit_scale;
    });
  }

  const Settings& settings_;
  GraphBuilder graph_;
  Weights weights_;
  std::map<Var, Buffer> scalars_;
  Buffer tokens_;
  Var position_;
  Var groups_;
  Var scored_;
  Projections embedding_;
  Projections head_;
  Buffer final_norm_;
  std::vector<Layer> layers_;
  std::optional<Rotary> rotary_;
};

}  // namespace

Graph import_decoder(const File& file, const Settings& settings) {
  return Decoder(file, settings).build();
}

}  // namespace tw::gguf
