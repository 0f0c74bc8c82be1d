// Runs an exported model: checks the arguments, and hosts the compiled plan.

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <new>

#include "runtime/arena.h"
#include "runtime/float_mode.h"
#include "runtime/library/foreign_pool.h"
#include "runtime/library/message.h"
#include "runtime/library/model.h"

using tw::library::Message;

namespace {

const TwInfo& info() { return tw_description.info; }

bool overlap(const void* a, int64_t a_bytes, const void* b, int64_t b_bytes) {
  const auto a_start = reinterpret_cast<intptr_t>(a);
  const auto b_start = reinterpret_cast<intptr_t>(b);
  return a_bytes > 0 && b_bytes > 0 && a_start < b_start + b_bytes && b_start < a_start + a_bytes;
}

/// Whether the memory overlaps any of the arrays but the one at `except`.
bool overlaps_any(const void* start, int64_t bytes, const TwArray* arrays, int64_t count,
                  int64_t except = -1) {
  for (int64_t i = 0; i < count; ++i) {
    if (i != except && overlap(start, bytes, arrays[i].data, tw_bytes_of(&arrays[i]))) return true;
  }
  return false;
}

}  // namespace

struct tw_mymodel_context : TwContext {
  tw_mymodel* model;
  TwArena arena;
  /// Two regions per output, so that one can feed the run that fills the other.
  TwArena results;
  std::atomic<bool> is_running;

  // These are of the current run. The plan's view of the inputs lies right after this object.
  const TwArray* inputs;
  TwArray* outputs;
  TwError* error;
  TwStatus status;

  static tw_mymodel_context& of(TwContext* base) { return *static_cast<tw_mymodel_context*>(base); }
  TwTensor* tensors() { return reinterpret_cast<TwTensor*>(this + 1); }

  Message fail(TwStatus cause = TW_INVALID_ARGUMENT) {
    status = cause;
    return Message(error);
  }

  void* take(TwArena& from, int64_t region, int64_t bytes) {
    void* memory = tw_arena_reserve(&from, region, bytes);
    if (memory == nullptr)
      fail(TW_OUT_OF_MEMORY) << "out of memory: this run needs a block of " << bytes << " bytes";
    return memory;
  }

  bool is_to_fill_in(const TwArray& output) const {
    for (int64_t i = 0; i < results.count; ++i) {
      if (output.data == tw_arena_start(&results, i)) return true;
    }
    return output.data == nullptr;
  }

  void check_array(const char* role, const TwValue& declared, const TwArray& given) {
    const int64_t bytes = tw_bytes_of(&given);
    if (given.type != declared.type || given.rank != declared.rank || bytes < 0) {
      fail() << role << " '" << declared.name << "' must be " << declared << ", but is " << given;
    } else if (given.data == nullptr && bytes > 0) {
      fail() << role << " '" << declared.name << "' has no data";
    }
  }

  void check_arguments() {
    const int64_t input_count = info().input_count;
    if ((inputs == nullptr && input_count > 0) || (outputs == nullptr && info().output_count > 0))
      fail() << "the list of inputs or of outputs is missing";
    for (int64_t i = 0; i < input_count && status == TW_OK; ++i)
      check_array("input", info().inputs[i], inputs[i]);
    for (int64_t i = 0; i < input_count && status == TW_OK; ++i) {
      if (info().inputs[i].is_written != 0 &&
          overlaps_any(inputs[i].data, tw_bytes_of(&inputs[i]), inputs, input_count, i))
        fail() << "the output '" << info().inputs[i].name << "' overlaps another argument";
    }
    for (int64_t i = 0; i < info().output_count && status == TW_OK; ++i) {
      if (is_to_fill_in(outputs[i])) {
        outputs[i] = {};
        continue;
      }
      check_array("output", info().outputs[i], outputs[i]);
      const int64_t bytes = tw_bytes_of(&outputs[i]);
      if (status == TW_OK && (overlaps_any(outputs[i].data, bytes, inputs, input_count) ||
                              overlaps_any(outputs[i].data, bytes, outputs, i)))
        fail() << "output '" << info().outputs[i].name << "' overlaps an input or another output";
    }
  }

  /// The first of the output's regions that holds no input.
  void* fill_in(int64_t index, TwArray made) {
    for (int64_t region = 2 * index; region < 2 * index + 2; ++region) {
      const TwPages pages = region < results.count ? results.regions[region] : TwPages{};
      if (overlaps_any(pages.start, pages.bytes, inputs, info().input_count)) continue;
      made.data = take(results, region, tw_bytes_of(&made));
      outputs[index] = made;
      return made.data;
    }
    fail() << "an input is an output of a run before the last, and those do not last";
    return nullptr;
  }

  void* provide_output(int64_t index, const int64_t* dims) {
    const TwValue& declared = info().outputs[index];
    const size_t dims_bytes = static_cast<size_t>(declared.rank) * sizeof(int64_t);
    TwArray made = {nullptr, declared.type, declared.rank};
    std::memcpy(made.dims, dims, dims_bytes);
    if (is_to_fill_in(outputs[index])) return fill_in(index, made);
    if (std::memcmp(outputs[index].dims, dims, dims_bytes) == 0) return outputs[index].data;
    fail() << "output '" << declared.name << "' is " << made << ", but the array given for it is "
           << outputs[index];
    return nullptr;
  }

  void connect() {
    workers = model->options.threads;
    parallel_for = [](TwContext* base, TwTask task, const void* closure, int64_t count) {
      const tw_mymodel& owner = *of(base).model;
      if (owner.pool != nullptr) {
        tw_pool_run(owner.pool, task, closure, count);
      } else {
        tw::library::run_on_foreign_pool(owner.options, task, closure, count);
      }
    };
    reserve = [](TwContext* base, int64_t region, int64_t bytes) {
      return of(base).take(of(base).arena, region, bytes);
    };
    make_output = [](TwContext* base, int64_t index, const int64_t* dims) {
      return of(base).provide_output(index, dims);
    };
    report = [](TwContext* base, const char* text, const int64_t* values) {
      for (Message message = of(base).fail(); *text != '\0'; ++text) {
        if (text[0] == '{' && text[1] == '}') {
          message << *values++;
          ++text;
        } else {
          message << *text;
        }
      }
    };
  }

  TwStatus run() {
    status = TW_OK;
    check_arguments();
    if (status != TW_OK) return status;
    for (int64_t i = 0; i < info().input_count; ++i)
      tensors()[i] = {inputs[i].data, inputs[i].dims};
    char* weights = model->mapping;
    if (weights != nullptr) weights += model->variant->weights_offset;
    const tw::DefaultFloatMode mode;
    model->variant->entry(this, tensors(), weights);
    return status;
  }
};

TwStatus tw_mymodel_create_context(tw_mymodel* model, tw_mymodel_context** context,
                                   TwError* error) {
  if (context != nullptr) *context = nullptr;
  if (model == nullptr || context == nullptr)
    return (Message(error) << "a context needs a model and a place").with(TW_INVALID_ARGUMENT);
  void* memory = std::malloc(sizeof(tw_mymodel_context) +
                             static_cast<size_t>(info().input_count) * sizeof(TwTensor));
  if (memory == nullptr) return (Message(error) << "out of memory").with(TW_OUT_OF_MEMORY);
  *context = new (memory) tw_mymodel_context{{}, model};
  (*context)->connect();
  return TW_OK;
}

void tw_mymodel_destroy_context(tw_mymodel_context* context) {
  if (context == nullptr) return;
  tw_arena_release(&context->arena);
  tw_arena_release(&context->results);
  std::free(context);
}

TwStatus tw_mymodel_run(tw_mymodel_context* context, const TwArray* inputs, TwArray* outputs,
                        TwError* error) {
  if (context == nullptr)
    return (Message(error) << "the context is missing").with(TW_INVALID_ARGUMENT);
  if (context->is_running.exchange(true)) {
    return (Message(error) << "the context is already running. Give each thread its own")
        .with(TW_INVALID_ARGUMENT);
  }
  context->inputs = inputs;
  context->outputs = outputs;
  context->error = error;
  const TwStatus status = context->run();
  context->is_running = false;
  return status;
}
