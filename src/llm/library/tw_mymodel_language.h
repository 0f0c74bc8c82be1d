/* An export's header has what follows the next blank line, in place of its contexts and runs. */
#pragma once
#include "runtime/library/tw_mymodel.h"
#ifdef __cplusplus
extern "C" {
#endif

#ifndef TW_LANGUAGE_TYPES
#define TW_LANGUAGE_TYPES

/* Flags for tokenising. */
enum {
  /* The name of a control token is plain text. Use it for what users have typed. */
  TW_PLAIN_TEXT = 1,
  /* Adds no BOS or EOS token, whatever the model says. */
  TW_BARE_TOKENS = 2
};

/* Start it as all zeros, which takes the likeliest token 512 times at most. */
typedef struct TwSampling {
  int64_t max_tokens;
  double temperature;
  /* The filters apply in this order, and before the temperature. Zero turns each off. */
  int64_t top_k;
  double top_p;
  double min_p;
  /* Above 1, tokens that are in the text get less likely. */
  double repetition_penalty;
  uint64_t seed;
} TwSampling;

/* Gets the next whole characters, which end in a zero byte. Returning anything but 0 stops the
 * text. */
typedef int (*TwTextCallback)(void* user, const char* text, int64_t bytes);

typedef struct TwReply {
  /* It lasts until the session's next call. */
  const char* text;
  int64_t bytes;
  int64_t prompt_tokens;
  int64_t completion_tokens;
  /* Whether max_tokens or the context ended it. */
  int64_t is_cut_off;
} TwReply;

/* What the model's chat template writes around messages. A chat's prompt is `start`, a question and
   `reply`; and then for each further question the answer, `next`, that question and `reply`. */
typedef struct TwChatFormat {
  const char* start;
  const char* reply;
  const char* next;
} TwChatFormat;

typedef struct TwLanguageInfo {
  /* The most tokens in a text, and the number of logits. */
  int64_t context;
  int64_t vocabulary;
  /* Its texts are NULL if the model has no chat template. */
  TwChatFormat chat;
} TwLanguageInfo;
#endif

/* A text so far, with its key-value cache. It serves one thread at a time. */
typedef struct tw_mymodel_session tw_mymodel_session;

TwLanguageInfo tw_mymodel_language_info(const tw_mymodel* model);

/* Sets *count to the number of tokens in the UTF-8 text, and stores the first `capacity` of them.
 */
TwStatus tw_mymodel_tokenize(const tw_mymodel* model, const char* text, int64_t bytes, int flags,
                             int64_t* tokens, int64_t capacity, int64_t* count, TwError* error);
/* What a token adds to a text, which may be nothing or part of a character. NULL if there is no
   such token. */
const char* tw_mymodel_token_text(const tw_mymodel* model, int64_t token, int64_t* bytes);
int tw_mymodel_ends_text(const tw_mymodel* model, int64_t token);

TwStatus tw_mymodel_create_session(tw_mymodel* model, tw_mymodel_session** session, TwError* error);
void tw_mymodel_destroy_session(tw_mymodel_session* session);

/* Writes the text that follows the prompt. What the session has of its start is not computed again.
   Each of sampling, callback and reply may be NULL. */
TwStatus tw_mymodel_generate(tw_mymodel_session* session, const char* prompt,
                             const TwSampling* sampling, TwTextCallback callback, void* user,
                             TwReply* reply, TwError* error);

/* For a loop of your own: adds tokens to the text, and points to the logits of the one to come
   next. They last until the session's next call. */
TwStatus tw_mymodel_feed(tw_mymodel_session* session, const int64_t* tokens, int64_t count,
                         const float** logits, TwError* error);
void tw_mymodel_clear(tw_mymodel_session* session);

#ifdef __cplusplus
}
#endif
