#include "export/templates.h"

#include <fmt/core.h>

#include <cctype>

#include "export/embedded.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "support/text.h"

namespace tw {
namespace {

/// For an open extent other than a batch. Convolutional networks halve theirs up to six times.
constexpr int64_t kExampleExtent = 64;

/// Text that can neither end a comment nor start one.
std::string as_comment(std::string text) {
  std::ranges::replace_if(
      text, [](char letter) { return letter < ' ' || letter > '~' || letter == '/'; }, '_');
  return text;
}

VarMap example_sizes(const Graph& graph) {
  VarMap sizes;
  for (const Buffer& input : graph.inputs) {
    if (input.rank() > 1 && input->shape[0].op() == Op::Var) sizes.emplace(input->shape[0], 1);
    for (const Expr& extent : input->shape) {
      for (const Var& var : vars_in(extent))
        sizes.emplace(var, make_const(Scalar::of(var.type(), kExampleExtent)));
    }
  }
  return sizes;
}

/// Null, unless the input is a scalar that the shapes depend on.
std::string example_data(const Graph& graph, const Buffer& input, const VarMap& sizes) {
  for (const auto& [var, scalar] : graph.scalars) {
    if (scalar == input && sizes.contains(var)) {
      return fmt::format("&({}_t){{{}}}", input->type.name(), sizes.at(var)->scalar().integer());
    }
  }
  return "NULL";
}

std::string example_input(const Graph& graph, const Buffer& input, const VarMap& sizes) {
  const std::vector<std::string> dims = map(substitute(input->shape, sizes), [](const Expr& e) {
    return std::to_string(e.as_int().value_or(kExampleExtent));
  });
  std::string type = input->type.name();
  for (char& letter : type) letter = static_cast<char>(std::toupper(letter));
  return fmt::format("      {{{}, TW_{}, {}, {{{}}}}}, /* {} */", example_data(graph, input, sizes),
                     type, dims.size(), dims.empty() ? "0" : join(dims),
                     as_comment(input->name + ": " + format_shape(input->shape)));
}

}  // namespace

std::string with_name(std::string_view text, const std::string& name) {
  return replace_all(text, "mymodel", name);
}

std::string header_template(bool is_language_model) {
  const std::string_view plain = embedded_file("tw_mymodel.h");
  if (!is_language_model) return std::string(plain);
  const std::string_view own = embedded_file("tw_mymodel_language.h");
  return std::string(plain.substr(0, plain.find("/* The working memory")))
      .append(own.substr(own.find("\n\n") + 2));
}

std::string example_program(const Graph& graph, const std::string& name) {
  const VarMap sizes = example_sizes(graph);
  std::vector<std::string> inputs =
      map(graph.inputs, [&](const Buffer& input) { return example_input(graph, input, sizes); });
  // C has no empty arrays.
  if (inputs.empty()) inputs = {"      {0},"};
  const std::string text = replace_all(with_name(embedded_file("main.c.in"), name), "@outputs@",
                                       std::to_string(std::max<size_t>(graph.outputs.size(), 1)));
  return replace_all(text, "@inputs@", join(inputs, "\n"));
}

}  // namespace tw
