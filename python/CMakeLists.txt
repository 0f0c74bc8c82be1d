find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
# In a domain of its own, it translates no other module's exceptions.
nanobind_add_module(_core NB_DOMAIN tilewright NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
tilewright_unite(_core)
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
target_compile_definitions(_core PRIVATE TILEWRIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE tw_llm)

if(SKBUILD)
  install(TARGETS _core DESTINATION tilewright COMPONENT wheel EXCLUDE_FROM_ALL)
else()
  # Makes the package importable from the build folder, with PYTHONPATH=<build>/python.
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY tilewright)
  file(GLOB python_sources CONFIGURE_DEPENDS tilewright/*.py)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/tilewright)
  foreach(source IN LISTS python_sources)
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK ${source} ${CMAKE_CURRENT_BINARY_DIR}/tilewright/${name} SYMBOLIC)
  endforeach()
endif()
