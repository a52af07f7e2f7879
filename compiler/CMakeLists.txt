dpuforge_library(compiler
  SOURCES
    banks.cc
    compiler.cc
    ddr_layout.cc
    emit.cc
    lower.cc
    package.cc
    partition.cc
    placement.cc
    plan.cc
    report.cc
    tasks.cc
    tokens.cc
  USES passes dpu
  PRIVATE nlohmann_json::nlohmann_json)
