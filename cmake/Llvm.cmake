# Defines tw_llvm: the parts of LLVM and lld that we use, as static libraries. The shared LLVM has
# twenty targets and needs Z3, ICU, libxml2 and libedit.
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
find_library(LLD_ELF lldELF HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)
find_library(LLD_WASM lldWasm HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)
find_library(LLD_COMMON lldCommon HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)
find_package(ZLIB REQUIRED)
find_library(LIBZSTD zstd REQUIRED)

# The runtime of exports is bitcode of this LLVM's version.
set(llvm_tools PATHS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)
find_program(CLANGXX clang++ ${llvm_tools})
find_program(LLVM_LINK llvm-link ${llvm_tools})

add_library(tw_llvm INTERFACE)
target_link_libraries(tw_llvm INTERFACE ${LLD_ELF} ${LLD_WASM} ${LLD_COMMON} ZLIB::ZLIB ${LIBZSTD})

if(TILEWRIGHT_SANITIZE)
  # In one binary, LLVM would call our instrumented copies of its inline functions.
  target_link_libraries(tw_llvm INTERFACE LLVM)
  # Not ALL, since the sanitizer's own runtime is a static library too.
  target_link_options(tw_llvm INTERFACE LINKER:--exclude-libs=liblldELF.a
                      LINKER:--exclude-libs=liblldWasm.a LINKER:--exclude-libs=liblldCommon.a)
  return()
endif()

# The targets that initialize_llvm registers.
set(used_targets AArch64 WebAssembly X86)

# lld registers every target and plugin that LLVM was built with, which would link them all.
set(omitted_targets ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM omitted_targets ${used_targets})
list(TRANSFORM omitted_targets REPLACE ".+" "OMIT(\\0)")
list(JOIN omitted_targets "\n" omitted_targets)
configure_file(${CMAKE_CURRENT_LIST_DIR}/llvm_omitted.cpp.in llvm_omitted.cpp @ONLY)
add_library(tw_llvm_omitted STATIC ${CMAKE_CURRENT_BINARY_DIR}/llvm_omitted.cpp)
target_include_directories(tw_llvm_omitted SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
foreach(library LLVMSupport LLVMExtensions)
  get_target_property(needs ${library} INTERFACE_LINK_LIBRARIES)
  list(FILTER needs EXCLUDE REGEX "z3|Polly")
  set_target_properties(${library} PROPERTIES INTERFACE_LINK_LIBRARIES "${needs}")
endforeach()

set(components DebugInfoDWARF IRReader Linker LTO Option OrcJIT Passes)
foreach(target IN LISTS used_targets)
  list(APPEND components ${target}AsmParser ${target}CodeGen)
endforeach()
list(TRANSFORM components PREPEND LLVM)
target_link_libraries(tw_llvm INTERFACE tw_llvm_omitted ${components})

if(NOT APPLE)
  # PyTorch, Mesa or PoCL may bring another LLVM into the process, so ours exports no symbol.
  target_link_options(tw_llvm INTERFACE LINKER:--exclude-libs=ALL,--gc-sections,--as-needed)
  # lld links all of this in about a second.
  find_program(LD_LLD ld.lld ${llvm_tools})
  target_link_options(tw_llvm INTERFACE -B${LLVM_TOOLS_BINARY_DIR} -fuse-ld=lld)
endif()
