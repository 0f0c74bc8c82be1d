# The command's code, for the executable and for the Python extension.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tw_command OBJECT ${sources})
tilewright_unite(tw_command)
target_compile_definitions(tw_command PRIVATE TILEWRIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(tw_command PUBLIC tw_server PRIVATE CLI11::CLI11)

add_executable(tilewright_cli standalone/main.cpp)
set_target_properties(tilewright_cli PROPERTIES OUTPUT_NAME tilewright UNITY_BUILD OFF
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(tilewright_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tilewright_cli PRIVATE tw_command)
install(TARGETS tilewright_cli)
