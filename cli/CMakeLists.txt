dpuforge_library(cli
  SOURCES dataset.cc labels.cc npy.cc pictures.cc program.cc table.cc
  USES runtime
  PUBLIC gflags glog::glog nlohmann_json::nlohmann_json
  PRIVATE opencv)
set_source_files_properties(program.cc PROPERTIES
  COMPILE_DEFINITIONS DPUFORGE_VERSION="${PROJECT_VERSION}")

add_executable(dpuforge
  compile_command.cc convert_command.cc disasm_command.cc dpuforge_main.cc quantize_command.cc)
target_link_libraries(dpuforge PRIVATE dpuforge_cli dpuforge_compiler dpuforge_frontend dpuforge_quantizer)

add_executable(dpuforge-run run_main.cc)
target_link_libraries(dpuforge-run PRIVATE dpuforge_cli)

if(SKBUILD)
  install(TARGETS dpuforge dpuforge-run DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS dpuforge dpuforge-run)
endif()
