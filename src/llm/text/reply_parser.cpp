#include "llm/text/reply_parser.h"

#include <utility>

#include "llm/text/utf8.h"

namespace tw::llm {
namespace {

constexpr const char* kSpaces = " \t\r\n";

}  // namespace

ReplyParser::ReplyParser(ReplyShape shape)
    : shape_(std::move(shape)),
      place_(shape_.has_channels         ? Place::Header
             : shape_.starts_in_thoughts ? Place::Thoughts
                                         : Place::Start),
      closer_(shape_.starts_in_thoughts ? shape_.thoughts[0].closer : "") {
  for (const CallFormat& format : call_formats()) {
    if (!shape_.schemas.empty() && !format.opener.empty()) push_unique(openers_, format.opener);
  }
}

void ReplyParser::push(std::string_view piece, Reply& reply) {
  held_ += piece;
  for (bool has_moved = true; has_moved && !is_full();) {
    if (drops_spaces_) held_.erase(0, held_.find_first_not_of(kSpaces));
    drops_spaces_ &= held_.empty();
    switch (place_) {
      case Place::Start: has_moved = read_start(); break;
      case Place::Thoughts: has_moved = read_thoughts(reply); break;
      case Place::AnswerStart: has_moved = read_answer_start(); break;
      case Place::Answer: has_moved = read_answer(reply); break;
      case Place::Call: has_moved = read_call(reply); break;
      case Place::Header: has_moved = read_header(); break;
      case Place::Message: has_moved = read_message(reply);
    }
  }
}

void ReplyParser::finish(Reply& reply) {
  has_ended_ = true;
  push("", reply);
}

size_t ReplyParser::read_up_to(const std::vector<std::string>& marks, std::string& text) {
  const auto found = std::ranges::min_element(
      marks, {}, [&](const std::string& mark) { return held_.find(mark); });
  size_t end = found == marks.end() ? std::string::npos : held_.find(*found);
  if (end == std::string::npos && (has_ended_ || marks.empty())) {
    text += std::exchange(held_, {});
    return marks.size();
  }
  const bool is_there = end != std::string::npos;
  if (!is_there) end = held_.size() - unfinished_mark(held_, marks);
  const size_t words = std::string_view(held_).substr(0, end).find_last_not_of(kSpaces) + 1;
  text += held_.substr(0, words);
  spaces_ = held_.substr(words, end - words);
  held_.erase(0, is_there ? end + found->size() : words);
  return is_there ? found - marks.begin() : marks.size();
}

bool ReplyParser::read_start() {
  const size_t start = std::min(held_.find_first_not_of(kSpaces), held_.size());
  const std::string_view text = std::string_view(held_).substr(start);
  for (const auto& [opener, closer] : shape_.thoughts) {
    if (text.starts_with(opener)) {
      held_.erase(0, start + opener.size());
      closer_ = closer;
      drops_spaces_ = true;
      place_ = Place::Thoughts;
      return true;
    }
    if (opener.starts_with(text) && !has_ended_) return false;
  }
  place_ = Place::AnswerStart;
  return true;
}

bool ReplyParser::read_thoughts(Reply& reply) {
  if (read_up_to({closer_}, reply.thoughts) != 0) return false;
  drops_spaces_ = true;
  place_ = Place::AnswerStart;
  return true;
}

bool ReplyParser::read_answer_start() {
  const std::string_view text = without_spaces(held_);
  if (text.empty() && !openers_.empty() && !has_ended_) return false;
  opener_ = closer_ = spaces_ = "";
  place_ = !openers_.empty() && text.starts_with('{') ? Place::Call : Place::Answer;
  return true;
}

bool ReplyParser::read_answer(Reply& reply) {
  const size_t index = read_up_to(openers_, reply.answer);
  if (index == openers_.size()) return false;
  opener_ = openers_[index];
  closer_ = std::ranges::find(call_formats(), opener_, &CallFormat::opener)->closer;
  place_ = Place::Call;
  return true;
}

bool ReplyParser::read_call(Reply& reply) {
  const std::string& mark = closer_.empty() ? opener_ : closer_;
  const size_t end = mark.empty() ? std::string::npos : held_.find(mark);
  if (end == std::string::npos && !has_ended_) return false;
  std::vector<ToolCall> calls = read_calls(std::string_view(held_).substr(0, end), shape_.schemas);
  if (!shape_.allows_several_calls) calls = slice(calls, 0, 1);
  const size_t taken = end == std::string::npos ? end : end + closer_.size();
  if (calls.empty()) reply.answer += spaces_ + opener_ + held_.substr(0, taken);
  held_.erase(0, taken);
  calls_ += std::ssize(calls);
  drops_spaces_ = !calls.empty();
  reply.calls = concat(std::move(reply.calls), calls);
  place_ = Place::Answer;
  return true;
}

bool ReplyParser::read_header() {
  if (read_up_to({channels::kHeaderEnd}, header_) != 0) return false;
  place_ = Place::Message;
  return true;
}

bool ReplyParser::read_message(Reply& reply) {
  const size_t recipient = header_.find(channels::kRecipient);
  if (recipient != std::string::npos) {
    // A call is the last message.
    if (!has_ended_) return false;
    const std::string rest = header_.substr(recipient + channels::kRecipient.size());
    reply.calls =
        read_calls("call:" + rest.substr(0, rest.find_first_of(" <")) + held_, shape_.schemas);
    if (reply.calls.empty()) reply.answer += held_;
    return false;
  }
  const bool is_thought = header_.find("analysis") != std::string::npos;
  if (read_up_to({channels::kMessageEnd}, is_thought ? reply.thoughts : reply.answer) != 0)
    return false;
  header_.clear();
  place_ = Place::Header;
  return true;
}

}  // namespace tw::llm
