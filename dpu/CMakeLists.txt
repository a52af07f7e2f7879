dpuforge_library(dpu
  SOURCES
    arithmetic.cc
    assembly.cc
    conflicts.cc
    footprint.cc
    instruction.cc
    isa.cc
    operation.cc
    target.cc
    timeline.cc
    timing.cc
    token_check.cc
    unseen.cc
  USES base
  PRIVATE nlohmann_json::nlohmann_json)
