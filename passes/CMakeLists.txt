dpuforge_library(passes
  SOURCES
    batch.cc
    borders.cc
    duplicates.cc
    fold_weights.cc
    gates.cc
    layout.cc
    optimize.cc
    rewrite.cc
    samples.cc
    shuffles.cc
    simplify.cc
  USES op_registry)
