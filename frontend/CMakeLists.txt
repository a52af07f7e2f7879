dpuforge_library(frontend
  USES passes vision
  PRIVATE flatbuffers libzip nlohmann_json::nlohmann_json protobuf::libprotobuf-lite)

# Only ONNX's schema is used. Generated for the lite runtime, it registers nothing that could clash
# with the onnx package in the same process.
find_path(ONNX_SCHEMA_DIR onnx.proto PATH_SUFFIXES onnx REQUIRED)
add_custom_command(OUTPUT onnx.pb.cc onnx.pb.h
  COMMAND protobuf::protoc -I ${ONNX_SCHEMA_DIR} --cpp_out=lite:${CMAKE_CURRENT_BINARY_DIR} onnx.proto
  DEPENDS ${ONNX_SCHEMA_DIR}/onnx.proto)
target_sources(dpuforge_frontend PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/onnx.pb.cc)
target_include_directories(dpuforge_frontend SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

find_program(FLATC flatc REQUIRED)
add_custom_command(OUTPUT schema_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums ${CMAKE_CURRENT_SOURCE_DIR}/tflite/schema.fbs
  DEPENDS tflite/schema.fbs)
target_sources(dpuforge_frontend PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/schema_generated.h)
