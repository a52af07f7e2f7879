dpuforge_library(quantizer HOT
  USES passes runtime
  PRIVATE nlohmann_json::nlohmann_json openblas)
