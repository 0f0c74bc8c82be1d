// Each heavy kernel climbs by itself, one knob at a time, but all climb in the same builds. A round
// gives every kernel its next candidate, builds the model, checks its bytes, and races it against
// the untuned build with a timer on each kernel. So a kernel is timed with the caches as the model
// leaves them, and a round costs the same for fifty kernels as for one.

#include "engine/tuner.h"

#include <cmath>
#include <mutex>
#include <set>
#include <utility>

#include "engine/kernel_source.h"
#include "engine/trial.h"
#include "engine/tuned.h"
#include "execute/native_model.h"
#include "execute/prepare.h"
#include "graph/builder.h"
#include "ir/equality.h"
#include "ir/usage.h"
#include "rules/rules.h"
#include "runtime/cpus.h"
#include "support/parallel.h"
#include "support/progress.h"

namespace tw {
namespace {

/// A kernel with less of the run's time than this is left as it is.
constexpr double kSmallestShare = 0.003;
/// A gain must be this large, in each of two races.
constexpr double kLeastGain = 1.015;
constexpr double kRaceSeconds = 0.15;
constexpr double kLastRaceSeconds = 1;

struct Climber {
  KernelProblem problem;
  std::vector<size_t> calls;
  Settings best;
  /// How many times as fast as the untuned kernel that is.
  double speed = 1;
  std::optional<Settings> candidate;
  /// Its place in `knob_settings`, and the hashes of the schedules that it has had.
  size_t next = 0;
  std::set<uint64_t> tried;

  double seconds_in(const RunTimes& times) const {
    double total = 0;
    for (const size_t call : calls) total += times.by_call[call];
    return total;
  }

  double speed_in(const std::pair<RunTimes, RunTimes>& race) const {
    return seconds_in(race.first) / seconds_in(race.second);
  }

  bool is_new(const Settings& settings, const Target& target) {
    const Choices choices = with_settings({}, settings);
    const Function func =
        auto_schedule(problem.source, target, problem.constants, choices).sch.func();
    return tried.insert(structural_hash(func)).second;
  }

  /// Most settings change nothing in a given kernel, and cost no race.
  void advance(const Target& target) {
    static const std::vector<Settings::value_type> all = knob_settings();
    if (tried.empty()) is_new({}, target);
    if (candidate && next == 0 && is_new(*candidate, target)) return;
    while (next < all.size()) {
      candidate = best;
      const auto& [knob, value] = all[next++];
      candidate.value()[knob] = value;
      if (is_new(*candidate, target)) return;
    }
    candidate.reset();
  }
};

/// Whether a `while` ends may hang on its inputs, and a running kernel cannot be interrupted.
void require_real_inputs(const Prototype& prototype, const Module& module,
                         const GivenArguments& given) {
  const auto is_endless = [](const For& loop) { return loop.range.extent == endless(); };
  const auto has_while = [&](const ModuleKernel& kernel) {
    return has_loops(kernel.scheduled.body, is_endless);
  };
  if (given.arrays.empty() && given.numbers.empty() && !prototype.signature.empty() &&
      std::ranges::any_of(module.kernels, has_while))
    fail("the kernel has a 'while', which might never end on made-up inputs. Give it real ones");
}

class Tuner {
 public:
  Tuner(const Source& source, const Options& options)
      : target_(make_target(options)), how_(source.build_options(options)) {
    target_.require_runnable();
    how_.last = Phase::Passes;
    graph_ = build_program(source.graph(options), target_, how_).graph;
    earlier_ = std::exchange(how_, {}).tuned;
    how_.code_cache = [this](const Digest& key, const auto& make) { return code_for(key, make); };
  }

  Tuning run(const Prototype* prototype, const GivenArguments& given, double seconds) {
    const auto start = std::chrono::steady_clock::now();
    const auto spent = [&] {
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    Trial trial = start_trial(prototype, given);
    const double last_race = std::min(kLastRaceSeconds, seconds / 8);
    // Time is kept for one more round, and for the last build and its race.
    for (double round = 0; spent() + 2 * round + last_race < seconds;) {
      const double before = spent();
      const FixedProgress progress("seconds of tuning", static_cast<size_t>(before),
                                   static_cast<size_t>(seconds));
      if (!climb(trial)) break;
      round = spent() - before;
    }
    return finish(trial, last_race);
  }

 private:
  std::string code_for(const Digest& key, const std::function<std::string()>& make) {
    std::unique_lock lock(code_mutex_);
    if (code_.contains(key)) return code_.at(key);
    lock.unlock();
    std::string code = make();
    lock.lock();
    return code_[key] = std::move(code);
  }

  std::shared_ptr<const Model> build(const TunedSettings& tuned) {
    how_.tuned = tuned;
    return load_program(prepare(build_program(graph_, target_, how_).program), target_.threads);
  }

  Trial start_trial(const Prototype* prototype, const GivenArguments& given) {
    Build untuned = build_program(graph_, target_, how_);
    const std::shared_ptr<const Model> model =
        load_program(prepare(std::move(untuned.program)), target_.threads);
    if (prototype != nullptr) require_real_inputs(*prototype, untuned.module, given);
    Trial trial =
        in_context("tuning runs the model, on made-up inputs unless it is given some",
                   [&] { return Trial(model, example_arguments(*model, prototype, given)); });
    std::map<size_t, Climber> by_kernel;
    for (size_t call = 0; call < model->calls().size(); ++call) {
      const size_t position = model->calls()[call].kernel;
      const ModuleKernel& kernel = untuned.module.kernels[position];
      if (!kernel.is_scheduled)
        by_kernel.try_emplace(position, Climber{kernel.problem})
            .first->second.calls.push_back(call);
    }
    const RunTimes times = trial.race(*model, 0).first;
    for (auto& [position, climber] : by_kernel) {
      if (climber.seconds_in(times) < kSmallestShare * times.whole) continue;
      // What an earlier search found must win again.
      if (earlier_.contains(climber.problem.key()))
        climber.candidate = earlier_.at(climber.problem.key());
      climbers_.push_back(std::move(climber));
    }
    return trial;
  }

  TunedSettings settings_of(bool with_candidates) const {
    TunedSettings all;
    for (const Climber& each : climbers_)
      all[each.problem.key()] = with_candidates ? each.candidate.value_or(each.best) : each.best;
    return all;
  }

  /// Returns false if no kernel has a candidate left.
  bool climb(Trial& trial) {
    parallel_for(climbers_.size(), static_cast<int>(tw_available_cpus()),
                 [&](size_t index) { climbers_[index].advance(target_); });
    const auto has_candidate = [](const Climber& each) { return each.candidate.has_value(); };
    const auto count = static_cast<size_t>(std::ranges::count_if(climbers_, has_candidate));
    if (count == 0) return false;
    result_.candidates += count;
    const std::shared_ptr<const Model> rival = build(settings_of(true));
    if (!trial.gives_same_bytes(*rival)) {
      result_.differing += count;
      return true;
    }
    const auto first = trial.race(*rival, kRaceSeconds);
    const auto gains = [](const Climber& each, const auto& race) {
      return each.candidate && each.speed_in(race) > each.speed * kLeastGain;
    };
    if (std::ranges::none_of(climbers_, [&](const Climber& each) { return gains(each, first); }))
      return true;
    const auto second = trial.race(*rival, kRaceSeconds);
    TunedSettings found;
    for (Climber& each : climbers_) {
      if (!gains(each, first) || !gains(each, second)) continue;
      each.speed = each.speed_in(second);
      found[each.problem.key()] = each.best = each.candidate.value();
    }
    store_settings(target_, found);
    return true;
  }

  /// The best of many races flatters, so each gain must show once more, and so must their sum.
  Tuning finish(Trial& trial, double seconds) {
    const std::shared_ptr<const Model> rival = build(settings_of(false));
    const auto race = trial.race(*rival, seconds);
    const bool is_faster = trial.gives_same_bytes(*rival) && race.second.whole < race.first.whole;
    result_.untuned_seconds = result_.tuned_seconds = race.first.whole;
    for (Climber& each : climbers_) {
      if (!is_faster || each.speed_in(race) <= 1) each.best.clear();
      if (each.best.empty()) continue;
      const TunedKernel& row = result_.kernels.emplace_back(
          TunedKernel{rival->calls()[each.calls[0]], to_text(each.best),
                      each.seconds_in(race.first), each.seconds_in(race.second)});
      result_.tuned_seconds -= row.untuned_seconds - row.tuned_seconds;
    }
    // If there was no time for a round, what is known stays.
    if (result_.candidates > 0) result_.tuned = settings_of(false);
    store_settings(target_, result_.tuned);
    return result_;
  }

  Target target_;
  BuildOptions how_;
  Graph graph_;
  TunedSettings earlier_;
  std::mutex code_mutex_;
  std::map<Digest, std::string> code_;
  std::vector<Climber> climbers_;
  Tuning result_;
};

}  // namespace

Tuning tune(const Source& source, const Options& options, const GivenArguments& given,
            double seconds) {
  if (!(seconds > 0) || !std::isfinite(seconds)) fail("cannot tune for {} seconds", seconds);
  if (source.kind() == SourceKind::LanguageModel)
    fail("'{}' is a language model, and those cannot be tuned", source.name());
  if (const auto* kernel = dynamic_cast<const KernelSource*>(&source);
      kernel != nullptr && kernel->function_options().is_scheduled)
    fail("a Schedule is compiled as it is, so it cannot be tuned. Give its function instead");
  if (make_target(options).gpu != nullptr) fail("tuning is for CPUs, not for '{}'", options.target);
  try {
    return Tuner(source, options).run(source.prototype(), given, seconds);
  } catch (const NeedsInputValues& need) {
    fail("the model cannot be tuned, since it is compiled anew as it runs: {}", need.what());
  }
}

}  // namespace tw
