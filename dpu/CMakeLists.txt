dpuforge_library(dpu
  USES base
  PRIVATE nlohmann_json::nlohmann_json)
