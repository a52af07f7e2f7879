dpuforge_library(quantizer HOT
  SOURCES
    analysis.cc
    calibrator.cc
    channel_ties.cc
    config.cc
    equalize.cc
    excerpt.cc
    finetune.cc
    given_scales.cc
    histogram.cc
    judge.cc
    least_squares.cc
    model.cc
    observations.cc
    plan.cc
    positions.cc
    prepare.cc
    quant_info.cc
    quantize.cc
    ranges.cc
    rounding.cc
    sensitivity.cc
    simulation.cc
    solver.cc
    step_search.cc
    tail.cc
    tensor_statistics.cc
    walker.cc
    weights.cc
    wide_layers.cc
  USES passes runtime
  PRIVATE nlohmann_json::nlohmann_json openblas)
