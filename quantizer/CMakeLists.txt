dpuforge_library(quantizer HOT
  SOURCES
    calibrator.cc
    histogram.cc
    moments.cc
    plan.cc
    quant_info.cc
    quantize.cc
    rounding.cc
    solver.cc
  USES passes runtime
  PRIVATE nlohmann_json::nlohmann_json)
