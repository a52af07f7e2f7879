dpuforge_library(compiler
  USES passes dpu runtime
  PRIVATE nlohmann_json::nlohmann_json)
