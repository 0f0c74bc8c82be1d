#include "import/families/decoder_tables.h"

namespace tw::families {

DecoderTables tables_as_inputs(GraphBuilder& graph) {
  const Expr rows = make_size_var("rows");
  const auto per_row = [&](const char* name) { return graph.input(name, kIndex, {rows}); };
  const auto list = [&](const std::string& name, DType type = kIndex) {
    return graph.input(name, type, {make_size_var(name + "_length")});
  };
  return {per_row("tokens"),       per_row("positions"),    per_row("starts"),
          list("pages"),           list("singles"),         list("tiles"),
          per_row("first_parts"),  per_row("part_strides"), list("runs"),
          per_row("saves"),        list("scored"),          per_row("adapters"),
          per_row("feature_rows"), list("coordinates"),     list("features", kFloat32)};
}

// These are what a DecoderCall would hold, except that every tile has as many tasks as the last.
// An earlier one repeats its own last chunk, and the spare parts are not merged.
DecoderTables tables_of_one_text(GraphBuilder& graph, const Settings& settings,
                                 const Expr& page_count) {
  const Expr count = make_size_var("count");
  const Buffer given = graph.input("tokens", kIndex, {count});
  const Expr start = graph.read_size(graph.input("start", kIndex, {})[{}]);
  graph.set_origin("the text", "text");
  graph.require(lt(0, count), "there are no tokens to feed");
  graph.require(le(0, start) & le(start, settings.context - count),
                "{} tokens from position {} do not fit in the context of {}",
                {count, start, settings.context});
  graph.loop(count, true, {}, [&](const Var& index, const std::vector<Buffer>&) {
    const Expr token = given[{index}];
    graph.require(le(0, token) & lt(token, settings.vocabulary),
                  "there is no token {}: the vocabulary has {}", {token, settings.vocabulary});
    return Iteration();
  });

  const auto size = [&](const Expr& value) { return Expr(graph.read_size(value)); };
  const Expr padding = select(
      le(count, 1), 0, select(le(count, kMostFewRows), -count % kFewRows, -count % kManyRows));
  const Expr rows = size(count + padding);
  const Expr last = start + count - 1;
  const Expr is_tiled = lt(kFewSingles, count);
  const Expr tile = size(select(is_tiled, settings.attention_tile, 1));
  const Expr chunks = size(last / kKeysPerChunk + 1);
  const Expr pages_used = size(last / kCachePage + 2);
  graph.require(le(pages_used, page_count), "the states need {} pages, but have {}",
                {pages_used, page_count});
  using Formula = std::function<Expr(const Expr&)>;
  const auto list = [&](const Expr& length, const Formula& entry) {
    return graph.compute({length}, [&](const Exprs& at) { return cast(kIndex, entry(at[0])); });
  };
  const auto per_row = [&](const Formula& real, const Formula& padded = {}) {
    return list(rows, [&](const Expr& row) {
      return select(lt(row, count), cast(kIndex, real(row)), padded ? padded(row) : 0);
    });
  };
  const auto always = [](const Expr& value) -> Formula {
    return [=](const Expr&) { return value; };
  };
  const auto tasks = [&](const Expr& groups, int64_t height) {
    return list(size(groups * chunks * 3), [&](const Expr& at) {
      const Expr row = at / 3 / chunks * height;
      const Expr pages = minimum(start + row + height - 1, last) / kCachePage + 1;
      const Expr chunk = minimum(at / 3 % chunks, (pages - 1) / kPagesPerChunk);
      return select(
          eq(at % 3, 0), row,
          select(eq(at % 3, 1), chunk, minimum(pages - chunk * kPagesPerChunk, kPagesPerChunk)));
    });
  };

  DecoderTables tables(FirstState);
  tables[Tokens] = per_row([&](const Expr& row) { return given[{row}]; });
  tables[Positions] = per_row([&](const Expr& row) { return start + row; },
                              [&](const Expr& row) { return row - count; });
  tables[Starts] = per_row(always(1));
  tables[Pages] = list(pages_used, std::identity());
  tables[Singles] = tasks(select(is_tiled, 0, count), 1);
  tables[Tiles] =
      tasks(select(is_tiled, ceil_div(count, settings.attention_tile), 0), settings.attention_tile);
  tables[FirstParts] =
      per_row([&](const Expr& row) { return row / tile * tile * chunks + row % tile; });
  tables[PartStrides] = per_row(always(tile));
  tables[Runs] = graph.literal(kIndex, {6}, {1, 0, count, 0, count, rows - count});
  tables[Saves] = list(rows, always(0));
  tables[Scored] = graph.literal(kIndex, {1}, {count - 1});
  tables[AdapterChoices] = per_row(always(settings.adapters));
  return tables;
}

}  // namespace tw::families
