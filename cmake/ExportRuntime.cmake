# Links the sources that follow into NAME.bc.
function(tilewright_add_bitcode name compile)
  set(units "")
  foreach(source IN LISTS ARGN)
    cmake_path(GET source STEM stem)
    set(unit ${CMAKE_CURRENT_BINARY_DIR}/${name}-${stem}.bc)
    list(APPEND units ${unit})
    add_custom_command(
      OUTPUT ${unit}
      COMMAND ${compile} -MD -MF ${unit}.d -emit-llvm -c ${source} -o ${unit}
      DEPENDS ${source}
      DEPFILE ${unit}.d)
  endforeach()
  add_custom_command(
    OUTPUT ${name}.bc
    COMMAND ${LLVM_LINK} ${units} -o ${name}.bc
    DEPENDS ${units})
endfunction()

# Builds the runtime of exported libraries as bitcode, for each architecture whose C and C++ headers
# are here, and embeds it in `target` with the templates of an export.
function(tilewright_embed_export_runtime target)
  set(root ${PROJECT_SOURCE_DIR}/src)
  file(GLOB sources CONFIGURE_DEPENDS ${root}/runtime/library/*.cpp)
  list(APPEND sources ${root}/runtime/arena.cpp ${root}/runtime/cpus.cpp ${root}/runtime/pool.cpp)
  file(GLOB language_sources CONFIGURE_DEPENDS ${root}/llm/library/*.cpp ${root}/llm/text/portable/*.cpp)
  file(GLOB files CONFIGURE_DEPENDS ${root}/export/*.in ${root}/export/web/*.js
       ${root}/export/web/*.in ${root}/llm/library/*.in)
  list(APPEND files ${root}/runtime/library/tw_mymodel.h ${root}/llm/library/tw_mymodel_language.h)

  foreach(architecture x86_64 aarch64)
    # None of these may bring in a function that an old glibc or a plain C program lacks.
    set(compile ${CLANGXX} --target=${architecture}-linux-gnu -std=c++20 -O2 -fPIC -fno-exceptions
                -fno-rtti -ffp-contract=off -fno-stack-protector -U_FORTIFY_SOURCE -I${root})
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

    tilewright_add_bitcode(${architecture} "${compile}" ${sources})
    tilewright_add_bitcode(${architecture}_language "${compile}" ${language_sources})
    list(APPEND files ${CMAKE_CURRENT_BINARY_DIR}/${architecture}.bc
         ${CMAKE_CURRENT_BINARY_DIR}/${architecture}_language.bc)
  endforeach()

  add_custom_command(
    OUTPUT embedded_files.cpp
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DOUTPUT=embedded_files.cpp
            -P ${PROJECT_SOURCE_DIR}/cmake/EmbedFiles.cmake
    DEPENDS ${files}
    VERBATIM)
  target_sources(${target} PRIVATE embedded_files.cpp)
endfunction()
