# Each folder is a library that links only the folders it may use.
function(tilewright_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(tw_${name} STATIC ${sources})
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
tilewright_folder(codegen tw_lower tw_plan ${LLD_ELF} ${LLD_COMMON} ZLIB::ZLIB ${LIBZSTD} LLVM)
target_include_directories(tw_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
# Another library in the process may have an lld of its own.
if(NOT APPLE)
  target_link_options(tw_codegen INTERFACE LINKER:--exclude-libs=liblldELF.a
                      LINKER:--exclude-libs=liblldCommon.a)
endif()
tilewright_folder(rules tw_schedule tw_target)
tilewright_folder(graph tw_plan tw_target)
tilewright_folder(onnx tw_graph)
tilewright_folder(gguf tw_graph)
tilewright_folder(driver tw_codegen tw_device tw_onnx tw_rules tw_runtime tw_script)
tilewright_embed_export_runtime(tw_driver)
tilewright_folder(llm tw_driver tw_gguf ${LIBPCRE2})

# The cache keeps apart what different compilers made.
file(GLOB_RECURSE all_sources CONFIGURE_DEPENDS *.cpp *.h)
add_custom_command(
  OUTPUT build_id.cpp
  COMMAND ${CMAKE_COMMAND} -DSOURCES=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=build_id.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/WriteBuildId.cmake
  DEPENDS ${all_sources})
target_sources(tw_driver PRIVATE build_id.cpp)
# Whole models are hashed at every start.
set_source_files_properties(support/digest.cpp PROPERTIES COMPILE_OPTIONS -O3)
if(TILEWRIGHT_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # These call generated code, and this check reads the bytes before a function, which it lacks.
  set_source_files_properties(driver/host.cpp runtime/pool.cpp PROPERTIES
                              COMPILE_OPTIONS -fno-sanitize=function)
endif()
if(TILEWRIGHT_SANITIZE)
  # The tests spend most of their time here.
  target_compile_options(tw_ir PRIVATE -O1)
  target_compile_options(tw_arith PRIVATE -O1)
endif()
