#include "execute/native_model.h"

#include "execute/host.h"
#include "execute/idle_list.h"
#include "execute/jit.h"

namespace tw {
namespace {

class NativeModel : public Model {
 public:
  NativeModel(const Program& program, int threads)
      : Model(program.interface),
        threads_(threads),
        pool_(shared_pool(threads)),
        code_(program.objects),
        entry_(code_.entry(run_symbol())),
        weights_(program.weights) {}

 private:
  void execute(std::span<const TensorView> inputs, std::span<Tensor> results,
               Trace* trace) const override {
    const auto context =
        contexts_.borrow([&] { return std::make_unique<CallContext>(pool_, threads_); });
    context->inputs.clear();
    for (const TensorView& input : inputs)
      context->inputs.push_back({input.data, input.dims.data()});
    context->call(entry_, weights_.data(), outputs(), results, trace);
  }

  int threads_;
  std::shared_ptr<TwPool> pool_;
  LoadedCode code_;
  TwEntry entry_;
  Tensor weights_;
  mutable IdleList<CallContext> contexts_;
};

}  // namespace

std::shared_ptr<Model> load_program(const Program& program, int threads) {
  return std::make_shared<NativeModel>(program, threads);
}

}  // namespace tw
