#include "llm/serve/batch.h"

namespace tw::llm {
namespace {

std::span<float> row_of(const Tensor& matrix, size_t row) {
  const auto length = static_cast<size_t>(matrix.dims()[1]);
  return {reinterpret_cast<float*>(matrix.data()) + row * length, length};
}

}  // namespace

Batch::Batch() {
  // An input without memory would count as missing.
  for (std::vector<int64_t>& input : inputs_) input.reserve(1);
  inputs_[families::Pages].push_back(PageTree::kRoot);
}

void Batch::add_row(Token token, int64_t position, int64_t first_page) {
  inputs_[families::Tokens].push_back(token);
  inputs_[families::Positions].push_back(position);
  inputs_[families::Starts].push_back(first_page);
}

int64_t Batch::add(const HeldPages& held, std::span<const Token> tokens, int64_t scored) {
  const int64_t first = rows();
  std::vector<int64_t>& pages = inputs_[families::Pages];
  for (const Token token : tokens) add_row(token, held.length + rows() - first, std::ssize(pages));
  pages.insert(pages.end(), held.pages.begin(), held.pages.end());
  for (int64_t row = rows() - scored; row < rows(); ++row) inputs_[families::Scored].push_back(row);
  runs_.push_back({held.length, std::ssize(tokens)});
  return first;
}

void Batch::run(const Model& decoder, const families::Settings& settings, const PagedState& state,
                std::vector<float>& logits, Trace* trace) {
  for (int64_t left = padded_rows(rows()) - rows(); left > 0; --left) add_row(0, left, 0);
  inputs_[families::Scored].resize(padded_rows(scored_rows()));
  const auto tasks = plan_attention(runs_, rows(), settings.attention_tile);
  inputs_[families::Singles] = tasks.singles;
  inputs_[families::Tiles] = tasks.tiles;
  inputs_[families::FirstParts] = tasks.first_parts;
  inputs_[families::PartStrides] = tasks.part_strides;

  const Dims lengths = map(inputs_, [](const auto& input) -> int64_t { return std::ssize(input); });
  std::vector<TensorView> views;
  for (size_t at = 0; at < inputs_.size(); ++at)
    views.push_back({kIndex, {&lengths[at], 1}, inputs_[at].data()});
  if (scored_rows() > 0) {
    logits.resize(std::max<size_t>(logits.size(), scored_rows() * settings.vocabulary));
    outputs_[families::Logits] = {kFloat32, {scored_rows(), settings.vocabulary}, logits.data()};
  }
  decoder.run(concat(views, state.views()), outputs_, trace);
}

RowResult Batch::result(int64_t row) const {
  const std::vector<int64_t>& scored = inputs_[families::Scored];
  const size_t index = index_of(scored, row);
  return {row_of(outputs_[families::Hidden], row),
          index < scored.size() ? row_of(outputs_[families::Logits], index) : std::span<float>()};
}

}  // namespace tw::llm
