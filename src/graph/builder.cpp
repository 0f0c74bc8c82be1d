#include "graph/builder.h"

#include "ir/interpreter.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// Values are worked out at once up to this many elements, times the length of their reduction.
constexpr int64_t kMaxKnownElements = 64;
constexpr int kMaxKnownWeight = 400;

Exprs point_at(int64_t position, const Exprs& shape) { return unflatten_index(position, shape); }

/// `elements[position]` as a balanced tree of choices.
Expr pick(const Exprs& elements, const Expr& position, size_t begin, size_t end) {
  if (end - begin == 1) return elements[begin];
  const size_t middle = (begin + end) / 2;
  return select(lt(position, middle), pick(elements, position, begin, middle),
                pick(elements, position, middle, end));
}

}  // namespace

std::optional<Dims> static_dims(const Exprs& shape) {
  if (!std::ranges::all_of(shape, [](const Expr& extent) { return extent.as_int().has_value(); }))
    return std::nullopt;
  return map(shape, [](const Expr& extent) { return *extent.as_int(); });
}

void GraphBuilder::set_origin(std::string origin, std::string name) {
  origin_ = std::move(origin);
  name_ = std::move(name);
  names_given_ = 0;
}

std::string GraphBuilder::next_name() {
  return names_given_++ == 0 ? name_ : fmt::format("{}_{}", name_, names_given_ - 1);
}

Buffer GraphBuilder::input(std::string name, DType type, const Exprs& shape) {
  return graph_.inputs.emplace_back(std::move(name), type, checked_shape(shape));
}

Buffer GraphBuilder::constant(std::string name, const Tensor& tensor) {
  Buffer value(std::move(name), tensor.type(),
               checked_shape({tensor.dims().begin(), tensor.dims().end()}));
  graph_.constants[value] = tensor;
  return value;
}

Buffer GraphBuilder::literal(DType type, const Dims& dims, const Exprs& elements) {
  const Exprs typed = map(elements, [&](const Expr& e) { return simplify(cast(type, e)); });
  if (std::ranges::all_of(typed, [](const Expr& e) { return e.op() == Op::Const; })) {
    const Tensor tensor = Tensor::uninitialized(type, dims);
    for (size_t i = 0; i < typed.size(); ++i)
      typed[i]->scalar().write(tensor.data() + i * static_cast<size_t>(type.bytes()));
    return constant(next_name(), tensor);
  }
  const Exprs shape(dims.begin(), dims.end());
  const Definition definition = define(next_name(), shape, [&](const Exprs& at) {
    return pick(typed, flatten_index(at, shape), 0, typed.size());
  });
  kernel(definition.nest);
  elements_[definition.buffer] = typed;
  return definition.buffer;
}

void GraphBuilder::output(const std::string& name, const Buffer& value) {
  const auto edits_it = [&](const Node& node) { return node.edit && node.edit->result == value; };
  if (value->name == name && !contains(graph_.outputs, value) &&
      std::ranges::any_of(graph_.nodes, edits_it)) {
    graph_.outputs.push_back(value);
    return;
  }
  // The copy gives the output its name and its layout. Fusion removes it wherever it can.
  const Definition copy = define(name, value->shape, [&](const Exprs& at) { return value[at]; });
  graph_.nodes.push_back(Node::make({}, copy.nest));
  graph_.outputs.push_back(copy.buffer);
}

void GraphBuilder::overwrite(const Buffer& input, const Buffer& value) {
  output("new " + input->name, value);
  graph_.overwrites[graph_.outputs.back()] = input;
}

Buffer GraphBuilder::compute(const Exprs& shape, const ElementRule& element) {
  return add(define(next_name(), checked_shape(shape),
                    [&](const Exprs& at) { return fold(element(at)); }));
}

Buffer GraphBuilder::reduce(const Exprs& shape, Reducer reducer, const Exprs& reduce_extents,
                            const TermRule& term) {
  const Exprs extents = checked_shape(reduce_extents);
  const Definition definition =
      define_reduction(next_name(), checked_shape(shape), reducer, extents,
                       [&](const Exprs& at, const Exprs& step) { return fold(term(at, step)); });
  Expr empty = identity(reducer, definition.buffer->type);
  if (product(extents).as_int() == 0) return compute(shape, [&](const Exprs&) { return empty; });
  return add(definition);
}

Buffer GraphBuilder::before_reshape(const Buffer& value) const {
  const auto found = reshaped_from_.find(value);
  return found == reshaped_from_.end() ? value : found->second;
}

Expr GraphBuilder::uniform_element(const Buffer& value) const {
  const auto node = std::ranges::find(graph_.nodes, std::vector{value}, &Node::outputs);
  const std::optional<Stage> stage = node != graph_.nodes.end() ? node->stage() : std::nullopt;
  return stage && stage->value.op() == Op::Const ? stage->value : Expr();
}

Buffer GraphBuilder::declare(DType type, const Exprs& shape) {
  return {next_name(), type, checked_shape(shape)};
}

void GraphBuilder::kernel(const Stmt& body, const Stmt& parallel_form) {
  graph_.nodes.push_back(Node::make({origin_}, body));
  graph_.nodes.back().is_procedure = blocks_in(body).empty();
  graph_.nodes.back().parallel_form = parallel_form;
}

void GraphBuilder::edit(const Buffer& original, const Buffer& result,
                        const std::function<Stmt(const Expr& is_in_place)>& procedure) {
  const Var is_in_place = make_size_var("is_in_place");
  kernel(procedure(ne(is_in_place, 0)));
  graph_.nodes.back().edit = {original, result, is_in_place};
}

Buffer GraphBuilder::add(const Definition& definition) {
  const Buffer& value = definition.buffer;
  // A reduction whose term folds to nothing, such as a sum of integer zeros, is no stage.
  const std::optional<Stage> stage = match_stage(*block_of_nest(definition.nest));
  const std::optional<Exprs> elements = stage ? evaluate_stage(*stage) : std::nullopt;
  if (elements && take_as_indices(*elements))
    return literal(value->type, static_dims(value->shape).value(), *elements);
  if (stage && !stage->reduction && value->type == kIndex) index_stages_.emplace(value, *stage);
  kernel(definition.nest);
  return value;
}

Expr GraphBuilder::known_element(const Buffer& value, int64_t position) const {
  if (position < 0 || position >= value.size().as_int().value_or(0)) return {};
  if (const auto found = elements_.find(value); found != elements_.end())
    return found->second[static_cast<size_t>(position)];
  const auto found = graph_.constants.find(value);
  if (found == graph_.constants.end()) return {};
  return make_const(
      Scalar::read(value->type, found->second.data() + position * value->type.bytes()));
}

Expr GraphBuilder::fold(const Expr& e) const {
  return rewrite(e, [&](const Expr& node) {
    if (is_math_function(node.op()) && node->newest_var == 0 && !node->has_data)
      return make_const(evaluate(node));
    if (node.op() == Op::Eq && is_index(node.arg(0)) && is_index(node.arg(1)))
      return simplify(node);
    return node.op() == Op::Load ? fold_load(node) : node;
  });
}

Expr GraphBuilder::fold_load(const Expr& load) const {
  const Buffer& value = load->buffer;
  const std::optional<int64_t> position =
      value.size().as_int() == 1 ? 0 : value.offset(load->args).as_int();
  if (const Expr known = position ? known_element(value, *position) : Expr()) return known;
  // A choice between two rows keeps vectors contiguous where a choice between two indices does not.
  if (load->args.empty()) return load;
  const Expr& last = load->args.back();
  if (last.op() != Op::Select || last.arg(0).op() != Op::Eq || last->has_data) return load;
  const auto at = [&](const Expr& index) {
    return value[concat(slice(load->args, 0, value.rank() - 1), {index})];
  };
  return select(last.arg(0), at(last.arg(1)), at(last.arg(2)));
}

std::optional<Exprs> GraphBuilder::evaluate_stage(const Stage& stage) const {
  const Exprs extents = axis_extents(stage.reduce);
  const std::optional<Dims> dims = static_dims(concat(stage.buffer->shape, extents));
  const int64_t count = stage.buffer.size().as_int().value_or(0);
  const int64_t steps = product(extents).as_int().value_or(0);
  if (!dims || count > kMaxKnownElements || steps > kMaxKnownElements / std::max<int64_t>(count, 1))
    return std::nullopt;
  Exprs elements;
  for (int64_t position = 0; position < count; ++position) {
    VarMap point = zip_vars(stage.indices, point_at(position, stage.buffer->shape));
    Expr value = stage.reduction ? stage.reduction->init : Expr();
    for (int64_t step = 0; step < steps; ++step) {
      for (const auto& [axis, index] : zip_vars(axis_vars(stage.reduce), point_at(step, extents)))
        point[axis] = index;
      const Expr update =
          stage.reduction
              ? rewrite(stage.value,
                        [&](const Expr& e) { return e->buffer == stage.buffer ? value : e; })
              : stage.value;
      value = fold(simplify(fold(substitute(update, point))));
      if (value->has_data || value->weight > kMaxKnownWeight) return std::nullopt;
    }
    elements.push_back(value);
  }
  return elements;
}

std::optional<Exprs> GraphBuilder::known_elements(const Buffer& value) const {
  const std::optional<int64_t> count = value.size().as_int();
  if (!count || (*count > 0 && !known_element(value, 0))) return std::nullopt;
  Exprs elements;
  for (int64_t position = 0; position < *count; ++position)
    elements.push_back(known_element(value, position));
  return elements;
}

}  // namespace tw
