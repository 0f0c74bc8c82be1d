#include "llm/library/text_session.h"

#include <cstring>
#include <new>

using tw::library::Message;

namespace {

constexpr size_t kRowsPerStep = 192;

std::span<const TwValue> declared_inputs() {
  return {tw_description.info.inputs, static_cast<size_t>(tw_description.info.input_count)};
}

bool has_slots(const TwValue& input) {
  return std::strcmp(input.dim_names[0], tw::families::kSlotCount) == 0;
}

}  // namespace

tw_mymodel_session::~tw_mymodel_session() {
  tw_mymodel_destroy_context(context);
  tw_arena_release(&state_);
}

bool tw_mymodel_session::make_room(int64_t length) {
  while (static_cast<int64_t>(pages_.size()) * tw::kCachePage < length && !pages_.has_failed())
    pages_.push_back(static_cast<int64_t>(pages_.size()) + 1);
  if (pages_.has_failed() || !inputs_.resize(declared_inputs().size())) return false;
  for (size_t index = tw::families::Features; index < inputs_.size(); ++index) {
    const TwValue& declared = declared_inputs()[index];
    TwArray& input = inputs_[index] = {nullptr, declared.type, declared.rank};
    std::copy_n(declared.dims, declared.rank, input.dims);
    input.dims[0] = index == tw::families::Features ? tables.feature_size
                    : has_slots(declared)           ? 2
                                                    : static_cast<int64_t>(pages_.size()) + 1;
    input.data = tw_arena_reserve(&state_, static_cast<int64_t>(index), tw_bytes_of(&input));
    if (input.data == nullptr) return false;
    if (has_slots(declared) && text.size() == 0)
      std::memset(input.data, 0, static_cast<size_t>(tw_bytes_of(&input)));
  }
  return true;
}

TwStatus tw_mymodel_session::step(std::span<const int64_t> tokens, bool is_scored, TwError* error) {
  for (tw::library::GrowingList<int64_t>& input : call_.inputs) input.clear();
  call_.start_run(std::ssize(tokens), pages_.all(), 1, tables.adapter);
  for (const int64_t& token : tokens) {
    call_.add_row({.token = token,
                   .position = static_cast<int64_t>(text.size()),
                   .is_scored = is_scored && &token == &tokens.back()});
    text.push_back(token);
  }
  const auto has_failed = [&] {
    return text.has_failed() ||
           std::ranges::any_of(call_.inputs, &tw::library::GrowingList<int64_t>::has_failed);
  };
  if (!has_failed()) call_.finish(tables.attention_tile);
  if (has_failed()) return tw::library::out_of_memory(error);
  for (size_t index = 0; index < call_.inputs.size(); ++index)
    inputs_[index] = {call_.inputs[index].data(),
                      TW_INT64,
                      1,
                      {static_cast<int64_t>(call_.inputs[index].size())}};
  return tw_mymodel_run(context, inputs_.data(), outputs_.data(), error);
}

TwStatus tw_mymodel_session::feed(std::span<const int64_t> tokens, TwError* error) {
  const auto length = static_cast<int64_t>(text.size() + tokens.size());
  if (tokens.empty())
    return (Message(error) << "there are no tokens to feed").with(TW_INVALID_ARGUMENT);
  if (length > tables.context)
    return (Message(error) << "the text has " << length << " tokens, but the context holds "
                           << tables.context)
        .with(TW_INVALID_ARGUMENT);
  for (const int64_t token : tokens) {
    if (token < 0 || token >= tables.vocabulary)
      return (Message(error) << "there is no token " << token << ": the vocabulary has "
                             << tables.vocabulary)
          .with(TW_INVALID_ARGUMENT);
  }
  TwStatus status = make_room(length) ? TW_OK : tw::library::out_of_memory(error);
  while (status == TW_OK && !tokens.empty()) {
    const size_t rows = std::min(tokens.size(), kRowsPerStep);
    status = step(tokens.first(rows), rows == tokens.size(), error);
    tokens = tokens.subspan(rows);
  }
  if (status != TW_OK) {
    text.clear();
    pages_.clear();
    inputs_.clear();
  }
  return status;
}

void tw_mymodel_session::shorten(size_t length) {
  if (length < text.size())
    text.resize(std::ranges::any_of(declared_inputs(), has_slots) ? 0 : length);
}

TwStatus tw_mymodel_create_session(tw_mymodel* model, tw_mymodel_session** session,
                                   TwError* error) {
  if (session != nullptr) *session = nullptr;
  if (model == nullptr || session == nullptr)
    return (Message(error) << "a session needs a model and a place").with(TW_INVALID_ARGUMENT);
  void* memory = std::malloc(sizeof(tw_mymodel_session));
  if (memory == nullptr) return tw::library::out_of_memory(error);
  auto* made = new (memory) tw_mymodel_session(model);
  const TwStatus status = tw_mymodel_create_context(model, &made->context, error);
  if (status == TW_OK) {
    *session = made;
  } else {
    tw_mymodel_destroy_session(made);
  }
  return status;
}

void tw_mymodel_destroy_session(tw_mymodel_session* session) {
  if (session != nullptr) session->~tw_mymodel_session();
  std::free(session);
}

TwStatus tw_mymodel_feed(tw_mymodel_session* session, const int64_t* tokens, int64_t count,
                         const float** logits, TwError* error) {
  if (session == nullptr || tokens == nullptr || count < 0)
    return (Message(error) << "feeding needs a session and tokens").with(TW_INVALID_ARGUMENT);
  const TwStatus status = session->feed({tokens, static_cast<size_t>(count)}, error);
  if (logits != nullptr) *logits = status == TW_OK ? session->logits().data() : nullptr;
  return status;
}

void tw_mymodel_clear(tw_mymodel_session* session) {
  if (session != nullptr) session->shorten(0);
}
