#include "data/raw.h"

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/quantize_values.h"
#include "op_registry/numeric/strides.h"
#include "runtime/boundary.h"

namespace dpuforge::data {

bool IsRawName(const std::string& path) {
  return std::ranges::count(Split(".bin .raw .int8", " "), Extension(path)) > 0;
}

Array LoadRaw(const std::string& path, const Port& input) {
  const bool quantized = input.op->data_type() == xir::kFixed8;
  Array array = runtime::MakeInput(input);
  std::string bytes = ReadFile(path);
  if (bytes.size() == array.data.size()) {
    array.data = std::move(bytes);
    return array;
  }
  if (!quantized || std::ssize(bytes) != array.elements()) {
    throw Error("'{}' has {} bytes, but one sample of input '{}' has {} as {} {}{}", path,
                bytes.size(), input.name, array.data.size(), NumpyName(array.type),
                ListText(input.shape),
                quantized ? fmt::format(", or {} as the DPU's int8 {}", array.elements(),
                                        ListText(input.op->shape()))
                          : "");
  }
  // The session undoes both steps exactly.
  std::string ordered = bytes;
  if (!input.order.empty()) {
    StridedCopy::Transpose(input.op->shape(), InverseOrder(input.order), xir::kInt8)(
        bytes.data(), ordered.data());
  }
  DequantizeValues({reinterpret_cast<const int8_t*>(ordered.data()), ordered.size()},
                   PositionOf(*input.op), array.values<float>().data());
  return array;
}

}  // namespace dpuforge::data
