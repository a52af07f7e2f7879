// Rewrites of a float graph. None changes what it computes, rounding aside.
#pragma once

#include "xir/graph.h"

namespace dpuforge::passes {

// All of the passes below, in the order that takes a literal import to a float xmodel.
void Optimize(xir::Graph& graph);

// A model exported with batch size N gets batch size 1, if its samples cannot affect each other.
void ReduceBatchToOne(xir::Graph& graph);

// Moves transposes down through the ops that allow it, until they cancel. Those that end up next to
// an input or output become part of the signature.
void PropagateLayout(xir::Graph& graph);

// Cancels the transposes that `PropagateLayout` leaves around arithmetic between a map and a
// vector, such as the product of a squeeze-and-excitation block with dense layers. It is not part
// of `Optimize`, since a calibration of format 1 has no positions for what it brings to the DPU.
void AlignMapsWithVectors(xir::Graph& graph);

// Folds per-channel factors and offsets, which is what BatchNorm is imported as, into the
// convolution or dense layer before them.
void FoldIntoWeights(xir::Graph& graph);

// Folds constants, removes ops that do nothing, and picks the forms that the DPU has.
void Simplify(xir::Graph& graph);

// Hard sigmoid, hard swish and SiLU, where they are spelled out in arithmetic.
void RecognizeGates(xir::Graph& graph);

// AMD's quantizers spell a hard sigmoid out with the DPU's own sixth. It becomes the operator and
// its gain. Like `AlignMapsWithVectors`, this is not part of `Optimize`.
void RecognizeDpuGates(xir::Graph& graph);

// Channel shuffles and pixel shuffles, where they are spelled out in reshapes and transposes.
void RecognizeShuffles(xir::Graph& graph);

// A nearest `resize`, where it is spelled out in repeats. This is not part of `Optimize`.
void RecognizeRepeats(xir::Graph& graph);

// A `take` of a few runs of rows becomes a concat of slices.
void SliceBorders(xir::Graph& graph);

// A `pad` before a window becomes the window's own padding.
void FoldPadding(xir::Graph& graph);

// In a quantized model, a constant that is this low stands for minus infinity.
inline constexpr float kMaskValue = -1e4;
// `FoldPadding`, also where a max pool's padding is such a constant.
void FoldMaskedPadding(xir::Graph& graph);

// Transposes and reshapes that together leave every element in its place become one reshape. This
// and the next are not part of `Optimize` either.
void CancelMoves(xir::Graph& graph);

// Removes what zeroes the rows of a softmax that are masked whole, where no row can be.
void DropSoftmaxGuards(xir::Graph& graph);

// Whether both would give the same result on the same operands.
[[nodiscard]] bool ComputeAlike(const xir::Op& a, const xir::Op& b);

// Keeps one of several ops that compute the same.
void MergeDuplicates(xir::Graph& graph);

}  // namespace dpuforge::passes
