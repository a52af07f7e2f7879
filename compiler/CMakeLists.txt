dpuforge_library(compiler
  USES passes dpu
  PRIVATE nlohmann_json::nlohmann_json)
