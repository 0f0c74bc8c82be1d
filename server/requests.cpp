#include "requests.h"

#include <openssl/evp.h>

namespace tw::server {
namespace {

template <class T>
std::optional<T> member_as(const Json& value, bool fits, const std::string& key,
                           std::string_view kind) {
  if (value.is_null()) return std::nullopt;
  if (!fits) fail("'{}' must be {}, but is {:.80}", key, kind, llm::dump_json(value));
  return value.get<T>();
}

/// To pass over these would give another answer than the one that was asked for.
void refuse_unsupported(const JsonFields& body) {
  static const Json harmless = {{"suffix", ""},
                                {"best_of", 1},
                                {"functions", Json::array()},
                                {"audio", nullptr},
                                {"modalities", {"text"}},
                                {"web_search_options", nullptr},
                                {"typical_p", 1},
                                {"mirostat", 0},
                                {"min_tokens", 0},
                                {"ignore_eos", false},
                                {"guided_json", nullptr},
                                {"guided_regex", nullptr},
                                {"guided_grammar", nullptr},
                                {"guided_choice", nullptr},
                                {"structured_outputs", nullptr},
                                {"chat_template", nullptr},
                                {"lora", Json::array()}};
  for (const auto& entry : harmless.items()) {
    const Json& value = body[entry.key()];
    if (!value.is_null() && value != entry.value()) fail("'{}' is not supported", entry.key());
  }
}

llm::Sampling read_sampling(const JsonFields& body) {
  llm::Sampling sampling{
      .temperature = body.number("temperature").value_or(1),
      .top_k = body["top_k"] == -1 ? 0 : body.integer("top_k").value_or(0),
      .top_p = body.number("top_p").value_or(1),
      .min_p = body.number("min_p").value_or(0),
      .seed = body["seed"].is_number_unsigned() ? body["seed"].get<uint64_t>()
                                                : std::optional<uint64_t>(body.integer("seed")),
      .repetition_penalty =
          body.number("repetition_penalty").value_or(body.number("repeat_penalty").value_or(1)),
      .presence_penalty = body.number("presence_penalty").value_or(0),
      .frequency_penalty = body.number("frequency_penalty").value_or(0)};
  // Clients of other servers say so that they want a new one.
  if (body["seed"] == -1) sampling.seed.reset();
  const JsonFields biases = body.object("logit_bias");
  for (const auto& entry : body["logit_bias"].items()) {
    const std::optional<int64_t> token = parse_number<int64_t>(entry.key());
    if (!token)
      fail("the keys of 'logit_bias' must be the numbers of tokens, but one is '{:.80}'",
           entry.key());
    sampling.logit_bias[*token] = biases.number(entry.key()).value_or(0);
  }
  return sampling;
}

llm::AnswerFormat read_format(const JsonFields& body) {
  llm::AnswerFormat format{.grammar = body.text("grammar"), .regex = body.text("regex")};
  const JsonFields wanted = body.object("response_format");
  const std::string type = wanted.text("type").value_or("text");
  if (type == "json_schema") {
    format.schema = wanted.object("json_schema")["schema"];
    if (format.schema->is_null()) fail("'response_format' needs 'json_schema' with a 'schema'");
  } else if (type == "json_object") {
    format.schema = wanted["schema"].is_null() ? Json{{"type", "object"}} : wanted["schema"];
  } else if (type != "text") {
    fail("the type of 'response_format' must be text, json_object or json_schema, but is '{:.80}'",
         type);
  } else if (!body["json_schema"].is_null()) {
    format.schema = body["json_schema"];
  }
  return format;
}

WritingRequest read_writing_request(const JsonFields& body, int64_t usual_tokens) {
  refuse_unsupported(body);
  WritingRequest request{
      .options = {body.integer("max_completion_tokens")
                      .value_or(body.integer("max_tokens").value_or(usual_tokens)),
                  read_sampling(body), read_format(body)},
      .choices = body.integer("n").value_or(1),
      .streams = body.flag("stream").value_or(false),
      .streams_usage = body.object("stream_options").flag("include_usage").value_or(false)};
  if (request.choices < 1) fail("'n' must be 1 or more, but is {}", request.choices);
  if (body["stop"].is_object()) fail("'stop' must be a string or a list of strings");
  for (const Json& stop : body["stop"]) {
    if (!stop.is_string()) fail("'stop' must be a string or a list of strings");
    request.options.stop.push_back(stop);
  }
  return request;
}

std::string file_in_url(const JsonFields& part) {
  constexpr std::string_view kEncoding = ";base64,";
  std::string url = part["image_url"].is_string()
                        ? part.text("image_url").value()
                        : part.object("image_url").text("url").value_or("");
  // Many encoders break their lines.
  std::erase_if(url, [](char letter) { return letter == '\n' || letter == '\r'; });
  const size_t mark = url.find(kEncoding);
  if (!url.starts_with("data:") || mark == std::string::npos)
    fail("a picture must come as a data URL in base64. The server fetches no URL");
  const size_t start = mark + kEncoding.size();
  std::string file(url.size(), '\0');
  const int length = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(file.data()),
                                     reinterpret_cast<const unsigned char*>(&url[start]),
                                     static_cast<int>(url.size() - start));
  if (length < 0) fail("a picture's base64 is damaged");
  // The padding comes out as zeros after the end, which no reader of pictures minds.
  file.resize(length);
  return file;
}

/// A string, unless it has pictures. Their files are added to `pictures`.
Json content_of_parts(const Json& given, std::vector<std::string>& pictures) {
  Json parts = Json::array();
  std::vector<std::string> texts;
  for (const Json& each : given) {
    const JsonFields part(each, "a part of a message");
    const std::optional<std::string> text = part.text("text");
    if (part.text("type") == "image_url") {
      pictures.push_back(file_in_url(part));
      parts.push_back({{"type", "image"}});
    } else if (part.text("type") == "text" && text) {
      parts.push_back({{"type", "text"}, {"text", texts.emplace_back(*text)}});
    } else {
      fail("a part of a message must be of the type 'text' or 'image_url'");
    }
  }
  return texts.size() == parts.size() ? Json(join(texts, "\n")) : parts;
}

/// Templates are written for transformers, whose messages differ a little from OpenAI's.
Json to_template_form(const Json& given, std::vector<std::string>& pictures) {
  const JsonFields fields(given, "a message");
  Json message = Json::object();
  for (const auto& entry : given.items()) {
    if (!entry.value().is_null()) message[entry.key()] = entry.value();
  }
  if (!fields["images"].empty())
    fail("a message's pictures must be parts of its 'content', not 'images'");
  if (fields.text("role") == "developer") message["role"] = "system";
  if (fields["content"].is_array())
    message["content"] = content_of_parts(fields["content"], pictures);
  if (fields.text("role") == "assistant") message.emplace("content", "");
  if (fields["tool_calls"].empty()) {
    message.erase("tool_calls");
    return message;
  }
  if (!fields["tool_calls"].is_array()) fail("'tool_calls' must be a list");
  for (Json& call : message["tool_calls"]) {
    const Json arguments = JsonFields(call, "a call of a tool").object("function")["arguments"];
    if (arguments.is_string())
      call["function"]["arguments"] = llm::parse_json(
          arguments == "" ? "{}" : arguments.get<std::string>(), "a call's 'arguments'");
  }
  return message;
}

}  // namespace

JsonFields::JsonFields(const Json& object, std::string_view name) : object_(object) {
  if (!object.is_object() && !object.is_null())
    fail("{} must be an object, not {}", name, object.type_name());
}

const Json& JsonFields::operator[](const std::string& key) const {
  static const Json absent;
  const auto found = object_.find(key);
  return found == object_.end() ? absent : *found;
}

std::optional<bool> JsonFields::flag(const std::string& key) const {
  return member_as<bool>((*this)[key], (*this)[key].is_boolean(), key, "true or false");
}

std::optional<int64_t> JsonFields::integer(const std::string& key) const {
  const Json& value = (*this)[key];
  const bool fits =
      value.is_number() && std::abs(value.get<double>()) < 0x1p63 && value == value.get<int64_t>();
  return member_as<int64_t>(value, fits, key, "a whole number");
}

std::optional<double> JsonFields::number(const std::string& key) const {
  return member_as<double>((*this)[key], (*this)[key].is_number(), key, "a number");
}

std::optional<std::string> JsonFields::text(const std::string& key) const {
  return member_as<std::string>((*this)[key], (*this)[key].is_string(), key, "a string");
}

JsonFields JsonFields::object(const std::string& key) const {
  return {(*this)[key], fmt::format("'{}'", key)};
}

WritingRequest read_chat_request(const JsonFields& body) {
  WritingRequest request = read_writing_request(body, INT64_MAX);
  const int64_t alternatives = body.integer("top_logprobs").value_or(0);
  if (body.flag("logprobs") == true) {
    request.options.logprobs = alternatives;
  } else if (alternatives != 0) {
    fail("'top_logprobs' needs 'logprobs' to be true");
  }
  return request;
}

WritingRequest read_completion_request(const JsonFields& body) {
  constexpr int64_t kOpenAisDefault = 16;
  WritingRequest request = read_writing_request(body, kOpenAisDefault);
  request.options.logprobs = body.integer("logprobs");
  request.echoes = body.flag("echo").value_or(false);
  request.options.scores_prompt = request.echoes && request.options.logprobs;
  return request;
}

llm::Chat read_chat(const JsonFields& body) {
  if (!body["messages"].is_array()) fail("'messages' must be a list");
  llm::Chat chat{.allows_several_calls = body.flag("parallel_tool_calls").value_or(true)};
  for (const Json& message : body["messages"])
    chat.messages.push_back(to_template_form(message, chat.pictures));
  if (!body["tools"].empty()) chat.tools = body["tools"];
  if (body["tool_choice"].is_object()) {
    const auto name = body.object("tool_choice").object("function").text("name");
    if (!name) fail("'tool_choice' must be auto, none, required, or a function with a name");
    chat.tool_choice = *name;
  } else {
    chat.tool_choice = body.text("tool_choice").value_or("auto");
  }
  if (!body["chat_template_kwargs"].is_null()) chat.variables = body["chat_template_kwargs"];
  if (!chat.variables.is_object()) fail("'chat_template_kwargs' must be an object");
  for (const char* name : {"reasoning_effort", "continue_final_message", "add_generation_prompt"}) {
    if (!body[name].is_null()) chat.variables[name] = body[name];
  }
  if (body["reasoning_effort"] == "none") chat.variables.emplace("enable_thinking", false);
  return chat;
}

std::vector<llm::Tokens> read_texts(const JsonFields& body, const std::string& key, size_t most,
                                    const llm::LanguageModel& model) {
  const auto read_one = [&](const Json& text) {
    if (text.is_string()) return model.encode(text);
    if (!text.is_array() || !std::ranges::all_of(text, &Json::is_number_integer))
      fail("'{}' must be a string, a list of tokens, or a list of either", key);
    return text.get<llm::Tokens>();
  };
  const Json& given = body[key];
  if (!given.is_array() || given.empty() || given[0].is_number()) return {read_one(given)};
  if (given.size() > most) fail("'{}' has {} texts, and the limit is {}", key, given.size(), most);
  return map(given, read_one);
}

}  // namespace tw::server
