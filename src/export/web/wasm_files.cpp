#include "export/web/wasm_files.h"

#include "codegen/llvm/assemble.h"
#include "export/linker.h"
#include "export/manifest.h"
#include "export/web/es_module.h"
#include "export/weights.h"
#include "runtime/abi.h"

namespace tw {
namespace {

/// As much as a native thread's kernels may use.
constexpr int kStackBytes = 4 << 20;

// A pointer takes the low half of its field, so the context lies as it does on the host.
static_assert(offsetof(TwContext, report) == 24 && offsetof(TwContext, workers) == 40 &&
              sizeof(TwContext) == 72 && sizeof(TwTensor) == 16);

/// The context of the one thread. Memory and errors are left to wasm.js.
constexpr std::string_view kWasmHost = R"(
declare ptr @reserve(ptr, i64, i64) "wasm-import-module"="host" "wasm-import-name"="reserve"
declare ptr @output(ptr, i64, ptr) "wasm-import-module"="host" "wasm-import-name"="output"
declare void @report(ptr, ptr, ptr) "wasm-import-module"="host" "wasm-import-name"="report"
declare i32 @run(ptr, ptr, ptr)

%field = type {ptr, i32}
@context = private global {[5 x %field], i64, [3 x i64]} {
  [5 x %field] [%field {ptr @in_order, i32 0}, %field {ptr @reserve, i32 0},
                %field {ptr @output, i32 0}, %field {ptr @report, i32 0}, %field zeroinitializer],
  i64 1, [3 x i64] zeroinitializer}

define private void @in_order(ptr %context, ptr %task, ptr %closure, i64 %count) {
  call void %task(ptr %closure, i64 0, i64 %count, i64 0)
  ret void
}

define i32 @call(ptr %inputs, ptr %weights) {
  %status = call i32 @run(ptr @context, ptr %inputs, ptr %weights)
  ret i32 %status
}
)";

std::string link_module(const std::vector<std::string>& objects) {
  std::vector<std::string> arguments = {"--no-entry",
                                        "--export=call",
                                        "--export=__heap_base",
                                        "--strip-all",
                                        "--compress-relocations",
                                        "--stack-first",
                                        fmt::format("-zstack-size={}", kStackBytes)};
  std::map<std::string, std::string> files;
  for (const std::string& object : concat(objects, {assemble({kWasmHost}, Architecture::Wasm)}))
    files[arguments.emplace_back(fmt::format("{}.o", files.size()))] = object;
  return run_linker(arguments, files, ObjectFormat::Wasm);
}

}  // namespace

std::vector<FileContent> wasm_files(const Program& program, const ExportContent& content) {
  const Manifest manifest{content.name, Architecture::Wasm, {"wasm"}};
  std::set<Buffer> written;
  for (size_t i = 0; content.prototype && i < content.prototype->signature.size(); ++i) {
    if (content.prototype->signature[i].is_output) written.insert(program.interface.inputs[i]);
  }
  std::vector<FileContent> files = wasm_module(content.name, program, written);
  files.push_back({"tw_" + content.name + ".wasm", {Bytes::copy_of(link_module(program.objects))}});
  if (program.weights.size() > 0)
    files.push_back({manifest.weights_file(), {bytes_of(program.weights)}});
  files.push_back({std::string(kManifestFile), {Bytes::copy_of(to_json(manifest))}});
  return files;
}

}  // namespace tw
