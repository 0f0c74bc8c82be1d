#include "import/families/vision.h"

#include "import/families/config.h"
#include "import/families/weights.h"
#include "ops/activations.h"
#include "ops/attention/attention.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/rotary.h"

namespace tw::families {
namespace {

constexpr int64_t kColours = 3;
constexpr int64_t kMaxSide = 4096;

std::vector<int64_t> deep_layers(Config& config) {
  if (!config.has("vision.is_deepstack_layers")) return {};
  return config.per_layer("vision.is_deepstack_layers", config.count("vision.block_count"));
}

/// Values are (patches, features).
class Tower {
 public:
  Tower(const gguf::File& file, const TowerSettings& settings)
      : file_(file),
        config_(file),
        weights_(graph_, file),
        settings_(settings),
        width_(config_.count("vision.embedding_length")),
        heads_(config_.count("vision.attention.head_count")) {
    if (width_ % (4 * heads_) != 0 && is_qwen()) fail("RoPE cannot turn the tower's heads");
    if (width_ % heads_ != 0) fail("{} heads cannot share {} features", heads_, width_);
    const int64_t side = settings.tile / settings.patch / settings.merge;
    const Expr cells = is_qwen() ? Expr(make_size_var("cells")) : Expr(side * side);
    const int64_t members = settings.merge * settings.merge;
    const int64_t bytes = kColours * settings.patch * settings.patch;
    const Buffer pixels = graph_.input("pixels", kUInt8, {cells, members, bytes});
    const Buffer places = graph_.input("places", kIndex, {cells, members, 2});
    extents_ = graph_.input("extents", kIndex, {2});
    pixels_ = reshape(graph_, pixels, {cells * members, bytes});
    places_ = reshape(graph_, places, {cells * members, 2});
  }

  Graph forward() && {
    const std::vector<int64_t> are_deep = deep_layers(config_);
    const std::optional<Turns> turns = is_qwen() ? std::optional(turns_of_places()) : std::nullopt;
    Buffer x = add(embed_patches(), embed_places());
    std::vector<Buffer> levels(1);
    for (int64_t layer = 0; layer < config_.count("vision.block_count"); ++layer) {
      const std::string block = fmt::format("v.blk.{}.", layer);
      x = add(x, attend(block, norm(block + "ln1", x), turns));
      x = add(x, feed_forward(block, norm(block + "ln2", x)));
      if (are_deep.empty() || are_deep[layer] == 0) continue;
      const std::string deep = fmt::format("v.deepstack.{}.", layer);
      levels.push_back(project(deep + "fc1", deep + "fc2", norm(deep + "norm", merged(x))));
    }
    x = merged(norm("v.post_ln", x));
    levels[0] = is_qwen() ? project("mm.0", "mm.2", x) : linear("mm.model.fc", x, settings_.width);
    graph_.output("features", stack(graph_, levels, 1));
    weights_.require_all_used();
    return std::move(graph_).finish();
  }

 private:
  bool is_qwen() const { return settings_.kind == TowerKind::Qwen3Vl; }
  static int64_t size_of(const Buffer& x) { return x->shape[1].as_int().value(); }
  Buffer add(const Buffer& a, const Buffer& b) { return elementwise(graph_, Op::Add, {a, b}); }
  Buffer merged(const Buffer& x) {
    const int64_t members = settings_.merge * settings_.merge;
    return reshape(graph_, x, {graph_.simplify(x->shape[0] / members), members * width_});
  }

  Buffer affine(const std::string& name, const Buffer& x, const Buffer& matrix) {
    const int64_t outputs = matrix->shape[0].as_int().value();
    const Buffer bias =
        weights_.has(name + ".bias") ? weights_.floats(name + ".bias", {outputs}) : Buffer();
    graph_.set_origin(name, name);
    return gemm(graph_, x, matrix, bias, {.transposes_b = true});
  }

  Buffer linear(const std::string& name, const Buffer& x, int64_t outputs) {
    return affine(name, x, weights_.dequantized(name + ".weight", {outputs, size_of(x)}));
  }

  Buffer norm(const std::string& name, const Buffer& x) {
    const ScaleAndShift own{weights_.floats(name + ".weight", {size_of(x)}),
                            weights_.floats(name + ".bias", {size_of(x)})};
    graph_.set_origin(name, name);
    return layer_norm(graph_, x, {1}, own, config_.factor("vision.attention.layer_norm_epsilon"))
        .value;
  }

  Buffer per_colour(const char* key) {
    const std::vector<double> values = file_.reals(key);
    if (std::ssize(values) != kColours) fail("'{}' needs a number for each colour", key);
    return graph_.literal(kFloat32, {kColours},
                          map(values, [](double value) { return make_const(kFloat32, value); }));
  }

  Buffer embed_patches() {
    const int64_t patch = settings_.patch;
    const Buffer means = per_colour("clip.vision.image_mean");
    const Buffer deviations = per_colour("clip.vision.image_std");
    const Buffer x = graph_.compute(pixels_->shape, [&](const Exprs& at) {
      const Exprs colour = {at[1] / (patch * patch)};
      return (cast(kFloat32, pixels_[at]) / 255.0 - means[colour]) / deviations[colour];
    });
    const Dims dims = {width_, kColours, patch, patch};
    Buffer filter = weights_.floats("v.patch_embd.weight", dims);
    // A still picture is both frames of a video.
    if (is_qwen()) filter = add(filter, weights_.floats("v.patch_embd.weight.1", dims));
    return affine("v.patch_embd", x, reshape(graph_, filter, {width_, size_of(x)}));
  }

  /// The table of positions is stretched over the picture, corner to corner.
  Buffer embed_places() {
    const int64_t side = settings_.tile / settings_.patch;
    const Buffer table = weights_.floats("v.position_embd.weight", {side * side, width_});
    graph_.set_origin("v.position_embd", "v.position_embd");
    const Buffer points = graph_.compute(places_->shape, [&](const Exprs& at) {
      return cast(kFloat32, places_[at] * (side - 1)) /
             cast(kFloat32, maximum(extents_[{at[1]}] - 1, 1));
    });
    return store_rows(graph_, places_->shape[0], width_,
                      [&](StageGroup& stages, const Expr& row) -> Row {
                        std::vector<std::pair<Expr, Expr>> corners;
                        for (const int corner : {0, 1, 2, 3}) {
                          Expr index = 0;
                          Expr share = make_const(kFloat32, 1);
                          for (const int axis : {0, 1}) {
                            const int step = corner >> axis & 1;
                            const Expr below = make_op(Op::Floor, {points[{row, axis}]});
                            const Expr beyond = points[{row, axis}] - below;
                            index = index * side + minimum(cast(kIndex, below) + step, side - 1);
                            share = share * (step == 1 ? beyond : 1.0 - beyond);
                          }
                          corners.emplace_back(stages.name_index(index, side * side), share);
                        }
                        return [=](const Expr& column) {
                          Expr sum = make_const(kFloat32, 0);
                          for (const auto& [index, share] : corners)
                            sum = multiply_add(table[{index, column}], share, sum);
                          return sum;
                        };
                      });
  }

  /// Half of the pairs turn with the row, and half with the column.
  Turns turns_of_places() {
    graph_.set_origin("RoPE angles", "turns");
    const Rotary rotary(graph_, {.pairs_neighbours = false, .base = 10000}, width_ / heads_ / 2,
                        {});
    const auto along = [&](int axis) {
      return rotary.turns(graph_, places_->shape[0],
                          [&](const Expr& row, const Expr&) { return places_[{row, axis}]; });
    };
    const Turns down = along(0);
    const Turns across = along(1);
    return {concatenate(graph_, {down.cosines, across.cosines}, 2),
            concatenate(graph_, {down.sines, across.sines}, 2)};
  }

  Buffer attend(const std::string& block, const Buffer& x, const std::optional<Turns>& turns) {
    const Buffer fused = is_qwen() ? linear(block + "attn_qkv", x, 3 * width_) : Buffer();
    std::vector<Buffer> parts;
    for (const char* name : {"attn_q", "attn_k", "attn_v"}) {
      Buffer y = fused ? cut(graph_, fused, {{1, std::ssize(parts) * width_, width_}})
                       : linear(block + name, x, width_);
      y = reshape(graph_, y, {x->shape[0], heads_, width_ / heads_});
      if (turns && parts.size() < 2) y = rotate_heads(graph_, y, *turns);
      parts.push_back(unsqueeze(graph_, transpose(graph_, y, {1, 0, 2}), {0}));
    }
    graph_.set_origin(block + "attn", block + "attn");
    const Buffer mixed = weigh_values(
        graph_, softmax(graph_, attention_scores(graph_, parts[0], parts[1], {}), {3}), parts[2]);
    return linear(block + "attn_out", reshape(graph_, merge_heads(graph_, mixed), x->shape),
                  width_);
  }

  Buffer activate(const Buffer& x, bool approximate) {
    return elementwise(graph_, {x}, [&](const Exprs& v) { return gelu(v[0], approximate); });
  }

  Buffer feed_forward(const std::string& block, const Buffer& x) {
    const int64_t hidden = config_.count("vision.feed_forward_length");
    std::string up = block + "ffn_up";
    std::string down = block + "ffn_down";
    // SmolVLM's first files have the two names the wrong way round.
    if (weights_.has(up + ".weight") && file_.tensors().at(up + ".weight").dims[0] != hidden)
      std::swap(up, down);
    return linear(down, activate(linear(up, x, hidden), true), width_);
  }

  Buffer project(const std::string& first, const std::string& second, const Buffer& x) {
    return linear(second, activate(linear(first, x, size_of(x)), false), settings_.width);
  }

  const gguf::File& file_;
  GraphBuilder graph_;
  Config config_;
  Weights weights_;
  const TowerSettings& settings_;
  int64_t width_;
  int64_t heads_;
  Buffer pixels_;
  Buffer places_;
  Buffer extents_;
};

}  // namespace

TowerSettings read_tower_settings(const gguf::File& file) {
  Config config(file);
  if (config.architecture() != "clip")
    fail("it is no projector, but a model of '{}'", config.architecture());
  const std::string_view type =
      config.text("projector_type", config.text("vision.projector_type", ""));
  if (type != "idefics3" && type != "qwen3vl_merger")
    fail("the projector '{}' is not supported (these are: idefics3, qwen3vl_merger)", type);
  const bool has_tiles = type == "idefics3";
  TowerSettings tower{
      .kind = has_tiles ? TowerKind::Idefics3 : TowerKind::Qwen3Vl,
      .patch = config.count("vision.patch_size"),
      .tile = config.count("vision.image_size"),
      .merge = config.count(
          has_tiles ? "vision.projector.scale_factor" : "vision.spatial_merge_size", 2),
      .least_pixels = config.count("vision.image_min_pixels", 256 * 256),
      .most_pixels = config.count("vision.image_max_pixels", kMaxSide * kMaxSide),
      .width = config.count("vision.projection_dim")};
  tower.longest_side = config.count("vision.preproc_image_size", tower.tile);
  if (std::max(tower.tile, tower.longest_side) > kMaxSide ||
      tower.patch * tower.merge > tower.tile ||
      (has_tiles && tower.tile / tower.patch % tower.merge != 0))
    fail("a tile of {} pixels cannot be cut into cells of {} patches of {}", tower.tile,
         tower.merge, tower.patch);
  if (config.count("vision.block_count") > std::ssize(file.tensors()))
    fail("it has fewer tensors than layers");
  for (const int64_t is_deep : deep_layers(config)) tower.levels += is_deep != 0 ? 1 : 0;
  return tower;
}

Graph import_tower(const gguf::File& file, const TowerSettings& settings) {
  return Tower(file, settings).forward();
}

}  // namespace tw::families
