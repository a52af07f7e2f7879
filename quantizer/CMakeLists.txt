dpuforge_library(quantizer
  SOURCES
    calibrator.cc
    histogram.cc
    plan.cc
    quant_info.cc
    quantize.cc
    solver.cc
  USES passes runtime
  PRIVATE nlohmann_json::nlohmann_json)
