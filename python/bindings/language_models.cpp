#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "bindings.h"
#include "interruptible.h"
#include "llm/language_model.h"

namespace tw::python {
namespace {

using llm::LanguageModel;

using Unlocked = nb::call_guard<Interruptible>;

template <class Work>
nb::object array_from(const Work& work) {
  Tensor result;
  {
    const Interruptible unlocked;
    result = work();
  }
  return to_numpy(std::move(result));
}

void load_language_model(LanguageModel* self, const nb::bytes& path, const std::string& target,
                         std::optional<int64_t> threads, std::optional<int64_t> context) {
  const std::string name(path.c_str(), path.size());
  const Interruptible unlocked;
  new (self) LanguageModel(name, {target, threads, context});
}

}  // namespace

// python/tilewright/_language.py gives these their keywords, defaults and documentation.
void bind_language_models(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<llm::GenerationOptions>(module, "GenerationOptions")
      .def("__init__", [](llm::GenerationOptions* self, int64_t max_tokens, double temperature,
                          int64_t top_k, double top_p, double min_p, uint64_t seed, bool json) {
        new (self)
            llm::GenerationOptions{max_tokens, {temperature, top_k, top_p, min_p, seed}, json};
      });

  nb::class_<llm::Generation>(module, "Generation").def("next", &llm::Generation::next, Unlocked());

  nb::class_<llm::Session>(module, "Session")
      .def("tokens", &llm::Session::tokens)
      .def("feed", [](llm::Session& session, const llm::Tokens& tokens) {
        return array_from([&] { return session.feed(tokens); });
      });

  nb::class_<LanguageModel>(module, "LanguageModel")
      .def("__init__", load_language_model, "path"_a, "target"_a, "threads"_a.none(),
           "context"_a.none())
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
        return array_from([&] { return model.embed(text); });
      });
}

}  // namespace tw::python
