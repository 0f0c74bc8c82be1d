#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "bindings.h"
#include "interruptible.h"
#include "llm/language_model.h"
#include "values.h"

namespace tw::python {
namespace {

using llm::LanguageModel;

using Unlocked = nb::call_guard<Interruptible>;

void load_language_model(LanguageModel* self, nb::handle path, const std::string& target,
                         std::optional<int64_t> threads, std::optional<int64_t> context,
                         const llm::LanguageSettings& settings) {
  const std::string name = to_path(path);
  const Interruptible unlocked;
  new (self)
      LanguageModel(name, {.target = target, .threads = threads, .context = context}, settings);
}

void make_settings(llm::LanguageSettings* self, std::optional<std::string> chat_template,
                   nb::handle draft, std::optional<int64_t> cache_bytes,
                   std::optional<std::string> quantize, std::string cache_type,
                   nb::handle projector, const std::map<std::string, nb::object>& lora,
                   int64_t image_tokens) {
  const auto path_or_none = [](nb::handle path) {
    return path.is_none() ? std::nullopt : std::optional(to_path(path));
  };
  llm::LanguageSettings settings{path_or_none(draft),
                                 cache_bytes,
                                 {std::move(quantize),
                                  std::move(cache_type),
                                  path_or_none(projector),
                                  {},
                                  std::move(chat_template)},
                                 {},
                                 image_tokens};
  for (const auto& [name, path] : lora) settings.lora[name] = to_path(path);
  new (self) llm::LanguageSettings(std::move(settings));
}

/// The first three are in JSON.
void make_chat(llm::Chat* self, const std::string& messages, const std::string& tools,
               const std::string& variables, const std::string& tool_choice,
               const std::vector<nb::bytes>& pictures) {
  new (self) llm::Chat{llm::parse_json(messages, "the list of messages"),
                       llm::parse_json(tools, "the list of tools"),
                       llm::parse_json(variables, "a variable"), tool_choice};
  for (const nb::bytes& file : pictures) self->pictures.emplace_back(file.c_str(), file.size());
}

void bind_generation_options(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<llm::GenerationOptions>(module, "GenerationOptions")
      .def(nb::init<>())
      .def_rw("max_tokens", &llm::GenerationOptions::max_tokens)
      .def_rw("sampling", &llm::GenerationOptions::sampling)
      .def_rw("format", &llm::GenerationOptions::format)
      .def_rw("stop", &llm::GenerationOptions::stop)
      .def_rw("logprobs", &llm::GenerationOptions::logprobs, "count"_a.none())
      .def_rw("speculate", &llm::GenerationOptions::speculates)
      .def_rw("lora", &llm::GenerationOptions::lora);
  nb::class_<llm::Sampling>(module, "Sampling")
      .def_rw("temperature", &llm::Sampling::temperature)
      .def_rw("top_k", &llm::Sampling::top_k)
      .def_rw("top_p", &llm::Sampling::top_p)
      .def_rw("min_p", &llm::Sampling::min_p)
      .def_rw("seed", &llm::Sampling::seed, "seed"_a.none())
      .def_rw("repetition_penalty", &llm::Sampling::repetition_penalty)
      .def_rw("presence_penalty", &llm::Sampling::presence_penalty)
      .def_rw("frequency_penalty", &llm::Sampling::frequency_penalty)
      .def_rw("logit_bias", &llm::Sampling::logit_bias);
  nb::class_<llm::AnswerFormat>(module, "AnswerFormat")
      .def_rw("json", &llm::AnswerFormat::json)
      .def_prop_rw(
          "schema",
          [](const llm::AnswerFormat& format) { return format.schema.value_or(nullptr).dump(); },
          [](llm::AnswerFormat& format, const std::string& text) {
            format.schema = llm::parse_json(text, "the schema");
          })
      .def_rw("grammar", &llm::AnswerFormat::grammar)
      .def_rw("regex", &llm::AnswerFormat::regex);
  nb::class_<llm::Chat>(module, "Chat").def("__init__", make_chat);
}

void bind_replies(nb::module_& module) {
  nb::class_<llm::TokenChance>(module, "TokenChance")
      .def_ro("token", &llm::TokenChance::token)
      .def_ro("logprob", &llm::TokenChance::logprob);
  nb::class_<llm::ScoredToken, llm::TokenChance>(module, "ScoredToken")
      .def_ro("likeliest", &llm::ScoredToken::likeliest);
  nb::class_<llm::Reply>(module, "Reply")
      .def_ro("text", &llm::Reply::text)
      .def_ro("answer", &llm::Reply::answer)
      .def_ro("thoughts", &llm::Reply::thoughts)
      .def_ro("scores", &llm::Reply::scores)
      .def("calls",
           [](const llm::Reply& reply) { return llm::Json(map(reply.calls, llm::to_json)).dump(); })
      .def("finish", [](const llm::Reply& reply) { return finish_name(reply.finish); })
      .def("usage", [](const llm::Reply& reply) {
        const auto [prompt, completion, cached] = reply.usage;
        return nb::make_tuple(prompt, completion, cached);
      });
  nb::class_<llm::Generation>(module, "Generation")
      .def(
          "next", [](llm::Generation& generation) { return generation.next().text; }, Unlocked())
      .def(
          "finish", [](llm::Generation& generation) { generation.rest(); }, Unlocked())
      .def("stop", &llm::Generation::stop, Unlocked())
      .def("is_finished", &llm::Generation::is_finished)
      .def("reply", &llm::Generation::reply);
}

}  // namespace

// python/tilewright/_language.py gives these their keywords, defaults and documentation.
void bind_language_models(nb::module_& module) {
  using namespace nb::literals;
  bind_generation_options(module);
  bind_replies(module);

  nb::class_<llm::Session>(module, "Session")
      .def("tokens", &llm::Session::tokens)
      .def("feed", [](llm::Session& session, const llm::Tokens& tokens) {
        return to_numpy(interruptibly([&] { return session.feed(tokens); }));
      });

  nb::class_<llm::LanguageSettings>(module, "LanguageSettings")
      .def("__init__", make_settings, "chat_template"_a.none(), "draft"_a.none(),
           "cache_bytes"_a.none(), "quantize"_a.none(), "cache_type"_a, "projector"_a.none(),
           "lora"_a, "image_tokens"_a);

  nb::class_<LanguageModel>(module, "LanguageModel")
      .def("__init__", load_language_model, "path"_a, "target"_a, "threads"_a.none(),
           "context"_a.none(), "settings"_a)
      .def("compiled", &LanguageModel::compiled)
      .def("context", &LanguageModel::context)
      .def(
          "tokenize",
          [](const LanguageModel& model, const std::string& text, std::optional<bool> add_bos,
             bool special) { return model.tokenizer().encode({text, special}, add_bos); },
          "text"_a, "add_bos"_a.none(), "special"_a, Unlocked())
      .def("detokenize", [](const LanguageModel& model,
                            const llm::Tokens& tokens) { return model.tokenizer().decode(tokens); })
      .def("session", &LanguageModel::session, "lora"_a.none())
      .def(
          "generate",
          [](const LanguageModel& model, const std::string& prompt,
             const llm::GenerationOptions& options) {
            return model.generate(model.encode(prompt), options);
          },
          Unlocked())
      .def("chat", &LanguageModel::chat, Unlocked())
      .def("render", &LanguageModel::render, Unlocked())
      .def("reads", &LanguageModel::reads)
      .def("embed", [](const LanguageModel& model, const std::string& text) {
        return to_numpy(interruptibly([&] { return model.embed(text); }));
      });
}

}  // namespace tw::python
