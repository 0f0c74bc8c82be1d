#include "llm/pictures/views.h"

#include <cmath>

#include "llm/pictures/resampling.h"
#include "support/error.h"

namespace tw::llm {
namespace {

using families::TowerKind;
using families::TowerSettings;

constexpr int64_t kMaxAspectRatio = 200;

/// The shorter side of a picture of these proportions, if its longer one is `longer`.
int64_t shorter_side(const PictureSize& size, int64_t longer) {
  const double ratio = static_cast<double>(size.width) / static_cast<double>(size.height);
  const auto side = static_cast<double>(longer);
  return static_cast<int64_t>(size.width >= size.height ? side / ratio : side * ratio);
}

PictureSize oriented_like(const PictureSize& size, int64_t longer, int64_t shorter) {
  return size.width >= size.height ? PictureSize{shorter, longer} : PictureSize{longer, shorter};
}

/// The picture is scaled to its longest side, and then stretched to whole tiles.
ViewPlan plan_tiles(const TowerSettings& tower, const PictureSize& size, int64_t longest) {
  const int64_t side = tower.tile / tower.patch / tower.merge;
  if (longest <= tower.tile) {
    const int64_t shorter = std::max<int64_t>(round_up(shorter_side(size, tower.tile), 2), 1);
    return {{oriented_like(size, tower.tile, shorter), {tower.tile, tower.tile}}, {}, {side, side}};
  }
  const PictureSize scaled =
      oriented_like(size, longest, std::max<int64_t>(round_up(shorter_side(size, longest), 2), 1));
  const int64_t longer = round_up(longest, tower.tile);
  const PictureSize whole = oriented_like(
      scaled, longer, round_up(std::max<int64_t>(shorter_side(scaled, longer), 1), tower.tile));
  return {{scaled, whole}, {whole.height / tower.tile, whole.width / tower.tile}, {side, side}};
}

/// The nearest whole cells, unless those have too many or too few pixels.
ViewPlan plan_cells(const TowerSettings& tower, const PictureSize& size, int64_t most_tokens) {
  const int64_t cell = tower.patch * tower.merge;
  const int64_t most =
      std::min(tower.most_pixels, std::min(most_tokens, tower.most_pixels) * cell * cell);
  const auto scaled = [&](int64_t pixels, double (*round)(double)) {
    const double factor =
        std::sqrt(static_cast<double>(size.height * size.width) / static_cast<double>(pixels));
    const auto cells = [&](int64_t side) {
      return static_cast<int64_t>(
          round(static_cast<double>(side) / factor / static_cast<double>(cell)));
    };
    return PictureSize{cells(size.height), cells(size.width)};
  };
  const auto pixels_of = [&](const PictureSize& cells) {
    return cells.height * cells.width * cell * cell;
  };
  PictureSize cells = scaled(size.height * size.width, std::nearbyint);
  if (pixels_of(cells) < tower.least_pixels) cells = scaled(tower.least_pixels, std::ceil);
  if (pixels_of(cells) > most) cells = scaled(most, std::floor);
  cells = {std::max<int64_t>(cells.height, 1), std::max<int64_t>(cells.width, 1)};
  return {{{cells.height * cell, cells.width * cell}}, {}, cells};
}

/// The view starts at the pixel `corner`.
std::vector<Tensor> cut_view(const TowerSettings& tower, const PictureSize& cells,
                             const Picture& picture, const PictureSize& corner) {
  const int64_t merge = tower.merge;
  const int64_t patch = tower.patch;
  const int64_t line = picture.size.width * kChannels;
  const Dims grid = {cells.height * cells.width, merge * merge};
  const auto pixels = std::make_shared<Tensor>(Tensor::copy_strided(
      kUInt8, {cells.height, cells.width, merge, merge, kChannels, patch, patch},
      &picture.pixels[corner.height * line + corner.width * kChannels],
      {merge * patch * line, merge * patch * kChannels, patch * line, patch * kChannels, 1, line,
       kChannels}));
  Tensor places = Tensor::uninitialized(kIndex, concat(grid, {2}));
  for (int64_t at = 0; at < grid[0] * grid[1]; ++at) {
    const int64_t cell = at / grid[1];
    places.set(2 * at, cell / cells.width * merge + at / merge % merge);
    places.set(2 * at + 1, cell % cells.width * merge + at % merge);
  }
  Tensor extents = Tensor::uninitialized(kIndex, {2});
  extents.set(0, cells.height * merge);
  extents.set(1, cells.width * merge);
  return {
      {kUInt8, concat(grid, {kChannels * patch * patch}), pixels->data(), pixels}, places, extents};
}

}  // namespace

ViewPlan plan_views(const TowerSettings& tower, const PictureSize& size, int64_t most_tokens) {
  if (std::max(size.height, size.width) > kMaxAspectRatio * std::min(size.height, size.width))
    fail("one of its sides is more than {} times the other", kMaxAspectRatio);
  if (tower.kind == TowerKind::Qwen3Vl) return plan_cells(tower, size, most_tokens);
  for (int64_t longest = tower.longest_side;; longest -= tower.tile) {
    ViewPlan plan = plan_tiles(tower, size, longest);
    if (plan.tokens() <= most_tokens || plan.views() == 1) return plan;
  }
}

std::string_view placeholder_of(const TowerSettings& tower) {
  return tower.kind == TowerKind::Qwen3Vl ? "<|image_pad|>" : "<image>";
}

std::string markup_of(const TowerSettings& tower, const ViewPlan& plan) {
  std::string view;
  for (int64_t cell = 0; cell < plan.cells.height * plan.cells.width; ++cell)
    view += placeholder_of(tower);
  if (tower.kind == TowerKind::Qwen3Vl) return view;
  constexpr std::string_view kFence = "<fake_token_around_image>";
  std::string text;
  for (int64_t row = 1; row <= plan.tiles.height; ++row) {
    for (int64_t column = 1; column <= plan.tiles.width; ++column)
      text += fmt::format("{}<row_{}_col_{}>{}", kFence, row, column, view);
    text += row < plan.tiles.height ? "\n" : "\n\n";
  }
  return fmt::format("{0}{1}<global-img>{2}{1}", text, kFence, view);
}

std::vector<std::vector<Tensor>> cut_views(const TowerSettings& tower, const ViewPlan& plan,
                                           Picture picture) {
  const Resampler filter =
      tower.kind == TowerKind::Qwen3Vl ? Resampler::Bicubic : Resampler::Lanczos;
  for (const PictureSize& size : plan.sizes) picture = resized(std::move(picture), size, filter);
  std::vector<std::vector<Tensor>> views;
  for (int64_t row = 0; row < plan.tiles.height; ++row) {
    for (int64_t column = 0; column < plan.tiles.width; ++column)
      views.push_back(
          cut_view(tower, plan.cells, picture, {row * tower.tile, column * tower.tile}));
  }
  if (!views.empty()) picture = resized(std::move(picture), {tower.tile, tower.tile}, filter);
  views.push_back(cut_view(tower, plan.cells, picture, {}));
  return views;
}

}  // namespace tw::llm
