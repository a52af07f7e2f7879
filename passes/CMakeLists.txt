dpuforge_library(passes
  SOURCES
    batch.cc
    duplicates.cc
    fold_weights.cc
    layout.cc
    optimize.cc
    rewrite.cc
    simplify.cc
  USES op_registry)
