file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tilewright_api SHARED ${sources})
tilewright_unite(tilewright_api)
add_library(Tilewright::Tilewright ALIAS tilewright_api)
set_target_properties(tilewright_api PROPERTIES OUTPUT_NAME tilewright EXPORT_NAME Tilewright
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_include_directories(tilewright_api PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tilewright_api PRIVATE tw_llm)
target_compile_features(tilewright_api PUBLIC cxx_std_20)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tilewright)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(TilewrightConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS tilewright_api EXPORT Tilewright INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(EXPORT Tilewright NAMESPACE Tilewright:: FILE TilewrightConfig.cmake
        DESTINATION ${package_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/TilewrightConfigVersion.cmake
        DESTINATION ${package_folder})
