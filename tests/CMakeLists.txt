find_package(GTest REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS */*_test.cpp)
file(GLOB helper_sources CONFIGURE_DEPENDS helpers/*.cpp)
add_executable(tilewright_tests ${test_sources} ${helper_sources})
tilewright_unite(tilewright_tests)
target_include_directories(tilewright_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(tilewright_tests PRIVATE -O0)
target_compile_definitions(tilewright_tests PRIVATE TILEWRIGHT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(tilewright_tests PRIVATE tw_llm tilewright_api GTest::gmock GTest::gtest_main)
if(TILEWRIGHT_SANITIZE)
  set_source_files_properties(engine/allocation_test.cpp PROPERTIES
                              COMPILE_DEFINITIONS TILEWRIGHT_SANITIZED)
endif()
foreach(shard RANGE 3)
  add_test(NAME cpp_${shard} COMMAND tilewright_tests --gtest_brief=1)
  set_tests_properties(cpp_${shard} PROPERTIES ENVIRONMENT
                       "TILEWRIGHT_CACHE_MB=0;GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}")
endforeach()

set(prefix ${CMAKE_CURRENT_BINARY_DIR}/installed)
add_test(NAME install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
add_test(NAME find_package
         COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/install consumer
                 --build-generator ${CMAKE_GENERATOR} --build-options -DCMAKE_PREFIX_PATH=${prefix}
                 --test-command consumer)
add_test(NAME installed_command COMMAND ${prefix}/${CMAKE_INSTALL_BINDIR}/tilewright --version)
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(find_package installed_command PROPERTIES FIXTURES_REQUIRED installed)
# The tests build these two themselves. This tells the linter their flags.
add_library(consumer OBJECT EXCLUDE_FROM_ALL install/consumer.cpp)
target_link_libraries(consumer PRIVATE tilewright_api)
add_library(aarch64_runner OBJECT EXCLUDE_FROM_ALL engine/aarch64_runner.cpp)
target_link_libraries(aarch64_runner PRIVATE tw_runtime)

# The thread sanitizer needs only these, so it need not build the compiler.
add_executable(runtime_tests EXCLUDE_FROM_ALL runtime/pool_test.cpp)
target_link_libraries(runtime_tests PRIVATE tw_runtime GTest::gtest_main)
target_compile_definitions(runtime_tests PRIVATE TILEWRIGHT_THREAD_SANITIZER)

add_subdirectory(fuzz)
