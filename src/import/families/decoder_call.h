#pragma once

// What the decoder is called with. Exported libraries use this too, so it needs nothing of the
// standard library that is not in its headers.

#include <algorithm>
#include <array>
#include <span>

#include "ops/attention/cache_sizes.h"
#include "ops/quantized/padded_rows.h"

namespace tw::families {

using std::int64_t;

/// The graph's inputs. It trusts their values.
enum DecoderInput : std::uint8_t {
  // Vectors of int64, which a DecoderCall fills.
  Tokens,
  /// A PageTable.
  Positions,
  Starts,
  Pages,
  /// The AttentionTasks.
  Singles,
  Tiles,
  FirstParts,
  PartStrides,
  /// A RunTable.
  Runs,
  Saves,
  /// The rows to give logits for.
  Scored,
  AdapterChoices,
  FeatureRows,
  Coordinates,
  /// A vector of float32, with `Settings::feature_size()` for each row that shows a picture. A
  /// model that takes pictures reads the first such stretch even if there is no such row.
  Features,
  /// The rest are updated in place, and start as zeros. Their first axis has one of the names
  /// below.
  FirstState,
};
inline constexpr const char* kPageCount = "page_count";
inline constexpr const char* kSlotCount = "slot_count";

/// The normalised state of each row, and the logits of each scored one.
enum DecoderOutput : std::uint8_t { Hidden, Logits };

/// Up to this many tokens attend more quickly one by one than in a tile that they do not fill.
inline constexpr int64_t kFewSingles = 2;

struct DecoderRow {
  int64_t token = 0;
  int64_t position = 0;
  /// What RoPE takes for the position where a text has pictures: a time, a row and a column.
  std::array<int64_t, 3> coordinates = {position, position, position};
  /// The stretch of the features that takes the place of the token, or -1.
  int64_t feature = -1;
  /// The slot to save the recurrent state to, or 0 for none.
  int64_t save = 0;
  bool is_scored = false;
};

/// `Indices` is like a vector. Page 0 and slot 0 belong to the rows of padding.
template <class Indices>
class DecoderCall {
 public:
  /// The next `rows` continue one text. Adapters count from 1.
  void start_run(int64_t rows, std::span<const int64_t> pages, int64_t slot, int64_t adapter) {
    for (const int64_t entry : {slot, count(Tokens), rows}) inputs[Runs].push_back(entry);
    for (int64_t row = 0; row < rows; ++row) {
      inputs[Starts].push_back(count(Pages));
      inputs[AdapterChoices].push_back(adapter);
    }
    for (const int64_t page : pages) inputs[Pages].push_back(page);
  }

  void add_row(const DecoderRow& row) {
    if (row.is_scored) inputs[Scored].push_back(count(Tokens));
    inputs[Tokens].push_back(row.token);
    inputs[Positions].push_back(row.position);
    inputs[Saves].push_back(row.save);
    inputs[FeatureRows].push_back(row.feature);
    for (const int64_t coordinate : row.coordinates) inputs[Coordinates].push_back(coordinate);
  }

  /// `tile` is `Settings::attention_tile`.
  void finish(int64_t tile) {
    plan_attention(tile);
    const int64_t padding = padded_rows(count(Tokens)) - count(Tokens);
    if (padding > 0) start_run(padding, std::array<int64_t, 1>{}, 0, 0);
    for (int64_t position = 0; position < padding; ++position) {
      add_row({.position = position});
      inputs[FirstParts].push_back(0);
      inputs[PartStrides].push_back(0);
    }
    for (int64_t left = padded_rows(count(Scored)) - count(Scored); left > 0; --left)
      inputs[Scored].push_back(0);
  }

  int64_t count(DecoderInput input) const { return static_cast<int64_t>(inputs[input].size()); }

  std::array<Indices, Features> inputs;

 private:
  /// Calls `visit` with the list, the first row and the number of rows of each tile and single.
  template <class Visit>
  void for_each_tile(int64_t tile, const Visit& visit) const {
    for (int64_t run = 0; run < count(Runs); run += 3) {
      const int64_t first = inputs[Runs][run + 1];
      const int64_t rows = inputs[Runs][run + 2];
      const int64_t tiled = rows % tile > kFewSingles ? rows : rows - rows % tile;
      for (int64_t at = 0; at < tiled; at += tile)
        visit(Tiles, first + at, std::min(tile, tiled - at));
      for (int64_t at = tiled; at < rows; ++at) visit(Singles, first + at, 1);
    }
  }

  /// ops/attention/paged_attention.h has an example.
  void plan_attention(int64_t tile) {
    int64_t next_of_singles = 0;
    int64_t next_of_tiles = 0;
    for_each_tile(tile, [&](DecoderInput list, int64_t row, int64_t) {
      if (list == Singles) next_of_tiles += inputs[Positions][row] / kKeysPerChunk + 1;
    });
    for_each_tile(tile, [&](DecoderInput list, int64_t row, int64_t rows) {
      int64_t& part = list == Singles ? next_of_singles : next_of_tiles;
      const int64_t stride = list == Singles ? 1 : tile;
      for (int64_t at = 0; at < rows; ++at) {
        inputs[FirstParts].push_back(part + at);
        inputs[PartStrides].push_back(stride);
      }
      int64_t pages = inputs[Positions][row + rows - 1] / kCachePage + 1;
      for (int64_t chunk = 0; pages > 0; ++chunk, pages -= kPagesPerChunk, part += stride) {
        for (const int64_t entry : {row, chunk, std::min(pages, kPagesPerChunk)})
          inputs[list].push_back(entry);
      }
    });
  }
};

}  // namespace tw::families
