dpuforge_library(cli
  SOURCES common/model_flags.cc common/program.cc common/terminal.cc
  USES data runtime
  PUBLIC gflags)

# The module needs only OpenCV's headers, since the runner loads the machine's own library first.
dpuforge_import(opencv_video opencv2/videoio.hpp OPTIONAL PATH_SUFFIXES opencv4)
if(TARGET opencv_video)
  dpuforge_module(video SOURCES run/video.cc PRIVATE opencv_video)
else()
  message(STATUS "OpenCV's videoio was not found, so dpuforge-run will not read videos")
endif()

include(${PROJECT_SOURCE_DIR}/tools/cmake/built_with.cmake)
set_source_files_properties(common/program.cc PROPERTIES COMPILE_DEFINITIONS
  "DPUFORGE_VERSION=\"${PROJECT_VERSION}\";DPUFORGE_BUILT_WITH=\"${built_with}\"")

add_executable(dpuforge-run
  run/benchmark.cc run/common.cc run/device_modes.cc run/drawings.cc run/feed.cc run/frames.cc
  run/growing_output.cc run/infer.cc run/input_files.cc run/report.cc run/signals.cc run/trace.cc
  run/verify.cc run/main.cc)
target_link_libraries(dpuforge-run PRIVATE dpuforge_cli dpuforge_runtime_self_test ${CMAKE_DL_LIBS})
install(TARGETS dpuforge-run DESTINATION bin ${DPUFORGE_RUNTIME_PART})
if(DPUFORGE_BOARD_KIT)
  set_target_properties(dpuforge-run PROPERTIES
    INSTALL_RPATH $ORIGIN/../lib/dpuforge BUILD_WITH_INSTALL_RPATH ON)
endif()
if(DPUFORGE_RUNTIME_ONLY)
  return()
endif()

include(dpuforge/plugin_template/embed.cmake)
add_executable(dpuforge
  dpuforge/analyze.cc dpuforge/calibration.cc dpuforge/compile.cc
  dpuforge/convert.cc dpuforge/data_flags.cc dpuforge/disasm.cc dpuforge/evaluate.cc
  dpuforge/inspect.cc dpuforge/main.cc dpuforge/new_op.cc dpuforge/ops.cc dpuforge/profile.cc
  dpuforge/quantize.cc
  ${CMAKE_CURRENT_BINARY_DIR}/plugin_template.cc)
target_link_libraries(dpuforge PRIVATE dpuforge_cli dpuforge_inspector dpuforge_steps glog::glog)

if(SKBUILD)
  install(TARGETS dpuforge dpuforge-run DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS dpuforge)
endif()
