#include "llm/export/pattern_steps.h"

#include <map>

#include "llm/text/utf8.h"
#include "llm/text/word_splitter.h"
#include "support/error.h"
#include "support/text.h"

namespace tw::llm {
namespace {

using library::PatternStep;
using EdgeStore = std::function<library::TablePart<char32_t>(const std::u32string&)>;

class PatternCompiler {
 public:
  PatternCompiler(std::string_view pattern, const EdgeStore& store)
      : rest_(pattern), store_(store) {
    for (char32_t character = 0; character < kCharacterEnd; ++character) {
      if (!is_surrogate(character)) all_characters_ += to_utf8(character);
    }
  }

  std::vector<PatternStep> compile() && {
    alternatives(false);
    add(PatternStep::Matched);
    return std::move(steps_);
  }

 private:
  [[noreturn]] void refuse() const {
    fail("the tokeniser's pattern cannot be exported, because of what it has at '{:.20}'", rest_);
  }
  bool take(std::string_view start) {
    const bool is_there = rest_.starts_with(start);
    if (is_there) rest_.remove_prefix(start.size());
    return is_there;
  }
  int32_t next() const { return static_cast<int32_t>(steps_.size()); }
  int32_t add(PatternStep::Kind kind) {
    // The matcher takes a frame of the stack for each.
    constexpr int32_t kMostSteps = 1000;
    if (next() >= kMostSteps) refuse();
    steps_.push_back({kind});
    return next() - 1;
  }
  /// A step that does nothing, unless it turns out to be needed as a fork.
  int32_t add_open_step() {
    const int32_t step = add(PatternStep::Jump);
    steps_[step].other = next();
    return step;
  }

  void alternatives(bool ignores_case) {
    std::vector<int32_t> exits;
    while (true) {
      const int32_t start = add_open_step();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')')
        take("(") ? group(ignores_case) : characters(ignores_case);
      if (!take("|")) break;
      exits.push_back(add(PatternStep::Jump));
      steps_[start] = {PatternStep::Fork, next()};
    }
    for (const int32_t exit : exits) steps_[exit].other = next();
  }

  void group(bool ignores_case) {
    const int32_t start = add_open_step();
    const bool is_ahead = take("?=");
    const bool looks = is_ahead || take("?!");
    if (!looks && !take("?:")) ignores_case |= take("?i:");
    alternatives(ignores_case);
    take(")");
    if (looks) {
      add(PatternStep::Matched);
      steps_[start] = {is_ahead ? PatternStep::Ahead : PatternStep::NotAhead, next()};
    } else if (take("?")) {
      steps_[start] = {PatternStep::Fork, next()};
    }
  }

  /// The length of the letter or the escape at `at`.
  size_t letter_length(size_t at) const {
    if (rest_[at] != '\\') return character_length(rest_[at]);
    const char kind = rest_[at + 1];
    if (std::string_view("pPx").find(kind) != std::string_view::npos)
      return rest_[at + 2] == '{' ? rest_.find('}', at) + 1 - at : kind == 'x' ? 4 : 3;
    if (std::isalnum(static_cast<unsigned char>(kind)) != 0 &&
        std::string_view("dDsSwWhHvVnrtf").find(kind) == std::string_view::npos)
      refuse();
    return 1 + character_length(kind);
  }

  std::string_view take_set() {
    if (std::string_view("?*+{^$").find(rest_[0]) != std::string_view::npos) refuse();
    size_t length = letter_length(0);
    if (rest_[0] == '[') {
      if (rest_[1] == '^') ++length;
      do {
        if (rest_.substr(length).starts_with("[:")) refuse();
        length += letter_length(length);
      } while (rest_.at(length) != ']');
      ++length;
    }
    const std::string_view set = rest_.substr(0, length);
    take(set);
    return set;
  }

  int32_t take_count(int32_t fallback) {
    const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
    take(digits);
    return parse_number<int32_t>(digits).value_or(fallback);
  }

  void characters(bool ignores_case) {
    const std::string set = fmt::format("(?{}:{})", ignores_case ? "i" : "", take_set());
    PatternStep& step = steps_[add(PatternStep::Characters)];
    step.edges = edges_of(set);
    const size_t before = rest_.size();
    if (take("{")) {
      step.least = take_count(-1);
      step.most = take(",") ? take_count(INT32_MAX) : step.least;
      if (step.least < 0 || !take("}")) refuse();
    } else if (take("?")) {
      step.least = 0;
    } else if (const bool may_lack = take("*"); may_lack || take("+")) {
      step.least = may_lack ? 0 : 1;
      step.most = INT32_MAX;
    }
    if (rest_.size() < before && take("+")) step.kind = PatternStep::AllCharacters;
  }

  library::TablePart<char32_t> edges_of(const std::string& set) {
    if (const auto known = sets_.find(set); known != sets_.end()) return known->second;
    std::u32string edges;
    for (const std::string_view run : find_matches(set + "{1,64}+", all_characters_)) {
      const std::u32string members = to_characters(run);
      if (edges.ends_with(members[0])) {
        edges.pop_back();
      } else {
        edges += members[0];
      }
      edges += members.back() + 1;
    }
    return sets_[set] = store_(edges);
  }

  std::string_view rest_;
  const EdgeStore& store_;
  std::string all_characters_;
  std::map<std::string, library::TablePart<char32_t>> sets_;
  std::vector<PatternStep> steps_;
};

}  // namespace

std::vector<PatternStep> compile_pattern(std::string_view pattern, const EdgeStore& store) {
  return PatternCompiler(pattern, store).compile();
}

}  // namespace tw::llm
