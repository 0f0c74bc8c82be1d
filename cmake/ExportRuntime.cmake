# Builds the runtime of exported libraries as bitcode, for each architecture whose C and C++ headers
# are here, and embeds it in `target` with the templates of an export.
function(tilewright_embed_export_runtime target)
  set(root ${PROJECT_SOURCE_DIR}/src)
  file(GLOB sources CONFIGURE_DEPENDS ${root}/runtime/library/*.cpp)
  list(APPEND sources ${root}/runtime/arena.cpp ${root}/runtime/cpus.cpp ${root}/runtime/pool.cpp)
  file(GLOB headers CONFIGURE_DEPENDS ${root}/runtime/*.h ${root}/runtime/library/*.h)
  file(GLOB files CONFIGURE_DEPENDS ${root}/export/*.in)
  list(APPEND files ${root}/runtime/library/tw_mymodel.h)

  foreach(architecture x86_64 aarch64)
    # None of these may bring in a function that an old glibc or a plain C program lacks.
    set(compile ${CLANGXX} --target=${architecture}-linux-gnu -std=c++20 -O2 -fPIC -fno-exceptions
                -fno-rtti -fno-stack-protector -U_FORTIFY_SOURCE -I${root})
    if(architecture STREQUAL aarch64)
      list(APPEND compile -mno-outline-atomics)
    endif()
    execute_process(COMMAND ${compile} -fsyntax-only ${root}/runtime/pool.cpp
                    RESULT_VARIABLE failed ERROR_VARIABLE cause)
    if(failed AND architecture STREQUAL CMAKE_SYSTEM_PROCESSOR)
      message(FATAL_ERROR "${CLANGXX} cannot compile the runtime:\n${cause}")
    elseif(failed)
      message(WARNING "There is no g++ for ${architecture}, so this build cannot export for it.")
      continue()
    endif()

    set(units "")
    foreach(source IN LISTS sources)
      cmake_path(GET source STEM name)
      list(APPEND units ${architecture}-${name}.bc)
      add_custom_command(
        OUTPUT ${architecture}-${name}.bc
        COMMAND ${compile} -emit-llvm -c ${source} -o ${architecture}-${name}.bc
        DEPENDS ${source} ${headers})
    endforeach()
    add_custom_command(
      OUTPUT ${architecture}.bc
      COMMAND ${LLVM_LINK} ${units} -o ${architecture}.bc
      DEPENDS ${units})
    list(APPEND files ${CMAKE_CURRENT_BINARY_DIR}/${architecture}.bc)
  endforeach()

  add_custom_command(
    OUTPUT embedded_files.cpp
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DOUTPUT=embedded_files.cpp
            -P ${PROJECT_SOURCE_DIR}/cmake/EmbedFiles.cmake
    DEPENDS ${files}
    VERBATIM)
  target_sources(${target} PRIVATE embedded_files.cpp)
endfunction()
