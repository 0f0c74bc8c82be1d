#include "execute/prepare.h"

#include "execute/host.h"
#include "execute/jit.h"

namespace tw {

Program prepare(Program program) {
  const Preparation& work = program.preparation.value();
  program.weights = allocate_weights(work.weight_bytes);
  for (const auto& [offset, tensor] : work.copied)
    std::copy_n(tensor.data(), tensor.byte_size(), program.weights.data() + offset);
  CallContext context(shared_pool(work.threads), work.threads);
  context.inputs = map(work.inputs, [](const Tensor& tensor) {
    return TwTensor{tensor.data(), tensor.dims().data()};
  });
  context.call(LoadedCode(work.objects).entry(work.symbol), program.weights.data());
  program.preparation.reset();
  return program;
}

}  // namespace tw
