find_package(GTest REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS */*_test.cpp)
file(GLOB helper_sources CONFIGURE_DEPENDS helpers/*.cpp)
add_executable(tilewright_tests ${test_sources} ${helper_sources})
target_include_directories(tilewright_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(tilewright_tests PRIVATE -O0)
target_link_libraries(tilewright_tests PRIVATE tw_driver tilewright_api GTest::gmock GTest::gtest_main)
add_test(NAME cpp COMMAND tilewright_tests --gtest_brief=1)
