#include "llm/text/grammar/schema.h"
#include "refusals.h"
#include "walks.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return tw::testing::accept_refusals(data, size, [](std::string_view text) {
    tw::llm::Grammar grammar;
    grammar.rules[0] = tw::llm::add_schema(grammar, tw::llm::parse_json(text, "the schema"));
    const std::optional<std::string> found = tw::testing::walk_through(grammar, text.size());
    tw::ensure(!found || tw::llm::Json::accept(*found), "a schema's grammar gives JSON");
  });
}
