#pragma once

#include <list>
#include <mutex>

#include "llm/checkpoint_source.h"
#include "llm/pictures/views.h"
#include "llm/serve/scheduler.h"

namespace tw::llm {

/// Puts pictures into prompts. Any number of threads may use it at once.
class PictureReader {
 public:
  /// The tower is compiled when the first picture comes.
  PictureReader(const std::shared_ptr<const CheckpointSource>& source, const Options& options,
                int64_t most_tokens);

  /// `passages` are what a template wrote, with a placeholder for each of the `files`. A prompt
  /// that cannot fit the scheduler's context is refused before the pictures are looked at.
  Prompt read(std::vector<Passage> passages, const std::vector<std::string>& files,
              const Tokenizer& tokenizer, const Scheduler& scheduler) const;

 private:
  struct Seen {
    std::string file;
    Token first_token = 0;
    /// For each view.
    std::vector<Tensor> features;
  };

  std::shared_ptr<const Seen> look_at(const std::string& file, const ViewPlan& plan) const;

  families::TowerSettings settings_;
  int64_t most_tokens_;

  /// One picture has work for all threads, so they take turns.
  mutable std::timed_mutex mutex_;
  std::function<std::shared_ptr<const Model>()> load_tower_;
  mutable std::shared_ptr<const Model> tower_;
  /// A chat brings its pictures again with each turn. The most recently used comes first.
  mutable std::list<std::shared_ptr<const Seen>> seen_;
  mutable Token next_token_ = kFirstPictureToken;
};

}  // namespace tw::llm
