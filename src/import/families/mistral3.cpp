// Ministral 3 and Mistral Small 3: Llama, but queries grow past the context that was first trained.

#include "import/families/families.h"
#include "ops/elementwise.h"

namespace tw::families {

Buffer mistral3(Decoder& model) {
  RotaryOptions rotary = model.rotary_options(Pairing::Neighbours);
  rotary.yarn_damping = model.config.factor("rope.scaling.yarn_log_multiplier", 0);
  const Turns turns = model.turns(rotary);
  const double growth = model.config.factor("attention.temperature_scale", 0);
  const Buffer temperatures = model.graph.compute({model.table.rows(), 1, 1}, [&](const Exprs& at) {
    const Expr contexts = model.table.position(at[0]) / rotary.original_context + 1;
    return 1.0 + make_op(Op::Log, {cast(kFloat32, contexts)}) * growth;
  });
  const int64_t window = model.config.integer("attention.sliding_window", 0);
  Buffer x = model.embed();
  for (DecoderBlock& block : blocks_of(model)) {
    AttentionInputs inputs =
        block.rotate(block.attention_inputs(block.norm("attn_norm", x)), turns);
    inputs.queries = elementwise(model.graph, Op::Mul, {inputs.queries, temperatures});
    x = block.add(x, block.attend(inputs, {.window = window}));
    x = block.add(x, block.feed_forward(block.norm("ffn_norm", x)));
  }
  return model.score(model.norm("output_norm", x));
}

}  // namespace tw::families
