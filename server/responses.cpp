#include "responses.h"

#include <openssl/evp.h>

#include <utility>

namespace tw::server {
namespace {

std::string to_base64(const Tensor& tensor) {
  std::string text((tensor.byte_size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(tensor.data()),
                  static_cast<int>(tensor.byte_size()));
  return text;
}

}  // namespace

ChoiceWriter::ChoiceWriter(const llm::Tokenizer& tokenizer, int64_t index,
                           const WritingRequest& request, llm::Tokens echo)
    : tokenizer_(&tokenizer),
      index_(index),
      has_logprobs_(request.options.logprobs),
      echo_(std::move(echo)) {}

Json ChoiceWriter::choice(const char* key, Json content, Json logprobs,
                          const llm::Reply& piece) const {
  const std::string_view reason = finish_name(piece.finish);
  return {{"index", index_},
          {key, std::move(content)},
          {"logprobs", has_logprobs_ ? std::move(logprobs) : Json()},
          {"finish_reason", reason.empty() ? Json() : Json(reason)}};
}

Json ChoiceWriter::calls_of(const llm::Reply& piece, bool are_numbered) {
  return map(piece.calls, [&](const llm::ToolCall& call) {
    Json json = to_json(call);
    json["function"]["arguments"] = llm::dump_json(call.arguments);
    if (are_numbered) json["index"] = calls_++;
    return json;
  });
}

std::string_view ChoiceWriter::spelling(llm::Token token) const {
  return tokenizer_->bytes(token).empty() ? tokenizer_->name(token) : tokenizer_->bytes(token);
}

Json ChoiceWriter::chat_logprobs(const llm::Reply& piece) const {
  const auto describe = [&](const llm::TokenChance& chance) {
    const std::string_view bytes = spelling(chance.token);
    return Json{{"token", bytes},
                {"logprob", chance.logprob},
                {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
  };
  return {{"content", map(piece.scores, [&](const llm::ScoredToken& score) {
             Json json = describe(score);
             json["top_logprobs"] = map(score.likeliest, describe);
             return json;
           })}};
}

Json ChoiceWriter::completion_logprobs(const llm::Reply& piece) {
  Json lists;
  for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"})
    lists[key] = Json::array();
  const auto add = [&](llm::Token token, const Json& logprob, const Json& likeliest) {
    lists["tokens"].push_back(spelling(token));
    lists["token_logprobs"].push_back(logprob);
    lists["top_logprobs"].push_back(likeliest);
    lists["text_offset"].push_back(characters_);
    characters_ +=
        std::ranges::count_if(spelling(token), [](char byte) { return (byte & 0xC0) != 0x80; });
  };
  // Nothing came before the first token to give it a probability.
  if (!has_begun_ && !echo_.empty()) add(echo_[0], nullptr, nullptr);
  for (const llm::ScoredToken& score : piece.scores) {
    Json likeliest = Json::object();
    // Parts of characters are all spelt alike, and the likeliest of them must stay.
    for (const auto& [token, logprob] : score.likeliest) {
      llm::Utf8Stream characters;
      std::string text;
      characters.push(spelling(token), text);
      characters.finish(text);
      likeliest.emplace(text, Json(logprob));
    }
    add(score.token, score.logprob, likeliest);
  }
  return lists;
}

Json ChoiceWriter::message(const llm::Reply& reply) {
  Json content = {
      {"role", "assistant"},
      {"content", reply.answer.empty() && !reply.calls.empty() ? Json() : Json(reply.answer)}};
  if (!reply.thoughts.empty()) content["reasoning_content"] = reply.thoughts;
  if (!reply.calls.empty()) content["tool_calls"] = calls_of(reply, false);
  return choice("message", content, chat_logprobs(reply), reply);
}

Json ChoiceWriter::delta(const llm::Reply& piece) {
  Json content = Json::object();
  if (!std::exchange(has_begun_, true)) content = {{"role", "assistant"}, {"content", ""}};
  if (!piece.answer.empty()) content["content"] = piece.answer;
  if (!piece.thoughts.empty()) content["reasoning_content"] = piece.thoughts;
  if (!piece.calls.empty()) content["tool_calls"] = calls_of(piece, true);
  return choice("delta", content, chat_logprobs(piece), piece);
}

Json ChoiceWriter::completion(const llm::Reply& piece) {
  const std::string prompt = has_begun_ ? "" : tokenizer_->decode(echo_);
  Json json = choice("text", prompt + piece.text, completion_logprobs(piece), piece);
  has_begun_ = true;
  return json;
}

Json usage_json(const llm::TokenUsage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.completion_tokens},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}}};
}

Json embedding_json(const Tensor& vector, size_t index, bool in_base64) {
  const auto* values = reinterpret_cast<const float*>(vector.data());
  return {{"object", "embedding"},
          {"index", index},
          {"embedding", in_base64 ? Json(to_base64(vector))
                                  : Json(std::vector(values, values + vector.size()))}};
}

Json error_json(int status, std::string_view message, std::string_view code) {
  return {{"error",
           {{"message", message},
            {"type", status < 500 ? "invalid_request_error" : "server_error"},
            {"param", nullptr},
            {"code", code.empty() ? Json() : Json(code)}}}};
}

}  // namespace tw::server
