// Loads an exported model: picks its code, maps its weights and sets up its threads.

#include "runtime/library/model.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "runtime/cpus.h"
#include "runtime/library/instructions.h"

namespace tw::library {
namespace {

TwStatus pick_variant(tw_mymodel& model, TwError* error) {
  for (int64_t i = 0; i < tw_description.variant_count; ++i) {
    model.variant = &tw_description.variants[i];
    Message lacks(error);
    lacks << "code for target '" << model.variant->target << "' cannot run here: this CPU lacks ";
    if (can_run(model.variant->target, lacks)) return Message(error).with(TW_OK);
  }
  return TW_UNSUPPORTED_CPU;
}

/// Returns why the file will not do, or null.
const char* map_weights(tw_mymodel& model, int file) {
  const TwWeightsHeader own;
  TwWeightsHeader found;
  const int64_t length = read(file, &found, sizeof(found));
  if (length < 0) return std::strerror(errno);
  if (length != sizeof(found) || std::memcmp(found.magic, own.magic, sizeof(own.magic)) != 0)
    return "it is not a weights file";
  if (found.format != own.format) return "its format is of another version of Tilewright";
  if (std::memcmp(found.id, tw_description.id, sizeof(found.id)) != 0)
    return "it belongs to another export";
  const int64_t bytes = tw_description.weights_file_bytes;
  if (lseek(file, 0, SEEK_END) != bytes) return "it has the wrong size, and may be truncated";
  void* start = mmap(nullptr, static_cast<size_t>(bytes), PROT_READ, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) return std::strerror(errno);
  model.mapping = static_cast<char*>(start);
  return nullptr;
}

TwStatus load_weights(tw_mymodel& model, const char* path, TwError* error) {
  if (path == nullptr) {
    if (tw_description.weights_file_bytes == sizeof(TwWeightsHeader)) return TW_OK;
    return (Message(error) << "the model needs the path of its weights").with(TW_BAD_WEIGHTS);
  }
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  const char* cause = file < 0 ? std::strerror(errno) : map_weights(model, file);
  if (file >= 0) close(file);
  if (cause == nullptr) return TW_OK;
  return (Message(error) << "cannot use '" << path << "' as the weights of '"
                         << tw_description.info.name << "': " << cause)
      .with(TW_BAD_WEIGHTS);
}

TwStatus set_up_threads(tw_mymodel& model, TwError* error) {
  int64_t& threads = model.options.threads;
  if (threads == 0) threads = tw_available_cpus();
  if (threads < 0 || threads > kTwMaxThreads) {
    return (Message(error) << "the number of threads must be from 0 to " << kTwMaxThreads
                           << ", but is " << threads)
        .with(TW_INVALID_ARGUMENT);
  }
  if (model.options.parallel_for != nullptr) return TW_OK;
  model.pool = tw_pool_create(threads);
  if (model.pool != nullptr) return TW_OK;
  return (Message(error) << "out of memory for a pool of threads").with(TW_OUT_OF_MEMORY);
}

}  // namespace
}  // namespace tw::library

const TwInfo* tw_mymodel_info() { return &tw_description.info; }

TwStatus tw_mymodel_load(const char* weights_path, const TwOptions* options, tw_mymodel** model,
                         TwError* error) {
  using namespace tw::library;
  if (model == nullptr)
    return (Message(error) << "there is no place for the model").with(TW_INVALID_ARGUMENT);
  *model = nullptr;
  auto* made = static_cast<tw_mymodel*>(std::calloc(1, sizeof(tw_mymodel)));
  if (made == nullptr) return (Message(error) << "out of memory").with(TW_OUT_OF_MEMORY);
  if (options != nullptr) made->options = *options;
  TwStatus status = pick_variant(*made, error);
  if (status == TW_OK) status = load_weights(*made, weights_path, error);
  if (status == TW_OK) status = set_up_threads(*made, error);
  if (status == TW_OK) {
    *model = made;
  } else {
    tw_mymodel_unload(made);
  }
  return status;
}

void tw_mymodel_unload(tw_mymodel* model) {
  if (model == nullptr) return;
  tw_pool_destroy(model->pool);
  if (model->mapping != nullptr)
    munmap(model->mapping, static_cast<size_t>(tw_description.weights_file_bytes));
  std::free(model);
}

const char* tw_mymodel_target(const tw_mymodel* model) {
  return model != nullptr ? model->variant->target : "";
}
