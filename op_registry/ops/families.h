// The families of operator definitions, and the rules that several of them share.
#pragma once

#include <vector>

#include "op_registry/attributes.h"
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
std::vector<OpDef> Blocks();
std::vector<OpDef> Counts();
std::vector<OpDef> Detection();
std::vector<OpDef> Attention();
std::vector<OpDef> XirLayers();

// Everything else in its definition follows from `expand`.
OpDef Expanded(const char* type, const char* doc, std::vector<ArgDef> args,
               decltype(OpDef::expand) expand);

// These also make the int8 twins, which share a kernel with their float operators.
OpDef Convolution(std::string type, std::string doc, xir::DataType data_type, WindowKind window);
OpDef Pool(const char* type, const char* doc, xir::DataType data_type,
           Kernel (*prepare)(const xir::Op&));
Kernel FixedPool(const xir::Op& op);
OpDef Resize(const char* type, const char* doc, xir::DataType data_type);
OpDef GatherChannels(const char* type, const char* doc, xir::DataType data_type);
OpDef MoveOp(const char* type, const char* doc, bool in_xir = true);
OpDef Concat(const char* type, const char* doc, Layout layout);
OpDef Reshape(const char* type);
OpDef Permute(const char* type, const char* doc, xir::DataType data_type);
OpDef HeadMatmul(const char* type, const char* doc, xir::DataType data_type,
                 Kernel (*prepare)(const xir::Op&));
OpDef AttentionSoftmax(const char* type, const char* doc, xir::DataType data_type,
                       Kernel (*prepare)(const xir::Op&));
OpDef ScaledNorm(const char* type, const char* doc, xir::DataType data_type, bool in_groups,
                 Kernel (*prepare)(const xir::Op&));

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

// The shape to which all inputs broadcast.
xir::Shape BroadcastInputs(const xir::Op& op);

}  // namespace dpuforge::ops
