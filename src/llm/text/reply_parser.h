#pragma once

#include "llm/text/markup.h"
#include "llm/text/reply.h"

namespace tw::llm {

/// What a reply may hold besides its answer. By default, nothing.
struct ReplyShape {
  /// It may open its thoughts with one of these.
  std::vector<ThoughtMarks> thoughts;
  /// The prompt has opened the first already.
  bool starts_in_thoughts = false;
  /// The tools that it may call, as `schemas_of` gives them.
  Json schemas = Json::object();
  bool allows_several_calls = true;
  /// It is messages with headers, as in `channels`, and starts with one of those.
  bool has_channels = false;
};

/// Parts a reply into thoughts, answer and calls, the same way however it is cut into pieces. White
/// space next to a mark is dropped. What looks like a call but is none stays in the answer.
class ReplyParser {
 public:
  explicit ReplyParser(ReplyShape shape);

  /// Adds to `reply` as much as is certain.
  void push(std::string_view piece, Reply& reply);
  void finish(Reply& reply);
  /// Whether it has the one call that it may have.
  bool is_full() const { return !shape_.allows_several_calls && calls_ > 0; }

 private:
  enum class Place : std::uint8_t { Start, Thoughts, AnswerStart, Answer, Call, Header, Message };

  /// Each returns whether it moved on to another place.
  bool read_start();
  bool read_thoughts(Reply& reply);
  bool read_answer_start();
  bool read_answer(Reply& reply);
  bool read_call(Reply& reply);
  bool read_header();
  bool read_message(Reply& reply);

  /// Moves to `text` what is before the first of the marks, or what cannot be part of one. Returns
  /// that mark's index, having taken it, or else their number.
  size_t read_up_to(const std::vector<std::string>& marks, std::string& text);

  ReplyShape shape_;
  std::vector<std::string> openers_;
  Place place_;
  std::string held_;
  /// The marks of the thoughts or the call that it is in.
  std::string opener_;
  std::string closer_;
  std::string header_;
  /// The white space before the last mark.
  std::string spaces_;
  bool drops_spaces_ = false;
  bool has_ended_ = false;
  int64_t calls_ = 0;
};

}  // namespace tw::llm
