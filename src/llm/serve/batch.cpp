#include "llm/serve/batch.h"

namespace tw::llm {
namespace {

std::span<float> row_of(const Tensor& matrix, size_t row) {
  const auto length = static_cast<size_t>(matrix.dims()[1]);
  return {reinterpret_cast<float*>(matrix.data()) + row * length, length};
}

}  // namespace

Batch::Batch(const families::Settings& settings)
    : settings_(settings), features_(settings.feature_size() + 1) {
  // An input without memory would count as missing.
  for (std::vector<int64_t>& input : call_.inputs) input.reserve(1);
  features_.pop_back();
}

// A picture's cells all have the time at which it starts, and the text goes on after its longer
// side.
void Batch::place_among_pictures(families::DecoderRow& row,
                                 const std::vector<PictureSpan>& pictures) {
  int64_t saved = 0;
  for (const PictureSpan& picture : pictures) {
    const int64_t cell = row.position - picture.position;
    if (cell < 0) break;
    if (cell < picture.rows * picture.columns) {
      const int64_t time = picture.position - saved;
      const int64_t size = settings_.feature_size();
      const float* own = reinterpret_cast<const float*>(picture.features.data()) + cell * size;
      row.token = 0;
      row.coordinates = {time, time + cell / picture.columns, time + cell % picture.columns};
      row.feature = std::ssize(features_) / size;
      features_.insert(features_.end(), own, own + size);
      return;
    }
    saved += picture.rows * picture.columns - std::max(picture.rows, picture.columns);
  }
  row.coordinates.fill(row.position - saved);
}

int64_t Batch::add(const Piece& piece) {
  const int64_t first = call_.count(families::Tokens);
  const int64_t rows = std::ssize(piece.tokens);
  call_.start_run(rows, piece.held.pages, piece.slot, piece.held.root);
  for (int64_t at = 0; at < rows; ++at) {
    families::DecoderRow row{.token = piece.tokens[at],
                             .position = piece.held.length + at,
                             .save = piece.saves[at],
                             .is_scored = at >= rows - piece.scored};
    place_among_pictures(row, piece.pictures);
    call_.add_row(row);
  }
  return first;
}

void Batch::run(const Model& decoder, const DecoderState& state, std::vector<float>& logits,
                Trace* trace) {
  call_.finish(settings_.attention_tile);
  Dims lengths = map(call_.inputs, [](const auto& input) -> int64_t { return std::ssize(input); });
  lengths.push_back(std::ssize(features_));
  std::vector<TensorView> views;
  for (size_t at = 0; at < call_.inputs.size(); ++at)
    views.push_back({kIndex, {&lengths[at], 1}, call_.inputs[at].data()});
  views.push_back({kFloat32, {&lengths.back(), 1}, features_.data()});
  if (const int64_t scored = call_.count(families::Scored); scored > 0) {
    logits.resize(std::max<size_t>(logits.size(), scored * settings_.vocabulary));
    outputs_[families::Logits] = {kFloat32, {scored, settings_.vocabulary}, logits.data()};
  }
  decoder.run(concat(views, state.views()), outputs_, trace);
}

RowResult Batch::result(int64_t row) const {
  const std::vector<int64_t>& scored = call_.inputs[families::Scored];
  const size_t index = index_of(scored, row);
  return {row_of(outputs_[families::Hidden], row),
          index < scored.size() ? row_of(outputs_[families::Logits], index) : std::span<float>()};
}

}  // namespace tw::llm
