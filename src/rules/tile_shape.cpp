#include "rules/tile_shape.h"

#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace tw {
namespace {

/// Addresses this far apart share a set of the first-level cache.
constexpr int64_t kCacheSetPeriod = 4096;
constexpr int64_t kCacheLineBytes = 64;

/// Adds up `step_cost(rows, vectors, is_reused)` over the whole tiles and the ones cut short.
template <class StepCost>
double total_cost(const TileProblem& problem, const TileShape& tile, const StepCost& step_cost) {
  const auto parts = [](int64_t total, int64_t size) {
    return std::array{std::pair(size, total / size),
                      std::pair(total % size, int64_t{total % size != 0 ? 1 : 0})};
  };
  double cost = 0;
  for (const auto& [rows, row_tiles] : parts(problem.rows, tile.rows)) {
    for (const auto& [vectors, panels] :
         parts(ceil_div(problem.columns, tile.lanes), tile.vectors)) {
      cost += static_cast<double>(row_tiles) * static_cast<double>(panels) *
              step_cost(static_cast<double>(rows), static_cast<double>(vectors),
                        problem.rows > tile.rows);
    }
  }
  return cost * static_cast<double>(problem.depth);
}

template <class Fits, class StepCost>
TileShape cheapest(TileProblem problem, const CpuShape& cpu, const TileChoices& limits,
                   int64_t wanted_vectors, const Fits& fits, const StepCost& step_cost) {
  const TileProblem likely = problem;
  if (problem.has_open_rows) problem.rows = std::max(problem.rows, limits.fewest_open_rows);
  // Open rows that are guessed to be few must do well both at the guess and in a batch.
  const auto cost_of = [&](const TileShape& tile) {
    const double share = static_cast<double>(likely.rows) / static_cast<double>(problem.rows);
    return std::sqrt(total_cost(problem, tile, step_cost) * share *
                     total_cost(likely, tile, step_cost));
  };
  const int64_t lanes = lanes_for_length(problem.columns, problem.type, cpu);
  TileShape best{1, 1, lanes};
  best.cost = cost_of(best);
  const int64_t most = std::min(wanted_vectors > 0 ? wanted_vectors : limits.max_vectors,
                                ceil_div(problem.columns, lanes));
  for (int64_t vectors = wanted_vectors > 0 ? most : 1; vectors <= most; ++vectors) {
    for (int64_t rows = 1;
         rows <=
         std::min(problem.has_open_rows ? limits.max_open_rows : limits.max_rows, problem.rows);
         ++rows) {
      TileShape tile{rows, vectors, lanes};
      if (!fits(tile)) continue;
      tile.cost = cost_of(tile);
      if (tile.cost < best.cost) best = tile;
    }
  }
  return best;
}

}  // namespace

DType widest_type_in(const Expr& e) {
  if (e.type().bits >= kFloat32.bits) return e.type();
  // Only integers are worked on in narrow lanes, and only if no lane is looked up by itself.
  if (!e.type().is_integer() || (e->buffer && !std::ranges::all_of(e->args, is_index)))
    return kFloat32;
  DType widest = e.type();
  for (const Expr& part : e->args) {
    const DType own = part->has_data ? widest_type_in(part) : widest;
    if (own.bits > widest.bits) widest = own.bits > kFloat32.bits ? kFloat32 : own;
  }
  return widest;
}

int64_t lanes_for_length(int64_t length, DType type, const CpuShape& cpu) {
  int widest = cpu.lanes(type);
  // Only AVX-512 can mask narrow lanes, so a short run of them takes a width that divides it.
  constexpr int64_t kShortRunVectors = 32;
  while (widest > cpu.lanes(kFloat32) && length % widest != 0 && length < kShortRunVectors * widest)
    widest /= 2;
  return static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(length, 1, widest))));
}

TileShape contraction_tile(const TileProblem& problem, const CpuShape& cpu,
                           const TileChoices& limits) {
  const auto fits = [&](const TileShape& tile) {
    const int64_t sets = kCacheSetPeriod / std::gcd(problem.row_stride, kCacheSetPeriod);
    if (problem.row_stride != 0 && tile.rows > sets * limits.rows_per_cache_set) return false;
    const bool shares_address = problem.even_rows % tile.rows == 0;
    const int64_t loaded = tile.vectors + (cpu.loads_first ? tile.rows : 0);
    return tile.rows * tile.vectors + loaded + problem.scratch_registers <= cpu.vector_registers &&
           (shares_address || tile.rows <= cpu.address_registers);
  };
  // A step is bound by its multiply-adds, by their latency, or by loading a panel from where it
  // fits. Every load also takes a little time that does not overlap, and more from further away.
  const auto step_cost = [&](double rows, double vectors, bool is_reused) {
    const double panel_bytes = vectors * cpu.vector_bytes * static_cast<double>(problem.depth);
    double vector_load = panel_bytes * 2 <= static_cast<double>(cpu.l1_bytes) ? 1 : 4;
    if (panel_bytes * 1.6 > static_cast<double>(cpu.l2_bytes)) vector_load = 8;
    // A panel that is read once streams in, whatever its size.
    if (!is_reused) vector_load = 3;
    const double bound = std::max(
        {rows * vectors, 1.25 * cpu.fma_in_flight, 1.2 * (rows + vectors), vectors * vector_load});
    return bound + 0.15 * (rows + vectors) + 0.2 * (vector_load - 1) * vectors;
  };
  TileShape tile = cheapest(problem, cpu, limits, limits.contraction_vectors, fits, step_cost);

  const int64_t all_panels = problem.depth * problem.columns * problem.type.bytes();
  tile.sweeps_panels = all_panels > cpu.l2_bytes / 4 || problem.columns <= tile.columns() ||
                       (problem.rows < 4 * problem.columns && all_panels > cpu.l1_bytes / 2);
  tile.sweeps_panels ^= limits.turns_sweep;
  return tile;
}

TileShape window_tile(const TileProblem& problem, const CpuShape& cpu, const TileChoices& limits) {
  const bool is_short = !problem.slides && problem.depth <= limits.short_reduction;
  const auto fits = [&](const TileShape& tile) {
    const int64_t held = 2 * tile.rows * tile.vectors + tile.vectors + 1;
    if (cpu.loads_first && held > cpu.vector_registers) return false;
    return tile.rows * tile.vectors <= (is_short ? 2 : std::min(8, cpu.vector_registers / 2));
  };
  // In a window, neighbouring rows share weights and overlap, so rows are the cheaper way to grow.
  // Elsewhere they share nothing, and open rows make a tail with a test for each.
  const bool prefers_rows = problem.slides && !problem.has_open_rows;
  const auto step_cost = [&](double rows, double vectors, bool /*is_reused*/) {
    const double latency = std::max(rows * vectors, 0.5 * cpu.fma_in_flight) + 0.5;
    if (prefers_rows) return latency + vectors;
    return latency + (problem.slides ? vectors : 0) + rows * rows / 4;
  };
  // A window that takes half of each cache line fetches them all twice.
  int64_t vectors = problem.slides ? limits.window_vectors : 0;
  if (vectors == 0 && problem.slides) vectors = kCacheLineBytes / cpu.vector_bytes;
  return cheapest(problem, cpu, limits, vectors, fits, step_cost);
}

}  // namespace tw
