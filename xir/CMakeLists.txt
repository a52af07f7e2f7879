dpuforge_library(xir
  USES base
  PRIVATE protobuf::libprotobuf-lite)

protobuf_generate_cpp(wire_sources wire_headers xmodel.proto)
target_sources(dpuforge_xir PRIVATE ${wire_sources})
target_include_directories(dpuforge_xir SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
