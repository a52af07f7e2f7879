#include "op_registry/foreign/spell_out.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "passes/passes.h"

namespace dpuforge::passes {

void Optimize(xir::Graph& graph) {
  AdoptSignature(graph);
  SpellOut(graph);
  SliceBorders(graph);
  RecognizeGates(graph);
  RecognizeShuffles(graph);
  PropagateLayout(graph);
  ReduceBatchToOne(graph);
  Simplify(graph);
  FoldPadding(graph);
  FoldIntoWeights(graph);  // Once layers stand directly before their BatchNorms.
  Verify(graph);
  FinishModel(graph);
}

}  // namespace dpuforge::passes
