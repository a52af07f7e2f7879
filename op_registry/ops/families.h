// The families of operator definitions, and the rules that several of them share.
#pragma once

#include <vector>

#include "op_registry/numeric/strides.h"
#include "op_registry/op_def.h"

namespace dpuforge::ops {

std::vector<OpDef> Sources();
std::vector<OpDef> Unary();
std::vector<OpDef> Binary();
std::vector<OpDef> Ternary();
std::vector<OpDef> Slices();
std::vector<OpDef> Indexing();
std::vector<OpDef> Ordering();
std::vector<OpDef> Normalizations();
std::vector<OpDef> Sampling();
std::vector<OpDef> Recurrent();
std::vector<OpDef> Movement();
std::vector<OpDef> Convolutions();
std::vector<OpDef> Pools();
std::vector<OpDef> Matrices();
std::vector<OpDef> Reductions();
std::vector<OpDef> Resizes();
std::vector<OpDef> Conversions();
std::vector<OpDef> FixedElementwise();
std::vector<OpDef> FixedMovement();

inline OpDef FixedPoint(OpDef def) {
  def.fixed_point = true;
  return def;
}

// From the `shape` and `data_type` attributes.
TensorType DeclaredType(const xir::Op& op);

TensorType SameAsInput(const xir::Op& op);
TensorType SameFloats(const xir::Op& op);

// Throws Error unless every input has the type.
void RequireType(const xir::Op& op, xir::DataType type);
void RequireInputType(const xir::Op& op, size_t index, xir::DataType type);
// Throws Error unless all inputs are float32, or all are int64. Importers cast narrower types.
void RequireNumbers(const xir::Op& op);

Kernel Copying(StridedCopy copy);

// The `axis` attribute, in 0..rank-1 of the first input.
int AxisOf(const xir::Op& op);

// The shape to which all inputs broadcast.
xir::Shape BroadcastInputs(const xir::Op& op);

// The shape of the inputs joined along `axis`.
xir::Shape ConcatShape(const xir::Op& op);

}  // namespace dpuforge::ops
