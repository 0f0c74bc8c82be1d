#include "endpoints.h"

#include <deque>
#include <random>

namespace tw::server {
namespace {

constexpr size_t kMaxEmbeddings = 2048;
/// One request's embeddings leave the other rows of a step to other clients.
constexpr size_t kEmbeddingsAtOnce = 16;
/// No standard has one for a client that has gone, but this is the usual one in logs.
constexpr int kClientGone = 499;

llm::Deadline now() { return llm::Deadline::clock::now(); }

std::string new_id(std::string_view prefix) {
  std::random_device device;
  return fmt::format("{}-{:08x}{:08x}{:08x}", prefix, device(), device(), device());
}

[[noreturn]] void lose_client(Metrics& metrics) {
  metrics.count_hang_up();
  throw HttpError(kClientGone, "the client has closed the connection");
}

void require_client(Metrics& metrics) {
  if (has_client_gone()) lose_client(metrics);
}

}  // namespace

/// The choices of one response.
class Endpoints::Replies : public std::enable_shared_from_this<Replies> {
 public:
  Replies(Endpoints& owner, const Exchange& exchange, WritingRequest request, int64_t prompts,
          bool is_chat)
      : owner_(owner), request_(std::move(request)), is_chat_(is_chat), places_{exchange.place} {
    if (request_.choices > owner.options_.queue / prompts)
      fail("the request asks for more replies than the queue holds, which is {}",
           owner.options_.queue);
    if (const int64_t more = prompts * request_.choices - 1; more > 0)
      places_.push_back(owner.queue.take(more));
    request_.options.speculates = owner.options_.speculates;
    request_.options.lora = owner.adapter_for(exchange.body);
  }
  ~Replies() { owner_.metrics.count_tokens(usage()); }

  /// Adds the choices for one prompt. Each has the seed after that of the one before.
  void start(const std::function<llm::Generation(const llm::GenerationOptions&)>& generate,
             const llm::Tokens& prompt = {}) {
    llm::GenerationOptions options = request_.options;
    for (int64_t choice = 0; choice < request_.choices; ++choice) {
      writers_.emplace_back(owner_.model_.tokenizer(), std::ssize(writers_), request_,
                            request_.echoes ? prompt : llm::Tokens());
      generations_.push_back(generate(options));
      if (options.sampling.seed) ++*options.sampling.seed;
    }
  }

  void respond(httplib::Response& response) {
    if (request_.streams) {
      response.set_header("Cache-Control", "no-cache");
      response.set_chunked_content_provider(
          "text/event-stream", [self = shared_from_this()](size_t, httplib::DataSink& sink) {
            self->stream(sink);
            return true;
          });
      return;
    }
    run([](size_t, const llm::Reply&) {});
    Json choices = Json::array();
    for (size_t at = 0; at < writers_.size(); ++at) {
      const llm::Reply& reply = generations_[at].reply();
      choices.push_back(is_chat_ ? writers_[at].message(reply) : writers_[at].completion(reply));
    }
    Json whole = envelope(std::move(choices));
    whole["usage"] = usage_json(usage());
    send_json(response, whole);
  }

 private:
  void run(const std::function<void(size_t choice, const llm::Reply& piece)>& pass_on) {
    bool has_begun = false;
    while (!std::ranges::all_of(generations_, &llm::Generation::is_finished)) {
      for (size_t at = 0; at < generations_.size(); ++at) {
        if (generations_[at].is_finished()) continue;
        require_client(owner_.metrics);
        const llm::Reply piece = generations_[at].next(now());
        if (!piece.has_news()) continue;
        if (!std::exchange(has_begun, true))
          owner_.metrics.time_first_token(std::chrono::duration<double>(now() - start_).count());
        pass_on(at, piece);
      }
    }
  }

  void stream(httplib::DataSink& sink) {
    const auto send_event = [&](const std::string& data) {
      const std::string event = fmt::format("data: {}\n\n", data);
      return sink.write(event.data(), event.size());
    };
    try {
      run([&](size_t at, const llm::Reply& piece) {
        const Json choice = is_chat_ ? writers_[at].delta(piece) : writers_[at].completion(piece);
        if (!send_event(llm::dump_json(envelope(Json::array({choice})))))
          lose_client(owner_.metrics);
      });
      Json last = envelope(Json::array());
      last["usage"] = usage_json(usage());
      if (request_.streams_usage) send_event(llm::dump_json(last));
      send_event("[DONE]");
    } catch (const std::exception&) {
      send_event(llm::dump_json(describe_failure().second));
    }
    sink.done();
  }

  Json envelope(Json choices) const {
    const char* kind = !is_chat_          ? "text_completion"
                       : request_.streams ? "chat.completion.chunk"
                                          : "chat.completion";
    return {{"id", id_},
            {"object", kind},
            {"created", created_},
            {"model", request_.options.lora.value_or(owner_.name_)},
            {"choices", std::move(choices)}};
  }

  /// A prompt counts once, however many choices it has.
  llm::TokenUsage usage() const {
    llm::TokenUsage sum;
    for (int64_t at = 0; at < std::ssize(generations_); ++at) {
      const llm::TokenUsage& own = generations_[at].reply().usage;
      sum.completion_tokens += own.completion_tokens;
      if (at % request_.choices != 0) continue;
      sum.prompt_tokens += own.prompt_tokens;
      sum.cached_tokens += own.cached_tokens;
    }
    return sum;
  }

  Endpoints& owner_;
  WritingRequest request_;
  bool is_chat_;
  std::vector<Queue::Places> places_;
  std::string id_ = new_id(is_chat_ ? "chatcmpl" : "cmpl");
  int64_t created_ = std::time(nullptr);
  llm::Deadline start_ = now();
  std::vector<llm::Generation> generations_;
  std::vector<ChoiceWriter> writers_;
};

Endpoints::Endpoints(const llm::LanguageModel& model, const ServerOptions& options)
    : queue(options.queue),
      model_(model),
      options_(options),
      name_(model.compiled().source->name()),
      started_(std::time(nullptr)) {
  if (contains(model.adapter_names(), name_))
    fail("an adapter cannot have the model's name, '{}'", name_);
}

void Endpoints::chat(const Exchange& exchange) {
  const llm::Chat chat = model_.with_calls_shown(read_chat(exchange.body));
  const auto replies =
      std::make_shared<Replies>(*this, exchange, read_chat_request(exchange.body), 1, true);
  replies->start([&](const llm::GenerationOptions& options) { return model_.chat(chat, options); });
  replies->respond(exchange.response);
}

void Endpoints::complete(const Exchange& exchange) {
  const std::vector<llm::Tokens> prompts =
      read_texts(exchange.body, "prompt", options_.queue, model_);
  const auto replies = std::make_shared<Replies>(
      *this, exchange, read_completion_request(exchange.body), std::ssize(prompts), false);
  for (const llm::Tokens& prompt : prompts) {
    llm::check_tokens(prompt, model_.tokenizer().size());
    replies->start(
        [&](const llm::GenerationOptions& options) { return model_.generate(prompt, options); },
        prompt);
  }
  replies->respond(exchange.response);
}

void Endpoints::embed(const Exchange& exchange) {
  const std::string encoding = exchange.body.text("encoding_format").value_or("float");
  if (encoding != "float" && encoding != "base64")
    fail("'encoding_format' must be float or base64");
  const int64_t width = model_.scheduler().settings().width;
  if (exchange.body.integer("dimensions").value_or(width) != width)
    fail("'dimensions' must be {} for this model", width);
  const std::vector<llm::Tokens> texts = read_texts(exchange.body, "input", kMaxEmbeddings, model_);
  const std::optional<std::string> adapter = adapter_for(exchange.body);
  llm::TokenUsage usage;
  for (const llm::Tokens& text : texts) {
    model_.scheduler().check_text(text);
    usage.prompt_tokens += std::ssize(text);
  }
  Json data = Json::array();
  for (std::deque<llm::Ticket<llm::Embedding>> running; data.size() < texts.size();
       running.pop_front()) {
    while (running.size() < std::min(kEmbeddingsAtOnce, texts.size() - data.size()))
      running.push_back(model_.start_embedding(texts[data.size() + running.size()], adapter));
    do require_client(metrics);
    while (!running.front().wait(now()));
    data.push_back(embedding_json(running.front()->vector(), data.size(), encoding == "base64"));
  }
  metrics.count_tokens(usage);
  send_json(
      exchange.response,
      {{"object", "list"},
       {"data", std::move(data)},
       {"model", adapter.value_or(name_)},
       {"usage", {{"prompt_tokens", usage.prompt_tokens}, {"total_tokens", usage.prompt_tokens}}}});
}

std::optional<std::string> Endpoints::adapter_for(const JsonFields& body) const {
  if (model_names().size() == 1) return std::nullopt;
  // A name that is mistyped must not get the answer of another model.
  const std::string name = body.text("model").value_or(name_);
  require_model(name);
  return name == name_ ? std::nullopt : std::optional(name);
}

void Endpoints::require_model(const std::string& name) const {
  if (!contains(model_names(), name))
    throw HttpError(
        404, fmt::format("there is no model '{:.80}' (these are: {})", name, join(model_names())));
}

std::vector<std::string> Endpoints::model_names() const {
  return concat({name_}, filter(model_.adapter_names(), [](const std::string& name) {
                  return name != llm::kUsualAdapter;
                }));
}

Json Endpoints::describe_model(const std::string& name) const {
  require_model(name);
  return {{"id", name},
          {"object", "model"},
          {"created", started_},
          {"owned_by", "tilewright"},
          {"max_model_len", model_.context()}};
}

void send_json(httplib::Response& response, const Json& json) {
  response.set_content(llm::dump_json(json), "application/json");
}

std::pair<int, Json> describe_failure() {
  const auto with = [](int status, std::string_view message, std::string_view code = "") {
    return std::pair(status, error_json(status, message, code));
  };
  try {
    throw;
  } catch (const HttpError& error) {
    return with(error.status, error.what());
  } catch (const llm::ContextFull& error) {
    return with(400, error.what(), "context_length_exceeded");
  } catch (const Error& error) {
    return with(400, error.what());
  } catch (const std::bad_alloc&) {
    return with(503, "the server is out of memory");
  } catch (const std::exception& error) {
    fmt::print(stderr, "tilewright: a request failed: {}\n", error.what());
    return with(500, error.what());
  }
}

}  // namespace tw::server
