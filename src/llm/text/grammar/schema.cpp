#include "llm/text/grammar/schema.h"

#include <cmath>
#include <map>

#include "llm/text/grammar/numbers.h"
#include "support/error.h"

namespace tw::llm {
namespace {

using Names = std::vector<std::string>;

constexpr size_t kMaxSchemaBytes = 256 << 10;
constexpr size_t kMaxSubschemas = 20'000;
constexpr int kMaxSchemaDepth = 200;
constexpr int kDecimals = 9;
/// More white space in a row would only let a model stall.
constexpr int64_t kLongestIndent = 20;

const Names& all_types() {
  static const Names types = {"object", "array", "string", "number", "integer", "boolean", "null"};
  return types;
}

/// Those that narrow the values of a type. Any keyword that is in neither list only annotates.
const Names& kept_keywords() {
  static const Names names = {"type",
                              "enum",
                              "const",
                              "$ref",
                              "allOf",
                              "anyOf",
                              "oneOf",
                              "properties",
                              "required",
                              "additionalProperties",
                              "items",
                              "prefixItems",
                              "minItems",
                              "maxItems",
                              "minLength",
                              "maxLength",
                              "pattern",
                              "minimum",
                              "maximum",
                              "exclusiveMinimum",
                              "exclusiveMaximum"};
  return names;
}

const Names& refused_keywords() {
  static const Names names = {"not",
                              "if",
                              "multipleOf",
                              "uniqueItems",
                              "contains",
                              "patternProperties",
                              "propertyNames",
                              "minProperties",
                              "maxProperties",
                              "dependentRequired",
                              "dependentSchemas",
                              "dependencies",
                              "unevaluatedItems",
                              "unevaluatedProperties",
                              "$dynamicRef",
                              "$recursiveRef"};
  return names;
}

std::optional<std::string> regex_of_format(const Json& format) {
  static const std::string date =
      R"((1\d{3}|2\d{3})-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|)"
      R"((19|20)(0[48]|[2468][048]|[13579][26])-02-29|2000-02-29)";
  static const std::string time =
      R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  static const std::string byte = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  static const std::map<std::string, std::string> formats = {
      {"date", date},
      {"time", time},
      {"date-time", "(" + date + ")T" + time},
      {"uuid", "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"},
      {"ipv4", byte + "(\\." + byte + "){3}"},
      {"email", R"([\w+-]+(\.[\w+-]+)*@[a-z\d-]+(\.[a-z\d-]+)+)"}};
  const auto found = format.is_string() ? formats.find(format) : formats.end();
  return found == formats.end() ? std::nullopt : std::optional("^(" + found->second + ")$");
}

/// The same texts, as they stand between the quotes of a JSON string.
Pattern escaped_in_json(const Pattern& pattern) {
  switch (pattern->kind) {
    case PatternNode::Kind::Sequence: return in_turn(map(pattern->parts, escaped_in_json));
    case PatternNode::Kind::Choice: return any_of(map(pattern->parts, escaped_in_json));
    case PatternNode::Kind::Repeat:
      return repeated(escaped_in_json(pattern->parts[0]), pattern->number, pattern->most);
    default: break;
  }
  const CharacterSet& wanted = pattern->characters;
  std::vector<Pattern> spellings = {one_of(wanted - CharacterSet({U"\0\x1F\"\"\\\\", 6}))};
  for (const char special : std::string_view("\"\\\n\r\t")) {
    if (wanted.has(static_cast<char32_t>(special)))
      spellings.push_back(exactly(Json(std::string(1, special)).dump().substr(1, 2)));
  }
  return any_of(std::move(spellings));
}

/// If it is absent, an empty list or object, or else null.
const Json& member(const Json& schema, const std::string& keyword, Json::value_t kind) {
  static const std::array<Json, 3> absent = {Json::array(), Json::object(), Json()};
  if (!schema.contains(keyword))
    return *std::ranges::find(absent.begin(), absent.end() - 1, kind, &Json::type);
  if (schema[keyword].type() != kind)
    fail("'{}' must be of the type {}", keyword, Json(kind).type_name());
  return schema[keyword];
}

const Json& list_in(const Json& schema, const std::string& keyword) {
  return member(schema, keyword, Json::value_t::array);
}

const Json& properties_of(const Json& schema) {
  return member(schema, "properties", Json::value_t::object);
}

Names names_in(const Json& schema, const std::string& keyword) {
  const bool is_alone = schema.contains(keyword) && schema[keyword].is_string();
  return map(is_alone ? Json::array({schema[keyword]}) : list_in(schema, keyword),
             [&](const Json& name) {
               if (!name.is_string()) fail("'{}' must hold strings", keyword);
               return name.get<std::string>();
             });
}

std::optional<int64_t> count_in(const Json& schema, const std::string& keyword) {
  if (!schema.contains(keyword)) return std::nullopt;
  if (!schema[keyword].is_number_integer() || schema[keyword].get<int64_t>() < 0)
    fail("'{}' must be a whole number from 0 up", keyword);
  return schema[keyword].get<int64_t>();
}

Names types_of(const Json& schema) {
  if (!schema.contains("type")) return all_types();
  Names types = names_in(schema, "type");
  for (const std::string& type : types) {
    if (!contains(all_types(), type)) fail("there is no type '{}'", type);
  }
  if (contains(types, "number")) push_unique(types, "integer");
  return types;
}

std::string type_of(const Json& value) {
  return value.is_number() && std::trunc(value.get<double>()) == value.get<double>()
             ? "integer"
             : value.type_name();
}

/// Nothing, unless the schema lists its values.
std::optional<std::vector<Json>> values_of(const Json& schema) {
  if (!schema.contains("const") && !schema.contains("enum")) return std::nullopt;
  const std::vector<Json> listed = schema.contains("enum")
                                       ? list_in(schema, "enum").get<std::vector<Json>>()
                                       : std::vector<Json>(1, schema["const"]);
  return filter(listed, [&](const Json& value) {
    return contains(types_of(schema), type_of(value)) && value == schema.value("const", value);
  });
}

/// The schema of what both allow. Their references and their `allOf` must be gone.
Json intersect(Json a, const Json& b) {
  if (a == false || b == false) return false;
  const auto in_both = [](const Json& x, const Json& y) { return Json{{"allOf", {x, y}}}; };
  const Json before = a;
  for (const auto& [keyword, value] : b.items()) {
    if (keyword == "properties" || keyword == "additionalProperties") continue;
    if (!a.contains(keyword) || a[keyword] == value || !contains(kept_keywords(), keyword)) {
      a[keyword] = value;
    } else if (keyword == "required") {
      a[keyword] = concat(names_in(a, keyword), names_in(b, keyword));
    } else if (keyword == "type") {
      a[keyword] =
          filter(types_of(a), [&](const std::string& type) { return contains(types_of(b), type); });
    } else {
      fail("two parts that must both hold have different values of '{}'", keyword);
    }
  }
  const auto rule_for = [](const Json& schema, const std::string& name) {
    return properties_of(schema).value(name, schema.value("additionalProperties", Json(true)));
  };
  for (const Json* side : {&before, &b}) {
    for (const auto& entry : properties_of(*side).items())
      a["properties"][entry.key()] =
          in_both(rule_for(before, entry.key()), rule_for(b, entry.key()));
  }
  if (b.contains("additionalProperties"))
    a["additionalProperties"] =
        in_both(before.value("additionalProperties", Json(true)), b["additionalProperties"]);
  return a;
}

class SchemaReader {
 public:
  SchemaReader(Grammar& grammar, const Json& root) : root_(root), grammar_(grammar) {
    const Pattern indent = repeated(one_of(CharacterSet(U"\t\t  ")), 0, kLongestIndent);
    gap_ = grammar_.add(maybe(any_of({exactly(" "), in_turn({exactly("\n"), indent})})));
    const Pattern hex = one_of(CharacterSet(U"09AFaf"));
    // Surrogates are left out, since two of them are one character.
    const Pattern code =
        any_of({in_turn({one_of(CharacterSet(U"09ACEFacef")), hex}),
                in_turn({one_of(CharacterSet(U"DDdd")), one_of(CharacterSet(U"07"))})});
    character_ = grammar_.add(any_of({escaped_in_json(one_of(~CharacterSet())),
                                      in_turn({exactly("\\"), one_of(CharacterSet(U"//bbff"))}),
                                      in_turn({exactly("\\u"), code, hex, hex})}));
  }

  Pattern read() { return value(root_); }

 private:
  /// Each distinct schema is one rule, which is how one can hold itself.
  Pattern value(const Json& schema) {
    const auto [entry, is_new] = rules_.try_emplace(schema.dump(), grammar_.rules.size());
    const size_t position = entry->second;
    if (!is_new) return by_rule(position);
    grammar_.rules.emplace_back();
    spend(schema);
    if (++depth_ > kMaxSchemaDepth) fail("it nests more than {} deep", kMaxSchemaDepth);
    const Pattern body = body_of(flattened(schema, 0));
    --depth_;
    grammar_.rules[position] = body;
    return by_rule(position);
  }

  void spend(const Json& schema) {
    work_ += 1 + schema.dump().size() / 256;
    if (work_ > kMaxSubschemas) fail("it expands to more than {} parts", kMaxSubschemas);
  }

  /// An object without `$ref` and `allOf`, or false.
  Json flattened(const Json& schema, int depth) {
    if (schema.is_boolean()) return schema == true ? Json::object() : schema;
    if (!schema.is_object())
      fail("a schema must be an object or a bool, not {}", schema.type_name());
    if (depth > kMaxSchemaDepth) fail("a reference leads to itself");
    spend(schema);
    Json flat = schema;
    for (const char* keyword : {"$ref", "allOf", "$defs", "definitions"}) flat.erase(keyword);
    if (schema.contains("$ref"))
      flat = intersect(flat, flattened(target_of(schema["$ref"]), depth + 1));
    for (const Json& part : list_in(schema, "allOf"))
      flat = intersect(flat, flattened(part, depth + 1));
    return flat;
  }

  const Json& target_of(const Json& reference) const {
    try {
      const auto& path = reference.get_ref<const std::string&>();
      if (path.starts_with('#')) return root_.at(Json::json_pointer(path.substr(1)));
    } catch (const Json::exception&) {
      fail("the reference {} leads nowhere", reference.dump());
    }
    fail("the reference {} leads outside the schema", reference.dump());
  }

  Pattern body_of(const Json& schema) {
    if (schema == false) return any_of({});
    for (const std::string& keyword : refused_keywords()) {
      if (schema.contains(keyword) && !(keyword == "uniqueItems" && schema[keyword] == false))
        fail("the keyword '{}' is not supported", keyword);
    }
    for (const char* keyword : {"anyOf", "oneOf"}) {
      if (schema.contains(keyword)) return alternatives(schema, keyword);
    }
    if (const std::optional<std::vector<Json>> values = values_of(schema)) {
      for (const std::string& keyword :
           slice(kept_keywords(), index_of(kept_keywords(), "properties"))) {
        if (schema.contains(keyword))
          fail("'{}' beside a list of values is not supported", keyword);
      }
      return any_of(map(*values, [](const Json& each) { return exactly(each.dump()); }));
    }
    Names types = types_of(schema);
    if (contains(types, "number")) std::erase(types, "integer");
    return any_of(map(types, [&](const std::string& type) {
      if (type == "object") return object(schema);
      if (type == "array") return array(schema);
      if (type == "string") return string(schema);
      if (type == "boolean") return any_of({exactly("true"), exactly("false")});
      return type == "null" ? exactly(type) : number(schema, type == "integer");
    }));
  }

  Pattern alternatives(const Json& schema, const std::string& keyword) {
    Json common = schema;
    common.erase(keyword);
    const std::vector<Json> choices = map(list_in(schema, keyword), [&](const Json& part) {
      return intersect(common, flattened(part, 0));
    });
    for (size_t at = 0; keyword == "oneOf" && at < choices.size(); ++at) {
      for (size_t other = 0; other < at; ++other) {
        if (!are_apart(choices[at], choices[other], 0))
          fail(
              "the parts of 'oneOf' must differ in their types or in a required constant. Try "
              "'anyOf'");
      }
    }
    return any_of(map(choices, [&](const Json& choice) { return value(choice); }));
  }

  /// Whether no value can be valid under both.
  bool are_apart(const Json& a, const Json& b, int depth) {
    if (a == false || b == false) return true;
    spend(true);
    const Names shared =
        filter(types_of(a), [&](const std::string& type) { return contains(types_of(b), type); });
    const std::optional<std::vector<Json>> own = values_of(a);
    const std::optional<std::vector<Json>> other = values_of(b);
    if (shared.empty() || (own && other && std::ranges::find_first_of(*own, *other) == own->end()))
      return true;
    return depth == 0 && shared == Names{"object"} &&
           std::ranges::any_of(names_in(a, "required"), [&](const std::string& name) {
             const auto rule = [&](const Json& side) {
               return flattened(properties_of(side).value(name, Json(true)), 0);
             };
             return are_apart(rule(a), rule(b), depth + 1);
           });
  }

  Pattern comma() const { return in_turn({exactly(","), gap_}); }
  Pattern enclosed(std::string_view open, const Pattern& inside, bool may_be_empty,
                   std::string_view close) const {
    const Pattern filled = in_turn({inside, gap_});
    return in_turn({exactly(open), gap_, may_be_empty ? maybe(filled) : filled, exactly(close)});
  }

  Pattern object(const Json& schema) {
    const Json others = schema.value("additionalProperties", Json(true));
    const auto entry = [&](const Pattern& key, const Json& rule) {
      return in_turn({key, exactly(":"), maybe(exactly(" ")), value(rule)});
    };
    const Names required = names_in(schema, "required");
    Json properties = properties_of(schema);
    for (const std::string& name : required) properties.emplace(name, Json(others));
    if (properties.empty()) {
      const Pattern any = grammar_.add(entry(string(Json::object()), others));
      return enclosed("{", in_turn({any, repeated(in_turn({comma(), any}), 0)}), true, "}");
    }
    // From the last property back: what may follow an earlier one, and what may come first.
    Pattern rest = in_turn({});
    std::vector<Pattern> firsts;
    for (auto property = properties.rbegin(); property != properties.rend(); ++property) {
      const Pattern own =
          grammar_.add(entry(exactly(Json(property.key()).dump()), property.value()));
      const bool is_required = contains(required, property.key());
      if (is_required) firsts.clear();
      firsts.push_back(in_turn({own, rest}));
      rest =
          grammar_.add(in_turn({repeated(in_turn({comma(), own}), is_required ? 1 : 0, 1), rest}));
    }
    return enclosed("{", any_of(std::move(firsts)), required.empty(), "}");
  }

  Pattern array(const Json& schema) {
    const int64_t least = count_in(schema, "minItems").value_or(0);
    const std::optional<int64_t> most = count_in(schema, "maxItems");
    if (most == 0) return least > 0 ? any_of({}) : exactly("[]");
    const Pattern later = value(schema.value("items", Json(true)));
    std::vector<Pattern> first =
        map(list_in(schema, "prefixItems"), [&](const Json& rule) { return value(rule); });
    if (first.empty()) first = {later};
    first = slice(first, 0, static_cast<size_t>(most.value_or(INT64_MAX)));
    const int64_t count = std::ssize(first);
    Pattern rest =
        repeated(grammar_.add(in_turn({comma(), later})), std::max<int64_t>(least - count, 0),
                 most ? std::optional(*most - count) : most);
    for (int64_t at = count - 1; at > 0; --at)
      rest = grammar_.add(repeated(in_turn({comma(), first[at], rest}), at < least ? 1 : 0, 1));
    return enclosed("[", in_turn({first[0], rest}), least == 0, "]");
  }

  Pattern string(const Json& schema) const {
    const Json& pattern = member(schema, "pattern", Json::value_t::string);
    const std::optional<int64_t> least = count_in(schema, "minLength");
    const std::optional<int64_t> most = count_in(schema, "maxLength");
    const std::optional<std::string> regex = pattern.is_string()
                                                 ? pattern.get<std::string>()
                                                 : regex_of_format(schema.value("format", Json()));
    if (regex && (least || most))
      fail("'pattern' or 'format' beside a length is not supported. Put the length into a pattern");
    const Pattern content = regex ? escaped_in_json(parse_regex_to_search(*regex))
                                  : repeated(character_, least.value_or(0), most);
    return in_turn({exactly("\""), content, exactly("\"")});
  }

  static Pattern number(const Json& schema, bool is_whole) {
    const auto bounds = [&](const std::string& inclusive, const std::string& exclusive) {
      std::vector<NumberBound> found;
      for (const std::string& keyword : {inclusive, exclusive}) {
        if (!schema.contains(keyword)) continue;
        if (!schema[keyword].is_number()) fail("'{}' must be a number", keyword);
        found.push_back({schema[keyword].get<double>(), keyword == exclusive});
      }
      return found;
    };
    const std::vector<NumberBound> lows = bounds("minimum", "exclusiveMinimum");
    const std::vector<NumberBound> highs = bounds("maximum", "exclusiveMaximum");
    if (!lows.empty() || !highs.empty())
      return numbers_between(lows, highs, is_whole ? 0 : kDecimals);
    return parse_regex(is_whole ? R"(-?(0|[1-9]\d{0,19}))"
                                : R"(-?(0|[1-9]\d{0,19})(\.\d{1,20})?([eE][+-]?\d\d?)?)");
  }

  const Json& root_;
  Grammar& grammar_;
  Pattern gap_;
  Pattern character_;
  std::map<std::string, size_t> rules_;
  int depth_ = 0;
  size_t work_ = 0;
};

/// An example of the answer, or OpenAI's wrapper, is a valid schema too, but allows anything.
void refuse_if_no_schema(const Json& schema) {
  if (!schema.is_object()) return;
  const auto is_there = [&](const std::string& keyword) { return schema.contains(keyword); };
  if (std::ranges::any_of(concat(kept_keywords(), refused_keywords()), is_there)) return;
  for (const auto& entry : schema.items()) {
    if (!entry.key().starts_with('$') && !contains(Names{"title", "description"}, entry.key()))
      fail("it has '{:.80}', but no keyword such as 'type', and so would allow anything",
           entry.key());
  }
}

}  // namespace

Pattern add_schema(Grammar& grammar, const Json& schema) {
  if (schema.dump().size() > kMaxSchemaBytes)
    fail("it is longer than {} KiB", kMaxSchemaBytes >> 10);
  refuse_if_no_schema(schema);
  return SchemaReader(grammar, schema).read();
}

}  // namespace tw::llm
