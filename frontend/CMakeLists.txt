dpuforge_library(frontend
  SOURCES
    aten/elementwise_rules.cc
    aten/layer_rules.cc
    aten/node.cc
    aten/reduction_rules.cc
    aten/rules.cc
    aten/shape_rules.cc
    import.cc
    layers.cc
    pt2/archive.cc
    pt2/importer.cc
    pt2/nodes.cc
    pt2/scope.cc
    pt2/trees.cc
    value.cc
  USES passes
  PRIVATE libzip nlohmann_json::nlohmann_json)
