#pragma once

// How a picture is shown to a tower and written into a prompt, as transformers' processors do it.

#include "import/families/vision.h"
#include "llm/pictures/picture.h"

namespace tw::llm {

/// A *view* is what one call of the tower takes: the whole picture, or a tile of it.
struct ViewPlan {
  /// The sizes that the picture takes one after the other.
  std::vector<PictureSize> sizes;
  /// If it is cut up, how many tiles there are each way. A view of the whole then comes last.
  PictureSize tiles;
  /// Of each view.
  PictureSize cells;

  int64_t views() const { return tiles.height * tiles.width + 1; }
  int64_t tokens() const { return views() * cells.height * cells.width; }
};

/// It shrinks a picture to have `most_tokens` at most, if that can be done.
ViewPlan plan_views(const families::TowerSettings& tower, const PictureSize& size,
                    int64_t most_tokens);

/// The token that a chat template writes for a picture.
std::string_view placeholder_of(const families::TowerSettings& tower);
/// What takes its place. That has the same token once for each cell.
std::string markup_of(const families::TowerSettings& tower, const ViewPlan& plan);

/// The tower's inputs for each view.
std::vector<std::vector<Tensor>> cut_views(const families::TowerSettings& tower,
                                           const ViewPlan& plan, Picture picture);

}  // namespace tw::llm
