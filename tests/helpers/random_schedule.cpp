#include "helpers/random_schedule.h"

#include <numeric>

#include "ir/usage.h"
#include "schedule/site.h"

namespace tw::testing {
namespace {

/// Draws arguments that a user might try, without knowing whether they are legal.
class Player {
 public:
  Player(Schedule& sch, Dice& dice)
      : sch_(sch),
        dice_(dice),
        block_(dice.pick(sch.get_blocks())),
        loops_(sch.get_loops(block_)) {}

  using Move = std::pair<std::string, std::function<void()>>;

  /// The primitives that make sense for the chosen block.
  std::vector<Move> moves() {
    add_block_moves();
    if (!loops_.empty()) add_loop_moves();
    add_placements();
    return moves_;
  }

  bool may_change_bits(const std::string& primitive) const {
    return primitive == "rfactor" ||
           (reduces_ && (primitive == "reorder" || primitive == "transform_block_layout"));
  }

 private:
  void add(const std::string& name, size_t weight, const std::function<void()>& move) {
    moves_.insert(moves_.end(), weight, {name, move});
  }

  LoopRef loop() { return dice_.pick(loops_); }

  IndexMap index_map(bool may_split) {
    return [this, may_split](const Exprs& old) {
      Exprs indices = dice_.shuffled(old);
      if (indices.empty() || !may_split || dice_.one_in(3)) return indices;
      const int factor = dice_.between(2, 4);
      indices.push_back(indices[0] % factor);
      indices[0] = indices[0] / factor;
      return indices;
    };
  }

  void add_block_moves() {
    const size_t reads = sch_.reads(block_).size();
    const size_t writes = sch_.writes(block_).size();
    const size_t axes = sch_.get(block_).axes.size();
    add("add_unit_loop", 1, [this] { sch_.add_unit_loop(block_); });
    if (writes == 0) return;
    add("cache_write", 3, [=, this] {
      const size_t index = dice_.below(writes);
      sch_.cache_write(block_, index, "local",
                       dice_.one_in(4) ? sch_.get_consumers(block_) : Blocks());
    });
    const Buffer output = sch_.writes(block_)[0];
    // Parameters keep their layout, so that every step takes the same arguments.
    if (!contains(sch_.func().params, Param(output))) {
      add("set_scope", 1, [this] { sch_.set_scope(block_, 0, "local"); });
      add("transform_layout", 2, [this] {
        sch_.transform_layout(block_, {true, 0}, index_map(true),
                              dice_.one_in(4) ? Expr(7) : Expr());
      });
      if (output.rank() > 1)
        add("storage_align", 1,
            [this] { sch_.storage_align(block_, 0, 0, 4, dice_.between(0, 3)); });
    }
    add("transform_block_layout", 1,
        [this] { sch_.transform_block_layout(block_, index_map(dice_.one_in(3))); });
    add("pad_einsum", 1, [=, this] {
      std::vector<int64_t> padding(axes);
      for (int64_t& multiple : padding) multiple = dice_.between(1, 4);
      sch_.pad_einsum(block_, padding);
    });
    if (reads == 0) return;
    add("cache_read", 2, [=, this] {
      const size_t index = dice_.below(reads);
      sch_.cache_read(block_, index, "shared", dice_.one_in(2) ? Blocks{block_} : Blocks());
    });
    add("reindex_cache_read", 1, [=, this] {
      sch_.reindex_cache_read(block_, dice_.below(reads), "packed", index_map(true));
    });
  }

  void add_loop_moves() {
    add("split", 7, [this] {
      Exprs factors = {Expr(), dice_.between(1, dice_.one_in(8) ? 17 : 4)};
      if (dice_.one_in(5)) factors.emplace_back(2);
      if (dice_.one_in(4)) factors = dice_.shuffled(factors);
      const LoopRef chosen = loop();
      sch_.split(chosen, factors, !dice_.one_in(4));
    });
    add("parallel", 1, [this] { sch_.parallel(loop()); });
    add("vectorize", 2, [this] { sch_.vectorize(dice_.one_in(3) ? loop() : loops_.back()); });
    add("unroll", 1, [this] { sch_.unroll(loop()); });
    add("bind", 1, [this] { sch_.bind(loop(), "threadIdx.x"); });
    add("blockize", 1,
        [this] { dice_.one_in(4) ? sch_.blockize(Blocks{block_}) : sch_.blockize(loop()); });
    add("loop_partition", 1, [this] {
      const LoopRef chosen = loop();
      sch_.loop_partition(chosen, {sch_.get(chosen).range.extent / 2});
    });
    if (loops_.size() > 1) {
      add("fuse", 3, [this] {
        const size_t first = dice_.below(loops_.size() - 1);
        sch_.fuse(slice(loops_, first, first + 2), !dice_.one_in(4));
      });
      add("reorder", 4, [this] {
        const Loops order = dice_.shuffled(loops_);
        sch_.reorder(slice(order, 0, 2 + dice_.below(3)));
      });
    }
    const Block block = sch_.get(block_);
    const std::optional<Stage> stage = match_stage(block);
    if (stage && stage->value.op() == Op::Select) {
      add("decompose_padding", 6, [this] { sch_.decompose_padding(block_, loop()); });
      if (contains(sch_.func().params, Param(stage->value.arg(1)->buffer)))
        add("cache_padding", 6, [this] { sch_.cache_padding(block_, 0); });
    }
    if (!block.init) return;
    add("decompose_reduction", 3, [this] { sch_.decompose_reduction(block_, loop()); });
    const Exprs bindings =
        map(block.axes_of(AxisKind::Reduce), [](const Axis& axis) { return axis.binding; });
    const Loops reducing =
        filter(loops_, [&](const LoopRef& each) { return uses(bindings, each.var); });
    if (!reducing.empty())
      add("rfactor", 8, [=, this] {
        const LoopRef k = dice_.pick(reducing);
        sch_.rfactor(k, dice_.between(-1, 1));
      });
  }

  void add_placements() {
    for (const bool forward : {true, false}) {
      const Blocks others = forward ? sch_.get_consumers(block_) : sch_.get_producers(block_);
      if (others.empty()) continue;
      if (!reduces_) {
        add(forward ? "compute_inline" : "reverse_compute_inline", 2, [=, this] {
          forward ? sch_.compute_inline(block_) : sch_.reverse_compute_inline(block_);
        });
      }
      const Loops theirs = filter(sch_.get_loops(dice_.pick(others)),
                                  [&](const LoopRef& each) { return !contains(loops_, each); });
      if (theirs.empty()) continue;
      add(forward ? "compute_at" : "reverse_compute_at", 7, [=, this] {
        const LoopRef chosen = dice_.pick(theirs);
        const bool keep = dice_.one_in(2);
        const int index = dice_.between(-2, -1);
        forward ? sch_.compute_at(block_, chosen, keep, index)
                : sch_.reverse_compute_at(block_, chosen, keep, index);
      });
    }
  }

  Schedule& sch_;
  Dice& dice_;
  BlockRef block_;
  Loops loops_;
  bool reduces_ = !sch_.get(block_).axes_of(AxisKind::Reduce).empty();
  std::vector<Move> moves_;
};

unsigned from_environment(const char* name, unsigned by_default) {
  const char* text = std::getenv(name);
  return text != nullptr ? static_cast<unsigned>(std::stoul(text)) : by_default;
}

}  // namespace

RandomSchedule::RandomSchedule(unsigned seed) {
  Dice dice(seed);
  const RandomProgram program = seed % 32 == 31 ? random_program(dice, 100) : random_program(dice);
  original = program.func;
  sizes = program.sizes;
  Schedule sch(original);
  Values values = Values::Fractions;
  for (int count = dice.between(3, 10); count > 0; --count) {
    Player player(sch, dice);
    const auto [primitive, move] = dice.pick(player.moves());
    const Schedule before = sch;
    std::string refusal;
    try {
      move();
      if (player.may_change_bits(primitive)) values = Values::SmallWhole;
    } catch (const ScheduleError& error) {
      refusal = error.what();
    }
    const std::string trace = sch.trace();
    const bool changed = sch.func().body != before.func().body ||
                         sch.func().params != before.func().params ||
                         trace != (steps.empty() ? "" : steps.back().trace);
    steps.push_back({primitive, sch.func(), refusal, changed, values, trace});
  }
}

std::vector<unsigned> schedule_seeds(unsigned by_default) {
  std::vector<unsigned> seeds(from_environment("TILEWRIGHT_SEQUENCES", by_default));
  std::iota(seeds.begin(), seeds.end(), from_environment("TILEWRIGHT_FIRST_SEED", 0));
  return seeds;
}

}  // namespace tw::testing
