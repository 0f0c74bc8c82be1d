find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
# In a domain of its own, it translates no other module's exceptions. nanobind has a stable ABI
# from Python 3.12 on, and ignores the request before that.
nanobind_add_module(_core NB_DOMAIN tilewright NB_STATIC STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE
                    ${sources})
tilewright_unite(_core)
# The name of nanobind's own library depends on the ABI.
get_target_property(nanobind_library _core LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX ^nanobind)
target_compile_options(${nanobind_library} PRIVATE -w)
set_target_properties(${nanobind_library} PROPERTIES UNITY_BUILD OFF)
target_compile_definitions(_core PRIVATE TILEWRIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE tw_llm tw_command)

if(SKBUILD)
  install(TARGETS _core DESTINATION tilewright COMPONENT wheel EXCLUDE_FROM_ALL)
  install(FILES _tilewright_command.py DESTINATION . COMPONENT wheel EXCLUDE_FROM_ALL)
else()
  # Makes the package importable from the build folder, with PYTHONPATH=<build>/python.
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY tilewright)
  file(GLOB python_sources CONFIGURE_DEPENDS tilewright/*)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/tilewright)
  foreach(source IN LISTS python_sources)
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK ${source} ${CMAKE_CURRENT_BINARY_DIR}/tilewright/${name} SYMBOLIC)
  endforeach()
endif()
