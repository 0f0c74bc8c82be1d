#pragma once

#include "import/families/decoder_call.h"
#include "llm/library/encoding.h"
#include "runtime/arena.h"

/// Calls the decoder for one text, whose pages count from 1 and whose slot is 1.
struct tw_mymodel_session {
  explicit tw_mymodel_session(tw_mymodel* owner)
      : model(owner), tables(tw::library::tables_of(owner)) {}
  tw_mymodel_session(const tw_mymodel_session&) = delete;
  tw_mymodel_session& operator=(const tw_mymodel_session&) = delete;
  ~tw_mymodel_session();

  /// After a failure of memory the text is empty.
  TwStatus feed(std::span<const int64_t> tokens, TwError* error);
  /// Keeps the first `length` tokens, or none if the model cannot go back.
  void shorten(size_t length);
  std::span<float> logits() const {
    return {static_cast<float*>(outputs_[tw::families::Logits].data),
            static_cast<size_t>(tables.vocabulary)};
  }

  tw_mymodel* model;
  const tw::library::LanguageTables& tables;
  tw_mymodel_context* context = nullptr;
  tw::library::GrowingList<int64_t> text;
  tw::library::GrowingList<char> reply;

 private:
  bool make_room(int64_t length);
  TwStatus step(std::span<const int64_t> tokens, bool is_scored, TwError* error);

  tw::families::DecoderCall<tw::library::GrowingList<int64_t>> call_;
  tw::library::GrowingList<int64_t> pages_;
  tw::library::GrowingList<TwArray> inputs_;
  std::array<TwArray, 2> outputs_{};
  /// A region for each input from the features on.
  TwArena state_{};
};
