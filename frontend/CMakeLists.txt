dpuforge_library(frontend
  SOURCES
    algebra/custom.cc
    algebra/grids.cc
    algebra/indexing.cc
    algebra/ports.cc
    algebra/products.cc
    algebra/resizing.cc
    algebra/shapes.cc
    algebra/statistics.cc
    algebra/value.cc
    algebra/windows.cc
    aten/elementwise_rules.cc
    aten/factory_rules.cc
    aten/grid_rules.cc
    aten/index_rules.cc
    aten/layer_rules.cc
    aten/matrix_rules.cc
    aten/node.cc
    aten/norm_rules.cc
    aten/reduction_rules.cc
    aten/rules.cc
    aten/shape_rules.cc
    float_formats.cc
    import.cc
    onnx/elementwise_rules.cc
    onnx/graph_reader.cc
    onnx/importer.cc
    onnx/layer_rules.cc
    onnx/node.cc
    onnx/node_order.cc
    onnx/reduction_rules.cc
    onnx/rules.cc
    onnx/sequence_model_rules.cc
    onnx/shape_rules.cc
    onnx/tensors.cc
    open_batch.cc
    pt2/archive.cc
    pt2/custom_nodes.cc
    pt2/importer.cc
    pt2/memory.cc
    pt2/nodes.cc
    pt2/scope.cc
    pt2/trees.cc
  USES passes
  PRIVATE libzip nlohmann_json::nlohmann_json protobuf::libprotobuf-lite)

# Only ONNX's schema is used. Generated for the lite runtime, it registers nothing that could clash
# with the onnx package in the same process.
find_path(ONNX_SCHEMA_DIR onnx.proto PATH_SUFFIXES onnx REQUIRED)
add_custom_command(OUTPUT onnx.pb.cc onnx.pb.h
  COMMAND protobuf::protoc -I ${ONNX_SCHEMA_DIR} --cpp_out=lite:${CMAKE_CURRENT_BINARY_DIR} onnx.proto
  DEPENDS ${ONNX_SCHEMA_DIR}/onnx.proto)
target_sources(dpuforge_frontend PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/onnx.pb.cc)
target_include_directories(dpuforge_frontend SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
