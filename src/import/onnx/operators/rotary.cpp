// Rotary position embeddings: ONNX's, and those of ONNX Runtime.

#include "ops/rotary.h"

#include "import/onnx/operators/formulas.h"
#include "ops/attention/attention.h"
#include "ops/movement.h"

namespace tw::onnx {
namespace {

/// Applies `turn` to the first input as heads. `pairs` is the width of the tables.
Buffer with_heads(NodeView& node, const Expr& pairs,
                  const std::function<Buffer(const Buffer& heads, bool pairs_neighbours)>& turn) {
  GraphBuilder& graph = node.graph;
  const Buffer& input = node.input(0);
  require_rank(input, 3, 4, "the input");
  const int64_t heads = node.integer("num_heads", 0);
  const Buffer x = input.rank() == 4 ? input
                   : heads != 0      ? split_heads(graph, input, heads)
                                     : split_heads(graph, input, input->shape[2] / (pairs * 2));
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  graph.unify(pairs * 2, stated == 0 ? x->shape[3] : stated,
              "the number of features that turn and twice that of the angles");
  const Buffer y = turn(x, node.integer("interleaved", 0) != 0);
  return input.rank() == 3 ? merge_heads(graph, y) : y;
}

Outputs rotary_embedding(NodeView& node) {
  const size_t rank = node.has_input(3) ? 2 : 3;
  for (const size_t cache : {1U, 2U}) require_rank(node.input(cache), rank, rank, "each cache");
  return with_heads(node, node.input(1)->shape.back(), [&](const Buffer& x, bool neighbours) {
    return node.has_input(3)
               ? rotate_heads_at(node.graph, x, node.input(1), node.input(2), node.input(3),
                                 neighbours)
               : rotate_heads(node.graph, x, node.input(1), node.input(2), neighbours);
  });
}

/// The cosines or the sines of ONNX Runtime's operators, which may have more angles than turn.
Buffer cache_of(NodeView& node, size_t position) {
  require_unset(node, {"is_packed_batching"});
  if (node.real("scale", 1) != 1) fail("'scale' is not supported");
  const Buffer& cache = node.input(position);
  require_rank(cache, 2, 2, "each cache");
  const int64_t pairs = node.integer("rotary_embedding_dim", 0) / 2;
  if (pairs <= 0) return cache;
  node.graph.require(le(pairs, cache->shape[1]), "{} pairs turn, but there are {} angles",
                     {pairs, cache->shape[1]});
  return cut(node.graph, cache, {{1, 0, pairs}});
}

/// One position alone is that of the first token.
Outputs rotary_embedding_at(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer cosines = cache_of(node, 2);
  const Buffer sines = cache_of(node, 3);
  return with_heads(node, cosines->shape[1], [&](const Buffer& x, bool neighbours) {
    Buffer positions = node.input(1);
    if (positions.rank() < 2) {
      const Expr first = cast(kIndex, node.scalar(1));
      positions = graph.compute({1, x->shape[2]}, [&](const Exprs& at) { return first + at[1]; });
    }
    return rotate_heads_at(graph, x, cosines, sines, positions, neighbours);
  });
}

/// A token has positions in time, height and width, and each pair of features follows one of them.
Outputs rotary_embedding_in_three(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& positions = node.input(1);
  require_rank(positions, 3, 3, "the positions");
  graph.unify(positions->shape[0], 3, "the number of a token's positions and three");
  const Dims sections = node.integers("mrope_section");
  if (sections.size() != 3) fail("'mrope_section' must have three numbers");
  require_extents(graph, {sections.begin(), sections.end()});
  const bool takes_turns = node.integer("mrope_layout", 0) != 0;
  const auto stream_of = [&](const Expr& pair) {
    if (!takes_turns)
      return select(lt(pair, sections[0]), 0, select(lt(pair, sections[0] + sections[1]), 1, 2));
    const Expr count = select(eq(pair % 3, 1), sections[1], sections[2]);
    return select(lt(pair / 3, count), pair % 3, 0);
  };
  const auto angles = [&](size_t position) {
    const Buffer all = gather(graph, cache_of(node, position), positions, 0);
    graph.unify(all->shape[3], sections[0] + sections[1] + sections[2],
                "the number of angles and the sum of 'mrope_section'");
    return graph.compute(slice(all->shape, 1),
                         [&](const Exprs& at) { return all[concat({stream_of(at[2])}, at)]; });
  };
  const Buffer cosines = angles(2);
  const Buffer sines = angles(3);
  return with_heads(node, cosines->shape[2], [&](const Buffer& x, bool neighbours) {
    return rotate_heads(graph, x, cosines, sines, neighbours);
  });
}

}  // namespace

OperatorTable rotary_operators() {
  return {{"RotaryEmbedding", rotary_embedding},
          {"com.microsoft::MRotaryEmbedding", rotary_embedding_in_three},
          {"com.microsoft::RotaryEmbedding", rotary_embedding_at}};
}

}  // namespace tw::onnx
