#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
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
                         std::optional<int64_t> threads, std::optional<int64_t> context) {
  const std::string name = to_path(path);
  const Interruptible unlocked;
  new (self) LanguageModel(name, {.target = target, .threads = threads, .context = context});
}

}  // namespace

// python/tilewright/_language.py gives these their keywords, defaults and documentation.
void bind_language_models(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<llm::GenerationOptions>(module, "GenerationOptions")
      .def(nb::init<>())
      .def_rw("max_tokens", &llm::GenerationOptions::max_tokens)
      .def_rw("sampling", &llm::GenerationOptions::sampling)
      .def_rw("json", &llm::GenerationOptions::json);
  nb::class_<llm::Sampling>(module, "Sampling")
      .def_rw("temperature", &llm::Sampling::temperature)
      .def_rw("top_k", &llm::Sampling::top_k)
      .def_rw("top_p", &llm::Sampling::top_p)
      .def_rw("min_p", &llm::Sampling::min_p)
      .def_rw("seed", &llm::Sampling::seed);

  nb::class_<llm::Generation>(module, "Generation").def("next", &llm::Generation::next, Unlocked());

  nb::class_<llm::Session>(module, "Session")
      .def("tokens", &llm::Session::tokens)
      .def("feed", [](llm::Session& session, const llm::Tokens& tokens) {
        return to_numpy(interruptibly([&] { return session.feed(tokens); }));
      });

  nb::class_<LanguageModel>(module, "LanguageModel")
      .def("__init__", load_language_model, "path"_a, "target"_a, "threads"_a.none(),
           "context"_a.none())
      .def("compiled", &LanguageModel::compiled)
      .def("context", [](const LanguageModel& model) { return model.settings().context; })
      .def(
          "tokenize",
          [](const LanguageModel& model, const std::string& text, std::optional<bool> add_bos,
             bool special) { return model.tokenizer().encode({{text, special}}, add_bos); },
          "text"_a, "add_bos"_a.none(), "special"_a, Unlocked())
      .def("detokenize", [](const LanguageModel& model,
                            const llm::Tokens& tokens) { return model.tokenizer().decode(tokens); })
      .def("session", &LanguageModel::session)
      .def("generate", &LanguageModel::generate, Unlocked())
      .def(
          "chat",
          [](const LanguageModel& model,
             const std::vector<std::pair<std::string, std::string>>& messages,
             const llm::GenerationOptions& options) {
            const auto convert = [](const auto& pair) {
              return llm::ChatMessage{pair.first, pair.second};
            };
            return model.chat(map(messages, convert), options);
          },
          Unlocked())
      .def("embed", [](const LanguageModel& model, const std::string& text) {
        return to_numpy(interruptibly([&] { return model.embed(text); }));
      });
}

}  // namespace tw::python
