#include "refusals.h"
#include "walks.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  tw::testing::accept_refusals(data, size, [](std::string_view text) {
    tw::testing::walk_through({{tw::llm::parse_regex(text)}}, text.size());
  });
  return tw::testing::accept_refusals(data, size, [](std::string_view text) {
    tw::llm::Grammar grammar;
    grammar.rules[0] = tw::llm::add_gbnf(grammar, text);
    tw::testing::walk_through(grammar, text.size());
  });
}
