#include "llm/text/jinja/object.h"

#include <array>

#include "support/error.h"

namespace tw::llm::jinja {
namespace {

constexpr int kMaxObjectDepth = 128;
constexpr size_t kItemWeight = 16;
constexpr size_t kMaxWeight = 2 * kMaxTextBytes;
/// A few seconds, and so at most this many bytes of memory.
constexpr size_t kMaxWork = 2'000'000'000;

thread_local size_t work_left = SIZE_MAX;

bool have_equal_entries(const Object& a, const Object& b) {
  const Collection& dict = *a.as<Collection>();
  if (dict.items.size() != b.as<Collection>()->items.size()) return false;
  for (size_t at = 0; at < dict.items.size(); ++at) {
    const Object* other = b.find(dict.items[at]);
    if (other == nullptr || *other != dict.values[at]) return false;
  }
  return true;
}

}  // namespace

WorkLimit::WorkLimit() { work_left = kMaxWork; }
WorkLimit::~WorkLimit() { work_left = SIZE_MAX; }

void spend(size_t work) {
  if (work > work_left) fail("it does too much work, and may never end");
  work_left -= work;
}

Object::Object(Collection collection) {
  require_items(collection.items.size());
  spend(collection.items.size() * 4 * kItemWeight);
  for (const Objects* parts : {&collection.items, &collection.values}) {
    for (const Object& part : *parts) {
      collection.weight += part.weight();
      if (const auto* inner = part.as<Collection>())
        collection.depth = std::max(collection.depth, inner->depth + 1);
    }
  }
  if (collection.depth >= kMaxObjectDepth) fail("values nest more than {} deep", kMaxObjectDepth);
  if (collection.weight > kMaxWeight) fail("a value grows beyond {} MiB", kMaxWeight >> 20);
  form_ = std::make_shared<const Collection>(std::move(collection));
}

Object Object::list(Objects items, Collection::Kind kind) {
  return Object(Collection{kind, std::move(items)});
}

Object Object::dict(const Objects& keys, const Objects& values) {
  Collection entries{Collection::Kind::Dict};
  for (size_t at = 0; at < keys.size(); ++at) {
    if (keys[at].is(Collection::Kind::List) || keys[at].is_dict())
      keys[at].reject("a key that cannot change");
    const size_t place = index_of(entries.items, keys[at]);
    if (place < entries.items.size()) {
      entries.values[place] = values[at];
      continue;
    }
    entries.items.push_back(keys[at]);
    entries.values.push_back(values[at]);
  }
  return Object(std::move(entries));
}

bool Object::is_true() const {
  if (is<Undefined>() || is<None>()) return false;
  if (is_number()) return real() != 0;
  if (is<String>()) return text().size() > 0;
  return !is<Collection>() || is(Collection::Kind::Generator) || length() > 0;
}

size_t Object::weight() const {
  return kItemWeight + (is<String>()       ? text().size()
                        : is<Collection>() ? as<Collection>()->weight
                                           : 0);
}

std::string_view Object::type_name() const {
  constexpr std::array kCollections = {"a list", "a tuple", "a view", "a generator", "a dict"};
  constexpr std::array kForms = {"undefined", "none", "a bool",     "an integer", "a float",
                                 "a string",  "",     "a function", "a namespace"};
  return is<Collection>() ? kCollections[static_cast<size_t>(as<Collection>()->kind)]
                          : kForms[form_.index()];
}

void Object::reject(std::string_view wanted) const {
  if (const auto* undefined = as<Undefined>();
      undefined != nullptr && !undefined->complaint.empty())
    throw Error(undefined->complaint);
  fail("it needs {}, but has {}", wanted, type_name());
}

int64_t Object::whole() const {
  if (!is_whole()) reject("an integer");
  return is<bool>() ? int64_t{*as<bool>()} : *as<int64_t>();
}

double Object::real() const {
  if (!is_number()) reject("a number");
  return is<double>() ? *as<double>() : static_cast<double>(whole());
}

const TracedText& Object::text() const {
  if (!is<String>()) reject("a string");
  return as<String>()->text;
}

int64_t Object::length() const {
  if (is<Undefined>()) return 0;
  if (is<String>()) {
    spend(4 * weight());
    return std::ssize(text().boundaries()) - 1;
  }
  if (!is<Collection>() || is(Collection::Kind::Generator)) reject("something with a length");
  return std::ssize(as<Collection>()->items);
}

Objects Object::items() const {
  Objects all;
  if (is<String>()) {
    const std::vector<size_t> starts = text().boundaries();
    require_items(starts.size());
    spend(starts.size() * 8 * kItemWeight);
    for (size_t at = 1; at < starts.size(); ++at)
      all.emplace_back(text().part(starts[at - 1], starts[at]));
  } else if (const auto* collection = as<Collection>()) {
    if (!collection->is_spent) all = collection->items;
    if (is(Collection::Kind::Generator)) collection->is_spent = true;
    spend(all.size() * kItemWeight);
  } else if (!is<Undefined>()) {
    reject("something to loop over");
  }
  return all;
}

const Object* Object::find(const Object& key) const {
  if (!is_dict()) return nullptr;
  const Collection& entries = *as<Collection>();
  const size_t place = index_of(entries.items, key);
  return place < entries.items.size() ? &entries.values[place] : nullptr;
}

bool operator==(const Object& a, const Object& b) {
  spend(kItemWeight +
        (a.is<String>() && b.is<String>() ? std::min(a.weight(), b.weight()) / 8 : 0));
  if (a.is_whole() && b.is_whole()) return a.whole() == b.whole();
  if (a.is_number() && b.is_number()) return a.real() == b.real();
  if (a.form_.index() != b.form_.index()) return false;
  if (a.is<String>()) return a.text().view() == b.text().view();
  if (a.is<Function>()) return a.as<Function>() == b.as<Function>();
  if (a.is<Namespace*>()) return *a.as<Namespace*>() == *b.as<Namespace*>();
  if (!a.is<Collection>()) return true;
  const Collection& left = *a.as<Collection>();
  const Collection& right = *b.as<Collection>();
  if (left.kind != right.kind || left.kind == Collection::Kind::Generator) return &left == &right;
  return a.is_dict() ? have_equal_entries(a, b) : left.items == right.items;
}

bool is_less(const Object& a, const Object& b) {
  spend(std::min(a.weight(), b.weight()));
  if (a.is_whole() && b.is_whole()) return a.whole() < b.whole();
  if (a.is_number()) return a.real() < b.real();
  if (a.is<String>()) return a.text().view() < b.text().view();
  if (!a.is_list()) a.reject("something that has an order");
  if (!b.is(a.as<Collection>()->kind)) b.reject(a.type_name());
  const Objects& left = a.as<Collection>()->items;
  const Objects& right = b.as<Collection>()->items;
  const auto [own, other] = std::ranges::mismatch(left, right);
  return other != right.end() && (own == left.end() || is_less(*own, *other));
}

bool is_in(const Object& item, const Object& container) {
  if (!container.is<String>()) return contains(container.items(), item);
  spend(container.weight());
  return find_in(container.text().view(), item.text().view()) != std::string_view::npos;
}

std::optional<Object> Arguments::take_optional(std::string_view name) {
  std::optional<Object> taken;
  if (!positional.empty()) {
    taken = positional.front();
    positional.erase(positional.begin());
    return taken;
  }
  const auto found = std::ranges::find(
      keywords, name, [](const auto& entry) { return std::string_view(entry.first); });
  if (found == keywords.end()) return taken;
  taken = found->second;
  keywords.erase(found);
  return taken;
}

Object Arguments::take(std::string_view name, std::optional<Object> fallback) {
  if (std::optional<Object> given = take_optional(name)) return *given;
  if (!fallback) fail("a call lacks the argument '{}'", name);
  return *fallback;
}

void Arguments::require_no_positional() const {
  if (!positional.empty()) fail("a call has {} arguments too many", positional.size());
}

void Arguments::require_all_taken() const {
  require_no_positional();
  if (!keywords.empty()) fail("a call has no use for the argument '{}'", keywords[0].first);
}

}  // namespace tw::llm::jinja
