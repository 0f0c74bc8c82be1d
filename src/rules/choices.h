#pragma once

// Every number that steers the rules. None can change a bit of a result: the lanes and chunks of
// sums, and Winograd's tile, are no choices. Costs are in cycles of a core that does two vector
// multiply-adds in each.

#include <array>
#include <cstdint>

namespace tw {

struct InliningChoices {
  /// An expression may not grow past this many nodes, which bounds the time to simplify it.
  int64_t max_weight = 4000;
  /// Plain arithmetic is about a third as costly as a pass over memory.
  int64_t max_repeats = 3;
  /// Work on one operand of a product, such as a cast, is done ahead if this many results need it.
  int64_t staged_reuse = 16;
};

struct TileChoices {
  /// If not zero, the vectors in a row of a contraction's tile and of any other, whatever they
  /// cost.
  int64_t contraction_vectors = 0;
  int64_t window_vectors = 0;
  /// Whether tiles go the other way than the formula says: along the rows, or along the panels.
  bool turns_sweep = false;
  /// Whether a contraction fetches its next panel early, and the lines that it will store to.
  bool prefetches_panels = true;
  bool prefetches_results = true;
  /// With two vectors to a row, a higher tile does not fit in 32 registers.
  int64_t max_rows = 14;
  /// A tail of unknown height runs slower than its share, so open rows get lower tiles.
  int64_t max_open_rows = 9;
  /// A tile for open rows must suit this many too, since a batch is not always 1.
  int64_t fewest_open_rows = 48;
  /// Eight accumulators hide the latency of a multiply-add, so one row needs no more vectors.
  int64_t max_vectors = 8;
  /// How many rows may share a set of an 8-way first-level cache, beside the other operand.
  int64_t rows_per_cache_set = 6;
  /// A fixed run of this many rows is not merged with an open axis, so that its tail is known.
  int64_t enough_rows = 32;
  /// Reduce loops are unrolled while the body has at most this many updates: enough to hide the
  /// loop's counters in a contraction, and for all 5x5 taps of a window to share their loads.
  int64_t contraction_updates = 48;
  int64_t window_updates = 200;
  /// The processor overlaps reductions of so few terms by itself, so a wide tile is only more code.
  int64_t short_reduction = 16;
  /// An epilogue is written out for each register of a tile. A longer one is a stage of its own,
  /// beside whose work a trip through the cache is nothing.
  double epilogue_operations = 100;
  /// A panel that this many tiles read is fetched too seldom for a hint in each step to pay.
  int64_t tiles_that_hide_fetching = 64;
  /// In vector multiply-adds: packing one element of a strided operand, and transposing one result.
  double gathered_element_cost = 3;
  double turned_element_cost = 1.5;
  /// One tile of rows needs no copy of such an operand: it transposes squares in registers.
  double square_element_cost = 0.4;
  /// A contraction of this many terms scatters its results itself. A shorter one leaves that to a
  /// stage that transposes them in squares.
  int64_t depth_that_hides_scatters = 64;
  /// A product with a test for padding has fewer operations than this.
  double plain_term_operations = 3;
  /// Rows that are at most this far apart stream as well as a panel would, so they are not packed.
  int64_t near_rows_bytes = 512;
  /// Packing an operand that vectors can read as it is pays once this many tiles read each panel.
  int64_t packing_reuse = 8;
  /// A tile widens narrow weights once for about so many rows, and one operation hides among its
  /// products. They get a wide panel if their other operations, times the other rows, come to this.
  int64_t rows_per_widening = 8;
  double widenings_worth_a_panel = 96;
  /// Enough rows to hide the unpacking of quantised weights, whose bytes still fit the second
  /// cache.
  int64_t rows_per_unpacking = 96;
  /// No tile gains from panels that are narrower than this, so an operand that narrow is not
  /// packed.
  int64_t narrow_panel = 32;
  /// A depth is blocked if one panel takes more than this share of the second cache. A block's
  /// panel then fits in the first, and its rows and columns are as many as leave the accumulators
  /// in the second.
  double panel_cache_share = 0.75;
  int64_t block_terms = 256;
  int64_t block_rows = 192;
  int64_t block_columns = 256;
  /// Where each vector is loaded once, this many rows are read side by side, as streams that the
  /// hardware follows, into a run of accumulators that stays in the first cache.
  int64_t streamed_rows = 8;
  int64_t streamed_columns = 4096;
  /// That is for rows a page or more apart, since the hardware follows no stride across pages.
  int64_t far_rows_bytes = 4096;
  /// Far enough ahead to hide the latency of memory, and near enough for the first-level cache.
  int64_t stream_ahead_bytes = 4096;
  /// Quantised weights for one row are fetched into the second cache by blocks of this size.
  int64_t stream_block_bytes = 64 << 10;
};

struct ElementwiseChoices {
  /// A stage of at most this many vectors can live in registers, spilling a little.
  int64_t max_register_vectors = 81;
  /// A long run is cut into tasks of this many elements, about a microsecond each.
  int64_t task_elements = 2048;
  /// How far ahead short rows are prefetched: a page.
  int64_t elements_ahead = 1024;
  /// What a vector costs beside a contiguous one, if a few loads and shuffles make it.
  double shuffled_cost = 3;
  /// What each lane costs if it is moved by itself, and if its index needs arithmetic too.
  double lane_cost = 1.5;
  double indexed_lane_cost = 4;
  /// Vectors leave the output's innermost loop only for a price that is this many times lower.
  double reordering_gain = 1.5;
  /// A loop this short is unrolled inside the vector loop, so that whole cache lines are used.
  int64_t short_loop = 4;
  /// Work of between so many operations runs on this many vectors at once. Less has no long waits,
  /// and more would be too much code.
  double shortest_chain = 20;
  double longest_chain = 400;
  int64_t chained_vectors = 4;
};

/// For blocks that are no stages. Costs are in instructions.
struct LastRuleChoices {
  /// A lane that is moved by itself, and one that must be tested first.
  double lane_cost = 1.5;
  double masked_lane_cost = 5;
  /// What scalar code waits for in a step that needs the one before, and for a branch on data.
  double latency_cost = 6;
  double branch_cost = 8;
  /// How many times its average a loop that data ends runs, if it must wait for all lanes.
  double divergence = 2;
  /// Steps that depend on each other run on up to this many vectors, which hides their latency.
  int64_t chained_vectors = 4;
  int64_t unrolled_steps = 4;
};

struct ThreadChoices {
  /// Waking the pool and waiting for it. Less work than twice this stays on one thread.
  double dispatch_cycles = 2000;
  /// With this many tasks each, threads finish within a few percent of one another.
  int64_t tasks_per_thread = 16;
};

/// The terms of the cost model in cpu/strip_cost.h.
struct StripChoices {
  /// A load, a little arithmetic and a store, for one vector of an element-wise stage or a window.
  double vector_cycles = 2;
  /// The share of a cache that one strip can count on, beside the streams that pass through.
  double cache_share = 0.7;
  /// What a byte adds if it misses the first cache, the second, and the last. Prefetching hides
  /// about half of the latencies.
  double near_cycles = 0.01;
  double far_cycles = 0.05;
  double memory_cycles = 0.1;
  /// One core's part of the last cache, which it shares with cores that we know nothing of.
  int64_t last_cache_bytes = 8 << 20;
  /// How much slower a contraction is if each panel fetches the rows from beyond that cache.
  double reread_slowdown = 0.06;
  /// A norm or a softmax takes this many rows at a time, if they are no larger than this together.
  int64_t rows_together = 8;
  int64_t bytes_together = 8192;
  /// The first and the last tile of a contraction's strip run at about half speed.
  double wasted_rows = 3;
  /// An open extent is tried at these multiples of its guess. The least is a decoder's few tokens.
  std::array<double, 4> open_scales = {1.0 / 16, 0.5, 1, 4};
  /// A producer stays outside if, once moved, it does this many times the work that was planned.
  double most_repeats = 2.1;
  /// A strip may leave a producer without vectors if it then takes at most this share of the time.
  double scalar_share = 0.125;
  /// A taller strip, or fewer producers in it, must gain this much: less is below the model's
  /// error.
  double margin = 0.002;
  /// A factor on the height that the model finds, and the most producers that may go inside.
  double height_scale = 1;
  int64_t most_attached = INT32_MAX;
};

struct GpuChoices {
  /// With fewer rows, columns or terms than this, staging the operands saves nothing.
  int64_t smallest_contraction = 8;
  /// Open rows or columns that are no batch are taken to be enough to fill a GPU.
  int64_t open_extent = 512;
  /// A load from shared memory, and a step's counters and barrier, in multiply-adds.
  int64_t load_cost = 2;
  int64_t step_cost = 4;
  /// A product whose tiles of so many results would leave multiprocessors idle is split into parts
  /// of this many terms or more.
  int64_t split_tile_results = int64_t{64} * 64;
  int64_t least_split_depth = 256;
  /// The most elements of a producer that one thread holds: a quarter of its registers.
  int64_t max_held = 64;
  /// Longer loops take drivers too long to compile when they are unrolled.
  int64_t max_unrolled = 32;
  /// How much more work a producer may do to save a launch and a pass over memory.
  double most_repeats = 1.3;
};

struct Choices {
  InliningChoices inlining;
  TileChoices tiles;
  ElementwiseChoices elementwise;
  LastRuleChoices last_rule;
  ThreadChoices threads;
  StripChoices strips;
  GpuChoices gpu;
};

}  // namespace tw
