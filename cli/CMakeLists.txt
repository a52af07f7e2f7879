dpuforge_library(cli
  SOURCES
    array_layout.cc class_names.cc dataset.cc decode.cc file_names.cc label_columns.cc labels.cc
    npy.cc npy_writer.cc orientation.cc pictures.cc program.cc raw.cc table.cc terminal.cc
  USES runtime
  PUBLIC gflags glog::glog nlohmann_json::nlohmann_json
  PRIVATE libcsv libexif libjpeg libpng libutf8proc libwebpmux libzip opencv)

dpuforge_import(opencv_video opencv2/videoio.hpp OPTIONAL PATH_SUFFIXES opencv4
  LIBRARIES opencv_core opencv_videoio)
if(TARGET opencv_video)
  dpuforge_module(video SOURCES video.cc PRIVATE opencv_video)
else()
  message(STATUS "OpenCV's videoio was not found, so dpuforge-run will not read videos")
endif()

include(${PROJECT_SOURCE_DIR}/cmake/built_with.cmake)
set_source_files_properties(program.cc PROPERTIES COMPILE_DEFINITIONS
  "DPUFORGE_VERSION=\"${PROJECT_VERSION}\";DPUFORGE_BUILT_WITH=\"${built_with}\"")

add_executable(dpuforge-run
  run/benchmark.cc run/common.cc run/device_modes.cc run/feed.cc run/infer.cc run/trace.cc
  run/verify.cc run_main.cc)
target_link_libraries(dpuforge-run PRIVATE dpuforge_cli dpuforge_runtime_self_test)
install(TARGETS dpuforge-run DESTINATION bin ${DPUFORGE_RUNTIME_PART})
if(DPUFORGE_RUNTIME_ONLY)
  return()
endif()

include(plugin_template/embed.cmake)
add_executable(dpuforge
  compile_command.cc convert_command.cc disasm_command.cc dpuforge_main.cc inspect_command.cc
  new_op_command.cc ops_command.cc profile_command.cc quantize_command.cc selection.cc
  ${CMAKE_CURRENT_BINARY_DIR}/plugin_template.cc)
target_link_libraries(dpuforge PRIVATE dpuforge_cli dpuforge_frontend dpuforge_inspector)

if(SKBUILD)
  install(TARGETS dpuforge dpuforge-run DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS dpuforge)
endif()
