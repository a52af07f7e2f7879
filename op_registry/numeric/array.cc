#include "op_registry/numeric/array.h"

#include <functional>
#include <numeric>
#include <utility>

#include "base/text.h"

namespace dpuforge {

int64_t Array::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string NumpyName(xir::DataType type) {
  if (type == xir::kBool) return "bool";
  return ToLower((type == xir::kFixed8 ? xir::kInt8 : type).name());
}

xir::DataType FromNumpyName(std::string_view name) {
  return name == "bool" ? xir::kBool : xir::ParseDataType(name);
}

const xir::Bytes& ConstantBytes(const xir::Op& op) {
  if (!IsConstant(op)) throw Error("'{}' must be a constant", op.name());
  const auto& bytes = op.attr<xir::Bytes>("data");
  if (std::cmp_not_equal(bytes.view().size(), op.output().bytes())) {
    throw Error("constant '{}' holds {} bytes, but its shape needs {}", op.name(),
                bytes.view().size(), op.output().bytes());
  }
  return bytes;
}

std::vector<double> ConstantNumbers(const xir::Op& op) {
  return DispatchType(op.data_type(), [&]<class T>(T) {
    const std::span<const T> values = ConstantValues<T>(op);
    return std::vector<double>(values.begin(), values.end());
  });
}

}  // namespace dpuforge
