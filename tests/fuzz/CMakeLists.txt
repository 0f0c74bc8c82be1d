# Each NAME_fuzzer.cpp tests the folder src/NAME if there is one. Without libFuzzer they are not
# built, but the linter still learns their flags.
file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(source IN LISTS fuzzers)
  cmake_path(GET source STEM fuzzer)
  string(REGEX REPLACE "(.*)_fuzzer" "tw_\\1" folder ${fuzzer})
  if(TILEWRIGHT_FUZZ)
    add_executable(${fuzzer} ${source})
    target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${fuzzer} OBJECT EXCLUDE_FROM_ALL ${source})
  endif()
  target_link_libraries(${fuzzer} PRIVATE tw_support $<TARGET_NAME_IF_EXISTS:${folder}>)
endforeach()

foreach(fuzzer gguf grammar schema template)
  target_link_libraries(${fuzzer}_fuzzer PRIVATE tw_text)
endforeach()
target_link_libraries(gguf_fuzzer PRIVATE tw_families)
