find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

include(bindings/runtime.cmake)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${runtime_bindings}
  bindings/data.cc bindings/inspector.cc bindings/nodes.cc bindings/quantizer.cc bindings/steps.cc)
target_link_libraries(_core PRIVATE dpuforge_inspector dpuforge_steps)
target_compile_definitions(_core PRIVATE DPUFORGE_VERSION="${PROJECT_VERSION}")
install(TARGETS _core LIBRARY DESTINATION dpuforge)

# This imports the module, which a plain Python cannot do if it has a sanitizer.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  nanobind_add_stub(_core_stub MODULE _core OUTPUT _core.pyi PYTHON_PATH . DEPENDS _core)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION dpuforge)
endif()
