#include "frontend/tflite/tensors.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/math.h"
#include "base/text.h"
#include "frontend/algebra/grids.h"
#include "frontend/float_formats.h"
#include "frontend/tflite/sparse.h"

namespace dpuforge::frontend::tflite {
namespace {

struct ElementType {
  std::string_view numpy_name;
  xir::DataType held_as;
  int bits;
};

const ElementType& TypeOf(const schema::Tensor& tensor) {
  using enum schema::TensorType;
  static const std::map<schema::TensorType, ElementType> types = {
      {FLOAT32, {"float32", xir::kFloat32, 32}},
      {FLOAT16, {"float16", xir::kFloat32, 16}},
      {FLOAT64, {"float64", xir::kFloat32, 64}},
      {BFLOAT16, {"bfloat16", xir::kFloat32, 16}},
      {INT4, {"int8", xir::kInt8, 4}},
      {INT8, {"int8", xir::kInt8, 8}},
      {UINT8, {"uint8", xir::kUint8, 8}},
      {INT16, {"int16", xir::kInt16, 16}},
      {INT32, {"int32", xir::kInt32, 32}},
      {INT64, {"int64", xir::kInt64, 64}},
      {BOOL, {"bool", xir::kBool, 8}}};
  const auto found = types.find(tensor.type());
  if (found != types.end()) return found->second;
  const std::string_view name = schema::EnumNameTensorType(tensor.type());
  throw Error("tensors of the type {} are not supported; move that part out of the model",
              name.empty() ? std::to_string(static_cast<int>(tensor.type())) : name);
}

// The low half of a byte comes first.
std::string Unpacked(std::string_view halves, int64_t count) {
  std::string bytes(count, '\0');
  for (int64_t i = 0; i < count; ++i) {
    const int half = static_cast<uint8_t>(halves[i / 2]) >> (i % 2 * 4) & 0xF;
    bytes[i] = static_cast<char>((half ^ 8) - 8);
  }
  return bytes;
}

Value AlongAxis(const TensorInfo& info, const std::vector<float>& values, Builder& builder) {
  if (values.size() == 1) return Scalar(builder, values[0]);
  Shape shape(info.shape.size() - info.axis, 1);
  shape[0] = static_cast<int>(values.size());
  return Floats(builder, shape, values);
}

}  // namespace

TensorInfo::TensorInfo(File& file, const schema::Tensor& tensor)
    : shape(file.Read(tensor.shape())),
      numpy_name(TypeOf(tensor).numpy_name),
      stored(TypeOf(tensor).held_as) {
  if (shape.size() > kMaxRank)
    throw Error("it has {} axes, and the limit is {}", shape.size(), kMaxRank);
  const schema::Quantization* grid = tensor.quantization();
  if (grid == nullptr || stored == xir::kFloat32 || stored == xir::kBool) return;
  if (grid->details_kind() != 0)
    throw Error("it has a scale for each block; convert the model with one for each channel");
  steps = file.Read(grid->scales());
  if (steps == std::vector{0.0F}) steps.clear();
  if (steps.empty()) return;
  for (const int64_t zero : file.Read(grid->zero_points()))
    zeros.push_back(static_cast<float>(zero));
  if (zeros.empty()) zeros = {0};
  // Early converters gave a depthwise layer's bias the axis of its weights.
  axis = shape.size() == 1 ? 0 : grid->axis();
  const bool is_listed = axis >= 0 && axis < std::ssize(shape) && shape[axis] == std::ssize(steps);
  if ((steps.size() > 1 && !is_listed) || (zeros.size() > 1 && zeros.size() != steps.size()) ||
      !std::ranges::all_of(steps, [](float step) { return std::isfinite(step) && step >= 0; })) {
    throw Error("its {} scales and {} zero points are damaged, or do not fit shape {}",
                steps.size(), zeros.size(), ListText(shape));
  }
}

Value TensorInfo::Step(Builder& builder) const { return AlongAxis(*this, steps, builder); }
Value TensorInfo::Zero(Builder& builder) const { return AlongAxis(*this, zeros, builder); }

OptionalValue ReadConstant(File& file, const schema::Tensor& tensor, Builder& builder,
                           uint64_t& digest) {
  const std::string_view data = file.ReadBuffer(tensor.buffer());
  const TensorInfo info(file, tensor);
  const xir::DataType held = info.is_quantized() ? xir::kFloat32 : info.stored;
  if (std::ranges::count(info.shape, 0) > 0) return Empty(builder, info.shape, held);
  if (data.empty() && !tensor.is_variable()) return std::nullopt;
  if (!info.shape.empty()) xir::CheckShape(info.shape, xir::kInt64);
  // The state of a recurrent layer starts at 0 in every run.
  if (data.empty()) return Constant(builder, Array(info.shape, held));

  digest += Digest(data);
  const int bits = TypeOf(tensor).bits;
  const int64_t count = xir::ElementCount(info.shape);
  Array array;
  array.shape = info.shape;
  array.type = info.stored;
  if (tensor.sparsity() != nullptr && bits >= 8) {
    array.data = Densified(file, *tensor.sparsity(), info.shape, data, bits / 8);
  } else if (const int64_t needed = CeilDiv<int64_t>(count * bits, 8); std::ssize(data) < needed) {
    throw Error("it holds {} bytes, but shape {} needs {}", data.size(), ListText(info.shape),
                needed);
  } else {
    array.data = bits == 4 ? Unpacked(data, count) : data.substr(0, needed);
  }
  array.data = FloatsAsFloat32(std::move(array.data), info.numpy_name);
  if (array.type == xir::kBool)
    std::ranges::replace_if(array.data, [](char byte) { return byte != 0; }, '\1');
  const Value values = Constant(builder, std::move(array));
  return info.is_quantized() ? FromLevels(values, info.Step(builder), info.Zero(builder)) : values;
}

}  // namespace dpuforge::frontend::tflite
