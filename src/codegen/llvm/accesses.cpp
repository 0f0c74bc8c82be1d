// Loads and stores: contiguous, strided, gathered and masked.

#include <fmt/core.h>
#include <llvm/Analysis/VectorUtils.h>

#include "codegen/llvm/emitter.h"
#include "ir/scopes.h"
#include "lower/squares.h"

namespace tw {
namespace {

using llvm::Value;

/// Arguments and mapped weights may start at any byte.
const llvm::Align kUnaligned(1);
constexpr int kStackAlignment = 64;
/// Of the largest target.
constexpr uint64_t kRegisterFileBytes = 2048;

std::optional<int64_t> stride_of(const Expr& index) {
  if (index.op() == Op::Broadcast) return 0;
  return index.op() == Op::Ramp ? index.arg(1).as_int() : std::nullopt;
}

DType stored_type(DType type) {
  return type.is_bool() || type.bits < 8 ? kUInt8.with_lanes(type.lanes) : type;
}

Expr lane_of(const Expr& ramp, int lane) { return ramp.arg(0) + ramp.arg(1) * lane; }

}  // namespace

llvm::Type* Emitter::memory_type_of(DType type) { return type_of(stored_type(type)); }

Value* Emitter::address(const Buffer& buffer, Value* index) {
  return builder.CreateGEP(memory_type_of(buffer->type), buffers.at(buffer), index);
}

Value* Emitter::address(const Buffer& buffer, const Expr& index) {
  // One step per term, outermost first, lets LLVM hoist all but the last ones out of a loop.
  if (index.op() != Op::Add || index.type().is_vector()) return address(buffer, emit(index));
  Value* base = address(buffer, index.arg(0));
  return builder.CreateGEP(memory_type_of(buffer->type), base, emit(index.arg(1)));
}

void Emitter::allocate_on_stack(const Buffer& buffer) {
  const auto count = static_cast<uint64_t>(std::max<int64_t>(buffer.size().as_int().value(), 1));
  llvm::AllocaInst* slot = stack_slot(llvm::ArrayType::get(memory_type_of(buffer->type), count));
  slot->setAlignment(llvm::Align(kStackAlignment));
  buffers[buffer] = slot;
  // Otherwise the rows that a tail leaves unwritten seem to live on from the tile before, through
  // every loop, and the register allocator spills accumulators to make room for them.
  const uint64_t bytes = count * static_cast<uint64_t>(buffer->type.bytes());
  if (is_local(buffer) && bytes <= kRegisterFileBytes)
    builder.CreateMemSetInline(slot, slot->getAlign(), builder.getInt8(0), builder.getInt64(bytes));
}

/// Such a vector can live in a register, where a mask is a mere blend.
bool Emitter::is_whole_stack_vector(const Buffer& buffer, const Expr& index) const {
  if (!llvm::isa<llvm::AllocaInst>(buffers.at(buffer)) || stride_of(index) != 1) return false;
  const int64_t first = index.arg(0).as_int().value_or(-1);
  return first >= 0 && first + index.type().lanes <= buffer.size().as_int();
}

bool Emitter::is_stack_cell(const Expr& load) const {
  return load->buffer.rank() == 1 && load.arg(0).as_int() == 0 &&
         llvm::isa<llvm::AllocaInst>(buffers.at(load->buffer));
}

Value* Emitter::load(const Expr& e) {
  const bool is_masked = e.op() == Op::MaskedLoad;
  const Expr index = e->buffer.rank() == 1 ? e.arg(0) : e->buffer.offset(e->args);
  if (Value* picked = look_up_in_table(e->buffer, index)) return picked;
  Value* unshared = nullptr;
  const auto square =
      std::ranges::find_if(squares, [&](const Exprs& each) { return contains(each, e); });
  const bool is_shared = square != squares.end() || (!is_masked && !index->has_data);
  Value*& value = recent_loads && is_shared ? (*recent_loads)[e] : unshared;
  const auto* earlier = llvm::dyn_cast_or_null<llvm::Instruction>(value);
  if (earlier == nullptr || earlier->getParent() != builder.GetInsertBlock()) {
    if (square != squares.end()) {
      load_square(*square);
    } else {
      value = load_raw(e->buffer, index, is_masked ? emit(e.arg(1)) : nullptr);
    }
  }
  if (e.type().is_bool()) return builder.CreateIsNotNull(value);
  return e.type().bits < 8 ? builder.CreateTrunc(value, type_of(e.type())) : value;
}

Value* Emitter::look_up_in_table(const Buffer& table, const Expr& index) {
  const int lanes = index.type().lanes;
  if (lanes == 1 || index.op() != Op::Cast || index.arg(0).type().element() != kUInt8 ||
      !table->type.is_integer() || table->type.bits != 8 || table.size().as_int() != UINT8_MAX + 1)
    return nullptr;
  llvm::Type* bytes = type_of(index.arg(0).type());
  const std::string name = fmt::format("look_up_table.{}", lanes);
  llvm::Function* routine = module().getFunction(name);
  if (routine == nullptr) {
    routine = declare(module(), name, bytes, {builder.getPtrTy(), bytes}, false);
    Emitter body(routine);
    llvm::IRBuilder<>& code = body.builder;
    Value* result = llvm::PoisonValue::get(bytes);
    for (uint64_t lane = 0; lane < static_cast<uint64_t>(lanes); ++lane) {
      Value* at =
          code.CreateZExt(code.CreateExtractElement(routine->getArg(1), lane), code.getInt64Ty());
      Value* place = code.CreateGEP(code.getInt8Ty(), routine->getArg(0), at);
      result = code.CreateInsertElement(result, code.CreateLoad(code.getInt8Ty(), place), lane);
    }
    code.CreateRet(result);
  }
  return builder.CreateCall(routine, {buffers.at(table), emit(index.arg(0))});
}

Value* Emitter::load_words(const Expr& join) {
  const Expr& first = join.arg(0).arg(0);
  const auto parts = std::ssize(join->args);
  const auto start_of = [&](const Expr& part) {
    const Expr index = part->buffer.offset(part->args);
    return index.type().is_vector() ? (stride_of(index) == parts ? index.arg(0) : Expr()) : index;
  };
  if (!start_of(first)) return nullptr;
  const Polynomial origin = Polynomial::of(start_of(first));
  for (int64_t at = 1; at < parts; ++at) {
    const Expr start = start_of(join.arg(static_cast<size_t>(at)).arg(0));
    if (!start || Polynomial::of(start) - origin != at) return nullptr;
  }
  return builder.CreateAlignedLoad(type_of(join.type()), address(first->buffer, start_of(first)),
                                   kUnaligned);
}

/// Each round swaps the off-diagonal blocks of half the size before.
void Emitter::load_square(const Exprs& columns) {
  const Buffer& buffer = columns[0]->buffer;
  const int lanes = columns[0].type().lanes;
  const int width = static_cast<int>(columns.size());
  Value* mask = columns[0].op() == Op::MaskedLoad ? emit(columns[0].arg(1)) : nullptr;
  const llvm::SmallVector<int, 16> widening = llvm::createSequentialMask(
      0, static_cast<unsigned>(width), static_cast<unsigned>(lanes - width));
  std::vector<Value*> rows;
  rows.reserve(static_cast<size_t>(lanes));
  for (int row = 0; row < lanes; ++row) {
    const Expr first = lane_of(columns[0].arg(0), row);
    Value* part = mask == nullptr
                      ? load_raw(buffer, make_ramp(first, 1, width), nullptr)
                      : load_or(builder.CreateExtractElement(mask, static_cast<uint64_t>(row)),
                                buffer, first, width, {buffer->type, 0});
    rows.push_back(builder.CreateShuffleVector(part, widening));
  }
  for (int size = lanes / 2; size > 0; size /= 2) {
    std::vector<int> low;
    std::vector<int> high;
    for (int lane = 0; lane < lanes; ++lane) {
      low.push_back((lane & size) != 0 ? lanes + lane - size : lane);
      high.push_back(low.back() + size);
    }
    const auto apart = static_cast<size_t>(size);
    for (size_t row = 0; row < rows.size(); ++row) {
      if ((row & apart) != 0) continue;
      Value* first = rows[row];
      rows[row] = builder.CreateShuffleVector(first, rows[row + apart], low);
      rows[row + apart] = builder.CreateShuffleVector(first, rows[row + apart], high);
    }
  }
  for (size_t column = 0; column < columns.size(); ++column)
    recent_loads.value()[columns[column]] = rows[column];
}

/// Lanes that are masked go to a spare element instead, so that none needs a branch.
Value* Emitter::move_each_lane(Value* addresses, Value* mask, Value* value, bool is_store) {
  const auto lanes = llvm::cast<llvm::FixedVectorType>(value->getType())->getNumElements();
  llvm::Type* element = value->getType()->getScalarType();
  Value* spare = stack_slot(element);
  builder.CreateStore(llvm::Constant::getNullValue(element), spare);
  addresses = builder.CreateSelect(mask, addresses, builder.CreateVectorSplat(lanes, spare));
  for (uint64_t lane = 0; lane < lanes; ++lane) {
    Value* where = builder.CreateExtractElement(addresses, lane);
    if (is_store) {
      builder.CreateAlignedStore(builder.CreateExtractElement(value, lane), where, kUnaligned);
    } else {
      value = builder.CreateInsertElement(
          value, builder.CreateAlignedLoad(element, where, kUnaligned), lane);
    }
  }
  return value;
}

/// Masked gathers and scatters are mostly for tails and borders, so each module has one copy, which
/// is called.
Value* Emitter::move_lanes(Value* addresses, Value* mask, Value* value, bool is_store) {
  if (llvm::isa<llvm::Constant>(mask)) {
    if (!is_store)
      return builder.CreateMaskedGather(value->getType(), addresses, kUnaligned, mask, value);
    return builder.CreateMaskedScatter(value, addresses, kUnaligned, mask);
  }
  llvm::Function*& mover = lane_movers_[{value->getType(), is_store}];
  if (mover == nullptr) {
    mover = declare(module(), is_store ? "scatter" : "gather", value->getType(),
                    {addresses->getType(), mask->getType(), value->getType()}, false);
    Emitter body(mover);
    body.builder.CreateRet(
        body.move_each_lane(mover->getArg(0), mover->getArg(1), mover->getArg(2), is_store));
  }
  return builder.CreateCall(mover, {addresses, mask, value});
}

Value* Emitter::load_raw(const Buffer& buffer, const Expr& index, Value* mask) {
  const int lanes = index.type().lanes;
  llvm::Type* type = memory_type_of(buffer->type.with_lanes(lanes));
  if (lanes == 1) return builder.CreateAlignedLoad(type, address(buffer, index), kUnaligned);
  const std::optional<int64_t> stride = stride_of(index);
  if (stride == 0) {
    Value* wanted = builder.getTrue();
    if (mask != nullptr) wanted = builder.CreateOrReduce(mask);
    return builder.CreateVectorSplat(lanes,
                                     load_or(wanted, buffer, index.arg(0), 1, {buffer->type, 0}));
  }
  if (mask != nullptr && !is_whole_stack_vector(buffer, index)) {
    Value* zero = llvm::Constant::getNullValue(type);
    if (stride == 1)
      return builder.CreateMaskedLoad(type, address(buffer, index.arg(0)), kUnaligned, mask, zero);
    return move_lanes(address(buffer, index), mask, zero, false);
  }
  if (stride && std::abs(*stride) <= kMaxShuffledStride) {
    const int step = static_cast<int>(*stride);
    const int lowest = step < 0 ? lanes - 1 : 0;
    llvm::Type* run = memory_type_of(buffer->type.with_lanes((lanes - 1) * std::abs(step) + 1));
    Value* all =
        builder.CreateAlignedLoad(run, address(buffer, lane_of(index, lowest)), kUnaligned);
    std::vector<int> picks(static_cast<size_t>(lanes));
    for (int lane = 0; lane < lanes; ++lane)
      picks[static_cast<size_t>(lane)] = (lane - lowest) * step;
    return step == 1 ? all : builder.CreateShuffleVector(all, picks);
  }
  // Separate loads are about as fast as a gather instruction at its best, and often much faster.
  Value* result = llvm::PoisonValue::get(type);
  const std::vector<Value*> addresses = lane_addresses(buffer, index);
  for (size_t lane = 0; lane < addresses.size(); ++lane) {
    result = builder.CreateInsertElement(
        result, builder.CreateAlignedLoad(type->getScalarType(), addresses[lane], kUnaligned),
        lane);
  }
  return result;
}

std::vector<Value*> Emitter::lane_addresses(const Buffer& buffer, const Expr& index) {
  Value* indices = index.op() == Op::Ramp ? nullptr : emit(index);
  std::vector<Value*> addresses;
  addresses.reserve(static_cast<size_t>(index.type().lanes));
  for (int lane = 0; lane < index.type().lanes; ++lane) {
    addresses.push_back(
        indices == nullptr
            ? address(buffer, lane_of(index, lane))
            : address(buffer, builder.CreateExtractElement(indices, static_cast<uint64_t>(lane))));
  }
  return addresses;
}

Value* Emitter::load_or(Value* condition, const Buffer& buffer, const Expr& first, int lanes,
                        const Scalar& fallback) {
  const DType type = stored_type(buffer->type);
  llvm::Constant* values = constant({type, fallback.bits}, lanes);
  llvm::Constant*& spare = fallbacks_[values];
  if (spare == nullptr) {
    auto* global = new llvm::GlobalVariable(module(), values->getType(), true,
                                            llvm::GlobalValue::PrivateLinkage, values);
    global->setAlignment(llvm::Align(kStackAlignment));
    spare = global;
  }
  return builder.CreateAlignedLoad(values->getType(),
                                   builder.CreateSelect(condition, address(buffer, first), spare),
                                   kUnaligned);
}

Value* Emitter::guarded_load(const Expr& e) {
  const Expr& loaded = e.arg(1);
  const Expr& fallback = e.arg(2).op() == Op::Broadcast ? e.arg(2).arg(0) : e.arg(2);
  if (e.arg(0).type().is_vector() || fallback.op() != Op::Const ||
      stored_type(e.type()) != e.type())
    return nullptr;
  if (loaded.op() != Op::Load || loaded->buffer.rank() != 1 || loaded.arg(0)->has_data)
    return nullptr;
  const Expr& index = loaded.arg(0);
  if (index.type().is_vector() && stride_of(index) != 1) return nullptr;
  const Expr& first = index.type().is_vector() ? index.arg(0) : index;
  return load_or(emit(e.arg(0)), loaded->buffer, first, e.type().lanes, fallback->scalar());
}

void Emitter::store_strand(const Weave& weave, const Expr& index, Value* value) {
  const Store& first = *weave[0].as<Store>();
  std::map<Expr, Value*>& waiting = strands_[first.buffer];
  waiting[index] = value;
  if (waiting.size() < weave.size()) return;
  const auto values =
      map(weave, [&](const Stmt& each) { return waiting.at(each.as<Store>()->indices[0]); });
  waiting.clear();
  const auto lanes = static_cast<unsigned>(index.type().lanes);
  const auto count = static_cast<unsigned>(weave.size());
  store(first.buffer, make_ramp(first.indices[0].arg(0), 1, static_cast<int>(lanes * count)),
        builder.CreateShuffleVector(llvm::concatenateVectors(builder, values),
                                    llvm::createInterleaveMask(lanes, count)),
        {});
}

void Emitter::store(const Buffer& buffer, const Expr& index, Value* value, const Expr& mask) {
  const int lanes = index.type().lanes;
  value = builder.CreateZExtOrBitCast(value, memory_type_of(buffer->type.with_lanes(lanes)));
  Value* active = mask ? emit(mask) : nullptr;
  if (active != nullptr && is_whole_stack_vector(buffer, index)) {
    value = builder.CreateSelect(active, value, load_raw(buffer, index, nullptr));
    active = nullptr;
  }
  if (lanes == 1 || stride_of(index) == 1) {
    Value* first = address(buffer, lanes == 1 ? index : index.arg(0));
    if (active == nullptr) {
      builder.CreateAlignedStore(value, first, kUnaligned);
    } else {
      builder.CreateMaskedStore(value, first, kUnaligned, active);
    }
  } else if (active != nullptr) {
    move_lanes(address(buffer, index), active, value, true);
  } else {
    const std::vector<Value*> addresses = lane_addresses(buffer, index);
    for (size_t lane = 0; lane < addresses.size(); ++lane) {
      builder.CreateAlignedStore(builder.CreateExtractElement(value, lane), addresses[lane],
                                 kUnaligned);
    }
  }
}

}  // namespace tw
