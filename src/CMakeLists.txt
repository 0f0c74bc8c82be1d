# Each folder is a library that links only the folders it may use.
function(tilewright_folder path)
  cmake_path(GET path FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${path}/*.cpp)
  # A subfolder that is a library of its own comes first, and keeps its files.
  list(REMOVE_ITEM sources ${taken_sources})
  set(taken_sources ${taken_sources} ${sources} PARENT_SCOPE)
  add_library(tw_${name} STATIC ${sources})
  tilewright_unite(tw_${name})
  target_include_directories(tw_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(tw_${name} PUBLIC ${ARGN})
endfunction()

tilewright_folder(support fmt::fmt Threads::Threads ${LIBZIP} ${CMAKE_DL_LIBS})
tilewright_folder(ir tw_support)
tilewright_folder(arith tw_ir)
tilewright_folder(schedule tw_arith)
tilewright_folder(script tw_ir)
tilewright_folder(target tw_support)
tilewright_folder(runtime Threads::Threads)
target_compile_options(tw_runtime PRIVATE -O2 -fno-exceptions -fno-rtti)
set_target_properties(tw_runtime PROPERTIES UNITY_BUILD OFF)
tilewright_folder(device tw_target)
tilewright_folder(lower tw_arith tw_target)
tilewright_folder(plan tw_arith)
tilewright_folder(codegen tw_lower tw_plan tw_llvm)
target_include_directories(tw_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
tilewright_folder(rules tw_schedule tw_target)
tilewright_folder(graph tw_plan tw_target)
tilewright_folder(ops tw_graph)
tilewright_folder(import/onnx tw_ops)
tilewright_folder(import/fx tw_ops)
tilewright_folder(import/gguf tw_ops)
tilewright_folder(import/families tw_gguf)
tilewright_folder(import/hub tw_gguf)
tilewright_folder(program tw_plan tw_runtime)
tilewright_folder(compile tw_graph tw_rules tw_codegen tw_program)
# The JIT shares LLVM's start-up and its errors with the code generator.
tilewright_folder(execute tw_program tw_device tw_codegen)
target_include_directories(tw_execute SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
tilewright_folder(export tw_compile tw_execute)
target_include_directories(tw_export SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
tilewright_embed_export_runtime(tw_export)
tilewright_folder(cache tw_program)
tilewright_folder(engine tw_onnx tw_fx tw_script tw_export tw_cache)
tilewright_folder(llm/text tw_gguf ${LIBPCRE2} ${LIBUTF8PROC})
# This is compiled here too, so that the compiler's warnings and clang-tidy reach it.
tilewright_folder(llm/library tw_runtime)
tilewright_folder(llm tw_engine tw_families tw_hub tw_text ${LIBSTB})
# The sampler reads each logit of each token, and quantising each weight.
set_source_files_properties(llm/text/portable/drawing.cpp llm/text/grammar/constraint.cpp
                            import/gguf/quantize.cpp llm/pictures/resampling.cpp
                            PROPERTIES COMPILE_OPTIONS -O2)

# The cache keeps apart what different compilers made.
file(GLOB_RECURSE all_sources CONFIGURE_DEPENDS *.cpp *.h)
add_custom_command(
  OUTPUT build_id.cpp
  COMMAND ${CMAKE_COMMAND} -DSOURCES=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=build_id.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/WriteBuildId.cmake
  DEPENDS ${all_sources})
target_sources(tw_cache PRIVATE build_id.cpp)
# Whole models are hashed at every start.
set_source_files_properties(support/digest.cpp PROPERTIES COMPILE_OPTIONS -O3)
if(TILEWRIGHT_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # These call generated code, and this check reads the bytes before a function, which it lacks.
  set_source_files_properties(execute/host.cpp runtime/pool.cpp PROPERTIES
                              COMPILE_OPTIONS -fno-sanitize=function)
endif()
# Scheduling and lowering spend most of their time here.
set(hot_level -O2)
if(TILEWRIGHT_SANITIZE)
  set(hot_level -O1)
endif()
target_compile_options(tw_ir PRIVATE ${hot_level})
target_compile_options(tw_arith PRIVATE ${hot_level})
