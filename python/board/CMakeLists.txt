# The runtime's Python module, once for each of DPUFORGE_BOARD_PYTHONS. No aarch64 Python can run
# here to be asked, so this takes the headers and nanobind straight from the kit.
include(../bindings/runtime.cmake)
set(nanobind ${DPUFORGE_BOARD_KIT}/nanobind/nanobind)

foreach(release ${DPUFORGE_BOARD_PYTHONS})
  string(REPLACE "." "" digits ${release})
  add_library(core${digits} MODULE ${runtime_bindings} ${nanobind}/src/nb_combined.cpp)
  target_include_directories(core${digits} SYSTEM PRIVATE ${nanobind}/include
    ${nanobind}/ext/robin_map/include ${DPUFORGE_BOARD_KIT}/python${release}/include/python${release})
  target_compile_definitions(core${digits} PRIVATE
    DPUFORGE_RUNTIME_ONLY DPUFORGE_VERSION="${PROJECT_VERSION}" NB_COMPACT_ASSERTIONS)
  target_compile_options(core${digits} PRIVATE -fno-strict-aliasing)
  target_link_libraries(core${digits} PRIVATE dpuforge_data)
  if(release VERSION_LESS 3.12)
    set(tag cpython-${digits}-aarch64-linux-gnu)
  else()  # This one serves the later releases too.
    set(tag abi3)
    target_compile_definitions(core${digits} PRIVATE Py_LIMITED_API=0x030C0000)
  endif()
  set_target_properties(core${digits} PROPERTIES PREFIX "" OUTPUT_NAME _core.${tag})
  install(TARGETS core${digits} DESTINATION dpuforge COMPONENT python EXCLUDE_FROM_ALL)
endforeach()

# These must run on Python 3.9, as pyproject.toml tells ruff.
function(dpuforge_board_files from to)
  foreach(file ${ARGN})
    cmake_path(GET file PARENT_PATH folder)
    install(FILES ../${from}/${file} DESTINATION ${to}/${folder} COMPONENT python EXCLUDE_FROM_ALL)
  endforeach()
endfunction()
dpuforge_board_files(dpuforge dpuforge __init__.py
  _api/__init__.py _api/custom_ops.py _api/prediction.py _api/session.py
  _bridge/__init__.py _bridge/calling_convention.py _bridge/paths.py _bridge/registrations.py)
dpuforge_board_files(compat .
  dpuforge_compat/__init__.py dpuforge_compat/buffers.py dpuforge_compat/sessions.py
  pynq_dpu/__init__.py vart/__init__.py vitis_ai_library/__init__.py xir/__init__.py)
