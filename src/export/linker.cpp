#include "export/linker.h"

#include <lld/Common/Driver.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/Signals.h>

#include <mutex>

#include "support/algorithm.h"
#include "support/error.h"
#include "support/files.h"
#include "support/scratch_folder.h"

LLD_HAS_DRIVER(elf)
LLD_HAS_DRIVER(wasm)

namespace tw {

std::string run_linker(const std::vector<std::string>& arguments,
                       const std::map<std::string, std::string>& files, ObjectFormat format) {
  const ScratchFolder folder;
  for (const auto& [name, content] : files) write_file(folder / name, content);
  const std::string output = folder / "output";
  const std::vector<std::string> line = concat(
      {format == ObjectFormat::Elf ? "ld.lld" : "wasm-ld", "--threads=1", "-o", output},
      map(arguments,
          [&](const std::string& word) { return files.contains(word) ? folder / word : word; }));

  // The linker keeps its state in globals.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::string log;
  llvm::raw_string_ostream stream(log);
  const lld::Result result =
      lld::lldMain(map(line, std::mem_fn(&std::string::c_str)), stream, stream,
                   {{lld::Gnu, &lld::elf::link}, {lld::Wasm, &lld::wasm::link}});
  // It has taken over the application's signals, to remove its output if one comes.
  llvm::sys::unregisterHandlers();
  if (result.retCode != 0) fail("cannot link the library: {}", log);
  return std::string(map_file(output).view);
}

std::string make_archive(const std::string& member_name, const std::string& object) {
  const llvm::NewArchiveMember member(llvm::MemoryBufferRef(object, member_name));
  auto archive = llvm::writeArchiveToBuffer(member, llvm::SymtabWritingMode::NormalSymtab,
                                            llvm::object::Archive::K_GNU, true, false);
  if (!archive) throw InternalError(llvm::toString(archive.takeError()));
  return (*archive)->getBuffer().str();
}

}  // namespace tw
