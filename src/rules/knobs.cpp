#include "rules/knobs.h"

#include <fmt/core.h>

#include <functional>

#include "support/algorithm.h"

namespace tw {
namespace {

struct Knob {
  std::string name;
  std::vector<double> values;
  std::function<void(Choices&, double)> turn;
};

template <class Group, class Field>
Knob knob(std::string name, std::vector<double> values, Group Choices::* group,
          Field Group::* field) {
  return {std::move(name), std::move(values), [=](Choices& choices, double value) {
            choices.*group.*field = static_cast<Field>(value);
          }};
}

const std::vector<Knob>& knobs() {
  static const std::vector<Knob> table = {
      knob("vectors", {2, 3, 4, 1}, &Choices::tiles, &TileChoices::contraction_vectors),
      knob("height", {2, 0.5, 4, 0.25}, &Choices::strips, &StripChoices::height_scale),
      knob("turns_sweep", {1}, &Choices::tiles, &TileChoices::turns_sweep),
      knob("attached", {0, 1, 2}, &Choices::strips, &StripChoices::most_attached),
      knob("window_vectors", {2, 4, 1}, &Choices::tiles, &TileChoices::window_vectors),
      knob("prefetches_results", {0}, &Choices::tiles, &TileChoices::prefetches_results),
      knob("prefetches_panels", {0}, &Choices::tiles, &TileChoices::prefetches_panels),
      knob("updates", {1, 200}, &Choices::tiles, &TileChoices::contraction_updates),
      knob("window_updates", {1}, &Choices::tiles, &TileChoices::window_updates),
      knob("panel_share", {0.1}, &Choices::tiles, &TileChoices::panel_cache_share),
      knob("packing_reuse", {1, 1000}, &Choices::tiles, &TileChoices::packing_reuse),
      knob("dispatch_cycles", {200, 1e5}, &Choices::threads, &ThreadChoices::dispatch_cycles),
      knob("chained_vectors", {2, 8}, &Choices::last_rule, &LastRuleChoices::chained_vectors),
      knob("math_vectors", {1, 2}, &Choices::elementwise, &ElementwiseChoices::chained_vectors),
      knob("longest_chain", {1000}, &Choices::elementwise, &ElementwiseChoices::longest_chain),
      knob("block_terms", {64, 128, 512}, &Choices::tiles, &TileChoices::block_terms),
      knob("lane_cost", {0.25, 16}, &Choices::last_rule, &LastRuleChoices::lane_cost),
      knob("streamed_rows", {4, 16}, &Choices::tiles, &TileChoices::streamed_rows),
  };
  return table;
}

}  // namespace

Choices with_settings(Choices choices, const Settings& settings) {
  for (const Knob& each : knobs()) {
    const auto found = settings.find(each.name);
    if (found != settings.end() && contains(each.values, found->second))
      each.turn(choices, found->second);
  }
  return choices;
}

std::vector<Settings::value_type> knob_settings() {
  std::vector<Settings::value_type> all;
  for (size_t turn = 0; turn < 4; turn += 2) {
    for (const Knob& each : knobs()) {
      for (const double value : slice(each.values, turn, turn + 2))
        all.emplace_back(each.name, value);
    }
  }
  return all;
}

std::string to_text(const Settings& settings) {
  return join(
      map(settings, [](const auto& each) { return fmt::format("{}={}", each.first, each.second); }),
      " ");
}

}  // namespace tw
