#pragma once

#include "llm/serve/scheduler.h"
#include "llm/text/writer.h"

namespace tw::llm {

/// Text that is being generated. It serves one thread at a time, and stops when it is dropped.
class Generation {
 public:
  Generation(const std::shared_ptr<Scheduler>& scheduler, const Lexicon& lexicon,
             const Prompt& prompt, const GenerationOptions& options, const ReplyForm& form);

  /// What has been written since the last call. It waits for some, unless the deadline comes first.
  Reply next(Deadline deadline = Deadline::max());
  /// All the pieces so far.
  const Reply& reply() const { return reply_; }
  bool is_finished() const { return reply_.finish != FinishReason::Unfinished; }
  /// Ends it where it has been read to.
  void stop();
  /// Reads on to the end. `watch`, if given, sees each piece of text, and can stop it by saying
  /// false.
  const Reply& rest(const std::function<bool(const std::string&)>& watch = {});

 private:
  struct Writing final : Job {
    Writing(const Scheduler& scheduler, const Lexicon& lexicon, const Prompt& prompt,
            const GenerationOptions& options, const ReplyForm& form);
    void take(const RowResult& result) override;

    ReplyWriter writer;
    bool speculates;
  };

  Ticket<Writing> ticket_;
  Reply reply_;
};

}  // namespace tw::llm
