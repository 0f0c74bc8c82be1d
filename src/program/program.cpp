#include "program/program.h"

#include "compile/machine_code.h"
#include "execute/host.h"
#include "execute/jit.h"

namespace tw {
namespace {

Tensor prepare_weights(const Module& module, const LoadedCode& code, const std::string& prefix) {
  Tensor weights = allocate_weights(module.weight_bytes);
  for (const auto& [offset, tensor] : module.copied_weights)
    std::copy_n(tensor.data(), tensor.byte_size(), weights.data() + offset);
  CallContext context(shared_pool(module.target.threads), module.target.threads);
  context.inputs = map(module.prepare_inputs, [](const Tensor& tensor) {
    return TwTensor{tensor.data(), tensor.dims().data()};
  });
  context.call(code.entry(prepare_symbol(prefix)), weights.data());
  return weights;
}

}  // namespace

Program make_program(const Module& module, const std::string& prefix) {
  MachineCode code = generate_code(module, CodeForm::Object, Target::named("cpu"), prefix);
  return {module.interface(), std::move(code.run),
          prepare_weights(module, LoadedCode(code.prepare), prefix)};
}

}  // namespace tw
